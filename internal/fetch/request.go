// Package fetch buys plain HTTP resources: it is the transport and the output of `x402 fetch`.
package fetch

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"x402.example/x402/fault"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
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

// Purchase describes the request to rules, people and the ledger. It leaves out
// the headers and the URL's user name, where credentials live.
func (r Request) Purchase() (pay.Purchase, error) {
	if !httpguts.ValidHeaderFieldName(r.method()) {
		return pay.Purchase{}, fault.Usage.New("%.40q is not an HTTP method", r.Method)
	}
	for _, name := range []string{protocol.HeaderPayment, protocol.HeaderPaymentV1} {
		if r.Header.Get(name) != "" {
			return pay.Purchase{}, fault.AlreadyPaying.New("the request already carries a payment, in its %s header", name).
				WithHint("Leave that header out: x402 signs the payment itself.")
		}
	}
	target := r.start().url()
	arguments, err := json.Marshal(struct {
		Query string `json:"query,omitempty"`
		bodySummary
	}{target.RawQuery, r.Body.summary()})
	return pay.Purchase{
		Scope:     protocol.Scope{Server: protocol.URLEndpoint(target), Tool: r.method()},
		URL:       target,
		Arguments: arguments,
	}, err
}

// at makes the request as it goes to one hop.
func (r Request) at(h hop) *http.Request {
	req := &http.Request{Method: h.Method, URL: h.url(), Header: http.Header{"User-Agent": {"x402"}, "Accept": {"*/*"}}}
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
