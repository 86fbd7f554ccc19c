// Package fetch buys plain HTTP resources: it is the transport and the output of `x402 fetch`.
package fetch

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"x402.example/x402/fault"
	"x402.example/x402/pay"
)

// Request is what the user asked for.
type Request struct {
	URL *url.URL
	// Method, if empty, is POST with a body and GET without.
	Method string
	Header http.Header
	// Body is nil if there is none.
	Body *Body
	// Follow lets redirects be followed, though never with a payment or a proof.
	Follow bool
}

func (r Request) method() string {
	if r.Body != nil {
		return cmp.Or(strings.ToUpper(r.Method), http.MethodPost)
	}
	return cmp.Or(strings.ToUpper(r.Method), http.MethodGet)
}

// Describe fills in the purchase's tool and arguments, which show the request to rules, people
// and the ledger. They leave out the headers and the URL's user name, where credentials live.
func (r Request) Describe(purchase *pay.Purchase) (err error) {
	if !httpguts.ValidHeaderFieldName(r.method()) {
		return fault.Usage.New("%.40q is not an HTTP method", r.Method)
	}
	purchase.Plain, purchase.Tool, purchase.URL = true, r.method(), r.start().url()
	purchase.Arguments, err = json.Marshal(struct {
		Query string `json:"query,omitempty"`
		bodySummary
	}{purchase.URL.RawQuery, r.Body.summary()}, jsontext.AllowInvalidUTF8(true)) // unlike encoding/json, this leaves & readable
	return err
}

// at makes the request as it goes to one hop.
func (r Request) at(h hop) *http.Request {
	req := &http.Request{Method: h.Method, URL: h.url(), Header: http.Header{"User-Agent": {"x402"}, "Accept": {"*/*"}}}
	req.ProtoMajor, req.ProtoMinor = 1, 1 // without these, net/http sends Expect but does not wait for the answer
	if user := r.URL.User; user != nil && !h.Abroad {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if r.Body != nil && !h.NoBody {
		r.Body.attach(req)
	}
	for name, values := range r.Header {
		if h.carries(name) {
			req.Header[name] = values
		}
	}
	req.Host = req.Header.Get("Host")
	return req
}
