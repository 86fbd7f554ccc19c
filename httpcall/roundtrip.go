package httpcall

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/secret"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// closeWait is the longest that closing a body waits to learn whether all of it had been read.
const closeWait = time.Second

// roundTrip is one request through a Transport. It runs in a goroutine of its own, since
// a purchase lasts as long as its body does, and passes that body to the caller by a pipe.
type roundTrip struct {
	transport *Transport
	// original is the caller's request, and request a copy that the goroutine may read after RoundTrip has returned.
	original, request *http.Request
	// from is the redirect that led to this request, or nil.
	from *redirect
	// ctx ends when the caller leaves: by cancelling the request, or by closing the body.
	ctx   context.Context
	leave context.CancelFunc
	// paying says that a payment may have left.
	paying atomic.Bool

	answers chan answer
	body    *bodyPipe

	// answered says that the caller has been offered an answer, and taken that it was still there.
	answered, taken bool
	// redirecting says that the response is a redirect, so that the caller's wait goes on in another request.
	redirecting bool
	// bodyErr says why a body that was streamed did not all arrive.
	bodyErr error
}

// answer is what RoundTrip returns.
type answer struct {
	resp *http.Response
	err  error
}

func newRoundTrip(t *Transport, req *http.Request) *roundTrip {
	r := &roundTrip{transport: t, original: req, from: redirectBefore(req)}
	r.ctx, r.leave = context.WithCancel(req.Context())
	r.request = req.Clone(r.ctx)
	r.answers, r.body = make(chan answer), newBodyPipe()
	return r
}

// await is the caller's side. It returns when the response has begun, or the caller has cancelled.
func (r *roundTrip) await() (*http.Response, error) {
	select {
	case a := <-r.answers:
		return a.resp, a.err
	case <-r.ctx.Done():
		return nil, r.cancelled()
	}
}

func (r *roundTrip) cancelled() error {
	if r.paying.Load() {
		const format = "%w after a payment had left; the same request gets its result, and pays nothing more"
		return fault.OutcomeUnknown.New(format, context.Cause(r.ctx))
	}
	return context.Cause(r.ctx)
}

func (r *roundTrip) offer(a answer) {
	r.answered = true
	select {
	case r.answers <- a:
		r.taken = true
	case <-r.ctx.Done():
	}
}

func (r *roundTrip) run() {
	stop := context.AfterFunc(r.ctx, func() { r.body.interrupt(r.cancelled()) })
	var err error
	if r.from != nil && r.from.signed {
		err = r.followPaidRedirect()
	} else {
		err = r.buy()
	}
	if !r.answered {
		r.offer(answer{err: err})
	}
	// The caller sees the body's end only now, so that its next request finds this purchase closed.
	r.body.end(err)
	stop()
	if !r.redirecting {
		r.leave()
	}
}

// buy gives the error of RoundTrip or, once a response has been offered, of its body.
func (r *roundTrip) buy() error {
	call, err := r.newCall()
	if err != nil {
		return err
	}
	defer call.Close()
	purchase, err := r.purchase(call)
	if err != nil {
		return err
	}
	out, err := call.buy(r.ctx, r.transport.Payer, purchase)
	if out.Payment != nil && r.transport.OnPayment != nil {
		r.transport.OnPayment(r.original, out)
	}
	errorStatus := errors.Is(err, fault.ToolError) || errors.Is(err, fault.PaidToolError)
	if err != nil && (!errorStatus || out.Result == nil) {
		return err
	}

	switch {
	case r.answered && out.Replayed:
		// The saved result stands in for a free response that broke off, but the caller has begun to read that one.
		out.Nack()
		return r.bodyErr
	case r.answered:
		return r.acknowledge(out, r.bodyErr)
	}
	resp, err := r.recordedResponse(call, out)
	if err != nil {
		out.Nack()
		return err
	}
	defer resp.Body.Close()
	return r.deliver(resp, &redirect{first: purchase, signed: out.Payment != nil || out.SignedIn}, out)
}

func (r *roundTrip) newCall() (*Call, error) {
	call, err := NewCall(r.request, Options{AwaitJobs: r.transport.AwaitJobs, ResultsDir: r.transport.ResultsDir})
	if err != nil {
		return nil, err
	}
	call.client = r.transport.connections()
	call.transparent, call.redirected = true, r.from != nil
	call.Stream = func(result *Result, body io.Reader) error {
		resp := r.newResponse(call, result, io.NopCloser(body))
		defer resp.Body.Close()
		r.bodyErr = r.pass(resp, r.closeBody)
		return r.bodyErr
	}
	call.BeforePaying = func() error {
		// In this order, a caller that has cancelled is either told of the payment or spared it.
		r.paying.Store(true)
		return r.ctx.Err()
	}
	return call, nil
}

// purchase identifies a request by the first of its redirects, so that one id serves them all.
func (r *roundTrip) purchase(call *Call) (pay.Purchase, error) {
	purchase := r.transport.Purchase
	switch {
	case r.transport.Payer == nil:
		return purchase, fault.Usage.New("the transport has no payer")
	case purchase.DryRun:
		return purchase, fault.Usage.New("a dry run has no response: use a Call")
	case r.from != nil:
		purchase = r.from.first
		purchase.Secrets = slices.Concat(purchase.Secrets, secret.InURL(r.request.URL))
		return purchase, nil
	}
	purchase.Scope = protocol.Scope{Agent: purchase.Agent}
	purchase.ID, _ = r.ctx.Value(purchaseIDKey{}).(string)
	purchase.ManualAck, purchase.CallerCtx, purchase.Known = true, nil, nil
	return call.describe(purchase)
}

func (r *roundTrip) recordedResponse(call *Call, out pay.Outcome) (*http.Response, error) {
	result, err := ParseResult(out.Result)
	if err != nil {
		return nil, err
	}
	body, err := result.Open(r.transport.ResultsDir)
	switch {
	case err != nil && out.Payment != nil:
		return nil, fault.PaidNoResult.New("payment %s brought its result before, but %s", out.Payment.ID, err)
	case err != nil:
		return nil, fault.Local.New("this id has had its result, but %s", err)
	}
	return r.newResponse(call, result, body), nil
}

// newResponse leaves out the headers that are known only by their mask.
func (r *roundTrip) newResponse(call *Call, result *Result, body io.ReadCloser) *http.Response {
	resp := &http.Response{Status: result.StatusText(), StatusCode: result.Status, Proto: result.Protocol, Body: body}
	resp.ProtoMajor, resp.ProtoMinor, _ = http.ParseHTTPVersion(result.Protocol)
	resp.Request = r.original
	resp.Header = call.Unmask(result.Headers)
	for name, values := range resp.Header {
		if slices.Contains(values, secret.Mask) {
			delete(resp.Header, name)
		}
	}
	length, err := strconv.ParseInt(resp.Header.Get("Content-Length"), 10, 64)
	if err != nil {
		length = -1
	}
	resp.ContentLength = length
	return resp
}

// deliver passes on a response, and closes the purchase once its body has arrived. If the
// response is a redirect, the purchase goes with next to the request that follows it.
func (r *roundTrip) deliver(resp *http.Response, next *redirect, out pay.Outcome) error {
	if slices.Contains(redirectStatuses, resp.StatusCode) {
		return r.deliverRedirect(resp, next, out)
	}
	err := r.pass(resp, r.closeBody)
	return r.acknowledge(out, err)
}

// acknowledge closes the purchase if its body has arrived, and otherwise leaves it open for a repeat.
func (r *roundTrip) acknowledge(out pay.Outcome, bodyErr error) error {
	if bodyErr != nil || !r.body.complete() {
		out.Nack()
		return bodyErr
	}
	_ = out.Ack() // at worst, a repeat is given this result again
	return nil
}

// pass gives the caller a response, and feeds it the body. It is nil if the caller has had all that matters of that.
func (r *roundTrip) pass(resp *http.Response, closeBody func() error) error {
	offered := *resp
	offered.Body = responseBody{r.body, closeBody}
	r.offer(answer{resp: &offered})
	if !r.taken {
		return r.cancelled()
	}
	_, err := io.Copy(r.body, resp.Body)
	return err
}

// closeBody waits a little, since a program may end as soon as it has closed a body.
func (r *roundTrip) closeBody() error {
	r.body.reader.Close()
	r.leave()
	select {
	case <-r.body.ended:
	case <-time.After(closeWait):
	}
	return nil
}
