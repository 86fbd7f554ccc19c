package remote

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"

	"x402.example/x402/cmd/x402/internal/backend"
	"x402.example/x402/fault"
	"x402.example/x402/httpcall"
	"x402.example/x402/mcpcall"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// bought is what a backend made of a purchase.
type bought struct {
	pay.Outcome
	// bodyLost says why the long body of a saved response cannot be sent.
	bodyLost error
}

func (x *exchange) call(ctx context.Context) error {
	var request backend.CallRequest
	if err := x.decodeRequest(&request); err != nil {
		return err
	}
	return x.buy(ctx, request.Options, func(ctx context.Context, caller backend.Caller) (bought, error) {
		outcome, err := x.agent.Backend.Call(ctx, request, caller)
		return bought{Outcome: outcome}, err
	})
}

func (x *exchange) fetch(ctx context.Context) error {
	var request fetchRequest
	if err := x.decodeRequest(&request); err != nil {
		return err
	}
	if request.Upload != nil {
		request.Body = io.NopCloser(bytes.NewReader(request.Upload))
	}
	return x.buy(ctx, request.Options, func(ctx context.Context, caller backend.Caller) (bought, error) {
		streamed := false
		if request.Stream {
			caller.Stream = func(result *httpcall.Result, body io.Reader) error {
				streamed = true
				return x.stream.sendBody(result, body)
			}
		}
		fetched, err := x.agent.Backend.Fetch(ctx, request.FetchRequest, caller)
		if err != nil || streamed || !request.Stream {
			return bought{Outcome: fetched.Outcome}, err
		}
		return bought{Outcome: fetched.Outcome, bodyLost: x.sendSavedBody(fetched)}, nil
	})
}

// sendSavedBody sends a body that is too long for the record. Its error says why there is none to send.
func (x *exchange) sendSavedBody(fetched backend.Fetched) error {
	result, err := httpcall.ParseResult(fetched.Result)
	if err != nil || result.HasBody() {
		return nil // a dry run has no response
	}
	body, err := fetched.OpenBody(result)
	if err != nil {
		return err
	}
	defer body.Close()
	_ = x.stream.sendBody(result, body) // a client that is still there has been told
	return nil
}

// buy makes a purchase and writes its reply. One that has no id then stays open until the client has acknowledged it.
func (x *exchange) buy(
	ctx context.Context, options backend.Options, run func(context.Context, backend.Caller) (bought, error),
) error {
	p, err := x.dispatcher.begin(ctx, purchaseKey{x.agent.Name, x.params.Key}, x.params.Client)
	if err != nil {
		return err
	}
	stopWatching := context.AfterFunc(ctx, p.leave)
	out, err := run(p.running, x.caller(p))
	x.slot.holdFor(p.waiting, int64(len(out.Result))) // a saved one has come from no server
	// The request's context is about to end, whether or not the client is there.
	stopWatching()

	x.tellOwner(err)
	reply := newPurchaseReply(out.Outcome)
	reply.Result = x.agent.Secrets.Mask(reply.Result)
	reply.Error = errorForAgent(err)
	if out.bodyLost != nil {
		reply.BodyLost = out.bodyLost.Error()
	}
	reply.Open = err == nil && out.Payment != nil && options.ID == ""
	clientIsThere := p.waiting.Err() == nil
	x.dispatcher.finish(ctx, p, out.Outcome, endingOf(out.Outcome, err), reply.Open && clientIsThere)

	err = x.stream.reply(reply)
	if err != nil {
		_ = p.settle(false) // that cannot fail
	}
	if err != nil && out.Payment != nil {
		return fault.PaidNoResult.New("payment %s was made, and its result could not be sent: %s", out.Payment.ID, err)
	}
	return err
}

func endingOf(out pay.Outcome, err error) ending {
	switch {
	case err == nil && out.Payment != nil:
		return endingKept
	case err == nil || fault.Of(err).Code.Exit() != fault.ExitPaid:
		return endingUnpaid
	}
	return endingUnknown
}

// caller passes a purchase's events on to the client. It gives no consent, and sees no cookie.
func (x *exchange) caller(p *purchase) backend.Caller {
	// A client that has gone is noticed by the request's context.
	caller := backend.Caller{
		Waiting:    p.waiting,
		Announce:   p.announce,
		LargeReply: x.slot.holdFor,
		Stop:       p.paying.Done(),
		Warn:       func(message string) { _ = x.stream.notify(eventWarning, textEvent{message}) },
		Note:       func(message string) { _ = x.stream.notify(eventNote, textEvent{message}) },
	}
	if x.params.Progress {
		caller.Progress = func(report mcpcall.Progress) { _ = x.stream.notify(eventProgress, report) }
	}
	if x.params.Questions {
		caller.Elicit = func(ctx context.Context, server protocol.Endpoint, params json.RawMessage) (json.RawMessage, error) {
			return x.ask(ctx, p, question{ID: rand.Text(), Server: server, Params: params})
		}
	}
	return caller
}

// ask puts a tool's question to the client, and waits for as long as the client is there.
func (x *exchange) ask(ctx context.Context, p *purchase, q question) (json.RawMessage, error) {
	answered := make(chan answer, 1)
	p.questions.Store(q.ID, answered)
	defer p.questions.Delete(q.ID)
	if err := x.stream.notify(eventQuestion, q); err != nil {
		return nil, err
	}
	select {
	case given := <-answered:
		if given.Error != nil { // its code is the client's word, and must not say whether money has moved
			return nil, fault.ToolError.New("the server's question was not answered: %.300s", given.Error.Message)
		}
		return given.Result, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.waiting.Done():
		return nil, p.waiting.Err()
	}
}

// recover ends a purchase whose reply the client has lost, and says what became of it.
func (x *exchange) recover(ctx context.Context) error {
	p := x.dispatcher.find(purchaseKey{x.agent.Name, x.params.Key})
	if p == nil {
		return x.stream.reply(recoverReply{endingUnknown})
	}
	p.leave()
	if err := p.awaitEnd(ctx); err != nil {
		return err
	}
	_ = p.settle(false) // that cannot fail
	return x.stream.reply(recoverReply{p.ending})
}

// notify acts on a client's notification about a purchase.
func (d *Dispatcher) notify(ctx context.Context, agent Agent, method string, sent params) error {
	p := d.find(purchaseKey{agent.Name, sent.Key})
	if p == nil {
		return errNotAwaited()
	}
	switch method {
	case methodAck, methodNack:
		if method == methodNack {
			p.leave()
		}
		if err := p.awaitEnd(ctx); err != nil { // a long reply is on its way before that
			return err
		}
		return p.settle(method == methodAck)
	case methodInterrupt:
		p.interrupt()
		return nil
	case methodStop:
		p.stopPaying()
		return nil
	case methodAnswer:
		return p.takeAnswer(sent.Request)
	}
	return errUnknownMethod(method)
}
