// Package httpcall pays for plain HTTP requests.
//
// Give an http.Client a Transport, and it pays when a server answers 402.
// A Call is one request, for a program that wants the purchase's whole outcome.
package httpcall

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"x402.example/x402/fault"
	"x402.example/x402/internal/httponce"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

var sharedClient = sync.OnceValue(httponce.New)

// Options say how a Call is made. All may be left out.
type Options struct {
	// FollowRedirects makes the purchase one from the server that they lead to. No payment or proof ever follows one.
	FollowRedirects bool
	// FollowWithinOrigin is FollowRedirects for only those that stay on the request's origin.
	FollowWithinOrigin bool
	// AwaitJobs waits for the job that a paid 202 announces, by polling the same origin with the same payment.
	AwaitJobs bool
	// ResultsDir is a folder in which to keep long bodies and the addresses of unfinished jobs, for a repeat.
	ResultsDir string
	// IdleTimeout is how long a free download may be silent once it has begun. A paid one is waited for.
	IdleTimeout time.Duration
	// Client is for this module's own programs, which check where each request leads. Leave it nil.
	Client *httponce.Client

	// Stream takes a body while it comes: one that is over 4 MiB, or that Live picks. If it saves the body
	// to a file, it sets the result's File. Should it fail, a paid body is still downloaded and recorded.
	Stream func(result *Result, body io.Reader) error
	// Live reports whether a response should go to Stream however short it is.
	Live func(header http.Header) bool
	// OnChallenge sees the first challenge, and the request that it answers. An error ends the purchase, unpaid.
	OnChallenge func(method string, target *url.URL, challenge *protocol.Challenge) error
	// BeforePaying is called when a payment is about to leave. An error keeps it from leaving.
	BeforePaying func() error
	// OnJob is told where a job is about to be polled.
	OnJob func(target *url.URL)
}

// Call is one HTTP request that may have to be paid for. It is not safe for concurrent use.
type Call struct {
	Options

	client  *httponce.Client
	request *http.Request
	body    *requestBody
	start   hop
	// named says that the purchase has an id, so that even a free result is kept.
	named bool

	// transparent is for a Transport, whose caller wants each response whole, and follows redirects itself.
	transparent bool
	// redirected says that the purchase is known by an earlier request, which was redirected to this one.
	redirected bool

	// challenger is where redirects led to the challenge, if they did.
	challenger hop
	// secretHeaders are those of the last response that its record has masked, as they came.
	secretHeaders http.Header
	warnings      []error
}

// NewCall copies a request, and reads and closes its body. The caller closes the Call.
func NewCall(req *http.Request, options Options) (*Call, error) {
	source := cmp.Or[io.ReadCloser](req.Body, http.NoBody)
	defer source.Close()

	method := cmp.Or(req.Method, http.MethodGet)
	switch {
	case req.URL == nil:
		return nil, fault.Usage.New("the request has no URL")
	case !httpguts.ValidHeaderFieldName(method):
		return nil, fault.Usage.New("%.40q is not an HTTP method", method)
	case hasPayment(req.Header):
		return nil, fault.AlreadyPaying.New("the request already has a payment, which no limit would count")
	}
	if _, err := protocol.ParseURL(wireURL(req.URL)); err != nil {
		return nil, err
	}
	body, err := copyBody(source)
	if err != nil {
		return nil, fault.Usage.New("cannot read the body: %w", err)
	}
	return &Call{
		Options: options,
		client:  cmp.Or(options.Client, sharedClient()),
		request: req.Clone(context.Background()),
		body:    body,
		start:   hop{Method: method, URL: wireURL(req.URL)},
	}, nil
}

// Close removes the copy of the request's body.
func (c *Call) Close() error { return c.body.close() }

// Buy makes the request through pay.Payer.Buy. It fills in the purchase's URL, its tool, which is the
// method, and its arguments, which are the query and the body. The outcome's Result is for ParseResult.
func (c *Call) Buy(ctx context.Context, payer *pay.Payer, purchase pay.Purchase) (pay.Outcome, error) {
	purchase, err := c.describe(purchase)
	if err != nil {
		return pay.Outcome{}, err
	}
	return c.buy(ctx, payer, purchase)
}

// Saved gives the request's saved result through pay.Payer.Saved, and sends nothing.
func (c *Call) Saved(ctx context.Context, payer *pay.Payer, purchase pay.Purchase) (pay.Outcome, error) {
	purchase, err := c.describe(purchase)
	if err != nil {
		return pay.Outcome{}, err
	}
	return payer.Saved(ctx, purchase)
}

func (c *Call) buy(ctx context.Context, payer *pay.Payer, purchase pay.Purchase) (pay.Outcome, error) {
	c.named, c.challenger, c.warnings = purchase.ID != "", hop{}, nil
	out, err := payer.Buy(ctx, purchase, c.send)
	out.Warnings = append(out.Warnings, c.warnings...)
	if out.Replayed {
		c.secretHeaders = nil // they belong to another response
	}
	return out, err
}

func (c *Call) warn(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Errorf(format, args...))
}

// Unmask gives a result's headers as they came to this Call. The record hides cookies and the like.
func (c *Call) Unmask(recorded http.Header) http.Header {
	header := recorded.Clone()
	for name, values := range c.secretHeaders {
		if header[name] != nil {
			header[name] = values
		}
	}
	return header
}
