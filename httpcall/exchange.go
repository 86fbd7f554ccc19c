package httpcall

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	"x402.example/x402/fault"
	"x402.example/x402/internal/httponce"
	"x402.example/x402/internal/secret"
	"x402.example/x402/internal/text"
	"x402.example/x402/internal/throttle"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// exchange is one attempt of a Call: its request, and the redirects and polls that it leads to.
type exchange struct {
	*Call
	attempt pay.Attempt
	// cancel ends the attempt's context.
	cancel context.CancelCauseFunc
	// receipt is the best that has come so far.
	receipt *protocol.Receipt
	// polling says that the attempt has started a job.
	polling bool
}

// send is the Call's pay.Transport. A proof goes only to the URL that asked for it,
// and a payment only there and to the job that it starts on the same origin.
func (c *Call) send(ctx context.Context, attempt pay.Attempt) (pay.Reply, error) {
	if attempt.Payment != nil && c.BeforePaying != nil {
		if err := c.BeforePaying(); err != nil {
			return pay.Reply{}, httponce.NotSent(err)
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	e := &exchange{Call: c, attempt: attempt, cancel: cancel}
	reply, err := e.run(ctx)
	reply.Receipt = e.receipt
	return reply, err
}

func (e *exchange) paid() bool   { return e.attempt.Payment != nil }
func (e *exchange) signed() bool { return e.paid() || e.attempt.Proof != "" }

func (e *exchange) run(ctx context.Context) (pay.Reply, error) {
	if earlier := e.unfinishedJob(); earlier != nil {
		return e.await(ctx, earlier)
	}
	first := e.start
	if e.attempt.Challenge != nil {
		first = cmp.Or(e.challenger, first)
	}
	resp, err := e.sendSigned(e.requestTo(ctx, first))
	if err != nil {
		return pay.Reply{}, err
	}
	resp, last, err := e.follow(ctx, first, resp)
	if err != nil {
		return pay.Reply{}, err
	}
	defer resp.Body.Close()

	// Behind a redirect that answered a signature, a job is not ours to poll, and a demand for payment is only an error.
	if e.signed() && last != first {
		return e.read(last, resp)
	}
	if started := e.startedJob(last, resp); started != nil {
		resp.Body.Close()
		return e.await(ctx, started)
	}
	challenge, err := e.findChallenge(last, resp)
	if err != nil {
		return pay.Reply{}, err
	}
	if challenge != nil {
		return e.challenged(last, resp, challenge)
	}
	e.noteRefusal(resp)
	reply, err := e.read(last, resp)
	// A redirect that changes the method says that the first request was run, so that must not be repeated.
	if reply.Failure != nil && last.Method == first.Method {
		reply.Failure = throttle.Mark(reply.Failure, resp.StatusCode, resp.Header)
	}
	return reply, err
}

// sendSigned sends a request with the attempt's payment and proof, and takes note of a receipt.
func (e *exchange) sendSigned(req *http.Request) (*http.Response, error) {
	setCredentials(req.Header, e.attempt)
	resp, err := e.client.Do(req)
	if err != nil {
		return nil, err
	}
	receipt := readReceipt(resp.Header)
	if receipt != nil && !e.settled() {
		e.receipt = receipt
	}
	return resp, nil
}

func (e *exchange) settled() bool { return e.receipt != nil && e.receipt.Success }

// noteRefusal takes for a receipt a problem (RFC 9457) that says why the payment was turned away.
// It leaves the response's body to be read again.
func (e *exchange) noteRefusal(resp *http.Response) {
	isProblem := strings.HasPrefix(resp.Header.Get("Content-Type"), "application/problem+json")
	if e.paid() && e.receipt == nil && isProblem && !isGood(resp.StatusCode) {
		e.receipt = forCodecs(resp, peek(resp, protocol.MaxChallengeBytes)).Receipt()
	}
}

// findChallenge leaves the response's body to be read again.
func (e *exchange) findChallenge(at hop, resp *http.Response) (*protocol.Challenge, error) {
	if resp.StatusCode/100 != 4 {
		return nil, nil
	}
	challenge, err := forCodecs(resp, peek(resp, protocol.MaxChallengeBytes+1)).Challenge()
	if challenge == nil {
		return nil, err
	}
	challenge.HasLogin = e.hasLogin(at)
	if e.signed() || e.OnChallenge == nil {
		return challenge, err
	}
	return challenge, e.OnChallenge(at.Method, at.url(), challenge)
}

func (e *exchange) challenged(at hop, resp *http.Response, challenge *protocol.Challenge) (pay.Reply, error) {
	reply, err := replyWith(e.shortResult(resp), nil)
	reply.Challenge = challenge
	if at != e.start || e.redirected {
		e.challenger, reply.Moved = at, at.url()
	}
	return reply, err
}

// read makes a reply of the response that ends the attempt.
func (e *exchange) read(at hop, resp *http.Response) (pay.Reply, error) {
	good := isGood(resp.StatusCode)
	if !good && !e.transparent {
		result := e.shortResult(resp)
		return replyWith(result, e.failure(at, resp, result))
	}
	result, err := e.receive(resp)
	if err != nil {
		return pay.Reply{}, err
	}
	// The caller of a Transport follows a redirect itself, so for a signature that is the goods.
	next, redirected := at.redirected(resp)
	if e.signed() && redirected {
		good = true
		if at != e.start || e.redirected {
			result.Headers.Set("Location", next.URL) // a relative one would be resolved against another URL
		}
	}
	if !good {
		return replyWith(result, e.failure(at, resp, result))
	}
	return replyWith(result, nil)
}

func replyWith(result *Result, failure error) (pay.Reply, error) {
	recorded, err := json.Marshal(result)
	return pay.Reply{Result: recorded, Failure: failure}, err
}

// isGood reports whether a response is the resource. A 304 says that the caller has it already.
func isGood(status int) bool { return status/100 == 2 || status == http.StatusNotModified }

// newResult starts the record of a response, with its secret headers masked.
func (e *exchange) newResult(resp *http.Response) *Result {
	result := &Result{Status: resp.StatusCode, Protocol: resp.Proto, Headers: resp.Header.Clone()}
	e.secretHeaders = http.Header{}
	for name, values := range resp.Header {
		// A challenge repeats the request's URL, in an encoding where no mask would find its secrets.
		if !secret.IsName(name) && !forCodecs(resp, nil).IsChallengeHeader(name) {
			continue
		}
		result.Headers[name] = slices.Repeat([]string{secret.Mask}, len(values))
		// An echoed payment stays masked even for the caller, since it is cash to whoever reads it.
		if !echoesCredentials(strings.Join(values, "\n"), e.attempt) {
			e.secretHeaders[name] = values
		}
	}
	return result
}

// shortResult records a response that is not the resource, with the start of its body.
func (e *exchange) shortResult(resp *http.Response) *Result {
	result := e.newResult(resp)
	// The status and the headers stand without the body.
	body, _ := io.ReadAll(io.LimitReader(resp.Body, protocol.MaxChallengeBytes+1))
	result.setBody(body)
	return result
}

func (e *exchange) failure(at hop, resp *http.Response, result *Result) error {
	status := result.StatusText()
	next, redirected := at.redirected(resp)
	switch {
	case redirected && e.signed():
		// The whole URL is given, as it may be the only way to what was paid for.
		const format = "HTTP %s: the server points to %s, and a signature never follows a redirect"
		return fault.ToolError.New(format, status, text.Line(next.URL))
	case redirected:
		return fault.ToolError.New("HTTP %s: the server points to %s", status, next)
	case result.Text == nil || result.Size == 0:
		return fault.ToolError.New("HTTP %s", status)
	}
	return fault.ToolError.New("HTTP %s: %s", status, e.excerpt(*result.Text))
}

// excerpt gives the start of what a server said. It masks first, since half a secret would not be found later.
func (e *exchange) excerpt(said string) string {
	secrets := secret.NewSet(e.secrets())
	return text.Short(secrets.MaskText(strings.TrimSpace(said)), 200)
}
