package rig

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// Tap is a reverse proxy in front of a seller. It records what payers send,
// and can make the network slow or faulty.
type Tap struct {
	URL string // use it in place of the seller's

	server *httptest.Server
	proxy  *httputil.ReverseProxy

	mu                  sync.Mutex
	host                string // the seller's
	requests            []Request
	connections         int
	fault               Fault
	perRequest, perDial time.Duration
}

// Request is a request that a tap has seen.
type Request struct {
	Method  string
	Header  http.Header
	Body    []byte
	Payment gjson.Result // the PaymentPayload, however it was sent, if there is one
}

// Signature returns the signature of the request's payment (on Solana, the signed transaction), or "".
func (r Request) Signature() string {
	return r.Payment.Get("payload.signature").Str + r.Payment.Get("payload.transaction").Str
}

// A Fault answers a paid request in the seller's place. Each call of forward
// sends the request on and writes the seller's reply to its argument.
type Fault func(w http.ResponseWriter, forward func(http.ResponseWriter))

// LoseRequest drops the connection, and the seller never sees the payment.
func LoseRequest(http.ResponseWriter, func(http.ResponseWriter)) { panic(http.ErrAbortHandler) }

// LoseReply lets the seller finish, then drops the connection.
func LoseReply(_ http.ResponseWriter, forward func(http.ResponseWriter)) {
	forward(httptest.NewRecorder())
	panic(http.ErrAbortHandler)
}

// CashAndRefuse lets the seller settle, then answers with what it says to a
// payment that is already used: a new challenge.
func CashAndRefuse(w http.ResponseWriter, forward func(http.ResponseWriter)) {
	forward(httptest.NewRecorder())
	forward(w)
}

// NewTap puts a tap in front of a URL until the test ends.
func NewTap(t testing.TB, target string) *Tap {
	t.Helper()
	tap, err := StartTap(target)
	Check(t, err)
	t.Cleanup(tap.Close)
	return tap
}

type dialKey struct{}

// StartTap puts a tap in front of a URL. The caller closes it.
func StartTap(target string) (*Tap, error) {
	to, err := url.Parse(target)
	if err != nil {
		return nil, err
	}
	tap := &Tap{host: to.Host, proxy: &httputil.ReverseProxy{
		Rewrite:   func(*httputil.ProxyRequest) {}, // the Host header stays, since sign-in binds a proof to it
		Transport: &http.Transport{MaxIdleConnsPerHost: 128},
		ErrorLog:  log.New(io.Discard, "", 0), // payers are killed on purpose
	}}
	tap.server = httptest.NewUnstartedServer(http.HandlerFunc(tap.serve))
	tap.server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		tap.mu.Lock()
		defer tap.mu.Unlock()
		tap.connections++
		return context.WithValue(ctx, dialKey{}, time.Now().Add(tap.perDial))
	}
	tap.server.Start()
	tap.URL = tap.server.URL + to.Path
	return tap, nil
}

// Close stops the tap.
func (tap *Tap) Close() { _ = tap.server.Config.Close() }

func (tap *Tap) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the payer is gone
	}
	seen := Request{Method: r.Method, Header: r.Header.Clone(), Body: body, Payment: findPayment(r.Header, body)}
	tap.mu.Lock()
	tap.requests = append(tap.requests, seen)
	fault, delay := tap.fault, tap.perRequest
	r.URL.Scheme, r.URL.Host = "http", tap.host
	tap.mu.Unlock()

	time.Sleep(time.Until(r.Context().Value(dialKey{}).(time.Time)))
	time.Sleep(delay)
	forward := func(w http.ResponseWriter) {
		r.Body = io.NopCloser(bytes.NewReader(body))
		tap.proxy.ServeHTTP(w, r)
	}
	if fault != nil && seen.Payment.Exists() {
		fault(w, forward)
	} else {
		forward(w)
	}
}

func findPayment(h http.Header, body []byte) gjson.Result {
	meta := gjson.GetBytes(body, "params._meta").Map()
	if payment := meta["x402/payment"]; payment.IsObject() {
		return payment
	}
	for _, encoded := range []string{meta["x402/payment"].Str, meta["x402.payment"].Str, h.Get("Payment-Signature"), h.Get("X-Payment")} {
		if payment, _ := base64.StdEncoding.DecodeString(encoded); len(payment) > 0 {
			return gjson.ParseBytes(payment)
		}
	}
	return gjson.Result{}
}

// OnPaid hands every later request that carries a payment to f. Nil ends the fault.
func (tap *Tap) OnPaid(f Fault) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	tap.fault = f
}

// Delay makes each request, and each new connection, take longer.
func (tap *Tap) Delay(request, connection time.Duration) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	tap.perRequest, tap.perDial = request, connection
}

// Reset forgets the requests and connections so far.
func (tap *Tap) Reset() {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	tap.requests, tap.connections = nil, 0
}

// Requests returns the requests so far.
func (tap *Tap) Requests() []Request {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	return slices.Clone(tap.requests)
}

// Connections returns how many connections have been opened.
func (tap *Tap) Connections() int {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	return tap.connections
}

// Paid returns the requests that carried a payment, repeats included.
func (tap *Tap) Paid() []Request {
	return slices.DeleteFunc(tap.Requests(), func(r Request) bool { return !r.Payment.Exists() })
}

// Signatures returns the distinct payment signatures that have been sent.
func (tap *Tap) Signatures() (signatures []string) {
	for _, r := range tap.Paid() {
		signatures = append(signatures, r.Signature())
	}
	slices.Sort(signatures)
	return slices.Compact(signatures)
}

// WantSignatures fails the test unless exactly n distinct signatures have been sent.
func (tap *Tap) WantSignatures(t testing.TB, n int) {
	t.Helper()
	if got := len(tap.Signatures()); got != n {
		t.Errorf("the seller was sent %d distinct signatures, want %d", got, n)
	}
}
