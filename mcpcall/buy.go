package mcpcall

import (
	"context"
	"errors"
	"slices"

	"github.com/tidwall/gjson"

	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

// Func is any way of calling a tool, such as Conn.CallTool or another MCP client.
// It must send call.Meta, and send the call at most once. A JSON-RPC error is a
// Response with its Error set, or an error that wraps an *RPCError.
type Func func(ctx context.Context, call Call) (*Response, error)

// Buy calls a tool through callTool, and pays for it if the server asks and the
// payer allows. It fills in the purchase's tool and arguments from the call; set its
// Server, by which limits and rules know the seller. A call that already carries a payment is refused.
func Buy(
	ctx context.Context, payer *pay.Payer, purchase pay.Purchase, callTool Func, call Call,
) (pay.Outcome, error) {
	send := inEitherEncoding(newTransport(callTool, call), newCache(Server{}))
	return buy(ctx, payer, purchase, call, send)
}

// Buy is the function Buy over this connection. It also caches the tool's challenge, for LastChallenge and Price.
func (c *Conn) Buy(ctx context.Context, payer *pay.Payer, purchase pay.Purchase, call Call) (pay.Outcome, error) {
	if carriesPayment(nil, c.server.Header) {
		return pay.Outcome{}, errAlreadyPaying()
	}
	if purchase.Server == "" {
		purchase.Server, purchase.Command = c.server.Endpoint(), c.server.Command
	}
	purchase.URL = c.server.URL
	purchase.Secrets = slices.Concat(purchase.Secrets, c.server.Secrets)
	send := inEitherEncoding(newTransport(c.CallTool, call), c.cache)
	return buy(ctx, payer, purchase, call, func(ctx context.Context, attempt pay.Attempt) (pay.Reply, error) {
		reply, err := send(ctx, attempt)
		c.noteLogin(reply.Challenge)
		unpaid := attempt.Payment == nil
		switch {
		case reply.Challenge != nil && unpaid:
			c.cache.saveChallenge(call.Name, reply.Challenge)
		case reply.Challenge != nil:
			c.cache.forgetChallenge(call.Name)
		case err == nil && reply.Failure == nil && unpaid && attempt.Proof == "":
			c.cache.forgetChallenge(call.Name) // the tool is free now
		}
		return reply, err
	})
}

// LastChallenge gives the challenge with which a tool last answered, or nil. As a
// Purchase's Known it saves a request. It is forgotten when a payment is challenged again.
func (c *Conn) LastChallenge(tool string) *protocol.Challenge {
	challenge := c.cache.challenge(tool)
	c.noteLogin(challenge)
	return challenge
}

// noteLogin tells a challenge, which may be nil, if the connection's requests have an Authorization of their own.
func (c *Conn) noteLogin(challenge *protocol.Challenge) {
	s := c.server
	hasLogin := s.sendsToken() || protocol.HasLogin(s.Header) || s.URL != nil && s.URL.User != nil
	if challenge != nil && hasLogin {
		challenge.HasLogin = true
	}
}

// PaymentMeta signs and records a payment, and gives the _meta with which to repeat
// the call. Response.Reply finds a challenge. Send the payment once: it stays held against the limits.
func PaymentMeta(
	ctx context.Context, payer *pay.Payer, purchase pay.Purchase, challenge *protocol.Challenge,
) (Meta, pay.Outcome, error) {
	if challenge == nil {
		return nil, pay.Outcome{}, fault.Usage.New("there is no challenge to answer")
	}
	payment, outcome, err := payer.Authorize(ctx, purchase, challenge)
	if err != nil {
		return nil, outcome, err
	}
	return Call{}.withCredential(pay.Attempt{Challenge: challenge, Payment: payment}).Meta, outcome, nil
}

func buy(
	ctx context.Context, payer *pay.Payer, purchase pay.Purchase, call Call, send pay.Transport,
) (pay.Outcome, error) {
	if carriesPayment(call.Meta, call.Header) {
		return pay.Outcome{}, errAlreadyPaying()
	}
	validArguments := len(call.Arguments) == 0 || gjson.ValidBytes(call.Arguments)
	validMeta := rawjson.Encode(call.Meta) != nil
	if !validArguments || !validMeta {
		return pay.Outcome{}, errNotJSON()
	}
	purchase.Tool, purchase.Arguments = call.Name, call.Arguments
	return payer.Buy(ctx, purchase, send)
}

func errAlreadyPaying() error {
	return fault.AlreadyPaying.New("the request already carries a payment").
		WithHint("Leave it out: payments are signed and recorded for you.")
}

func errNotJSON() error { return fault.Usage.New("the call's arguments or _meta are not valid JSON") }

// newTransport lets package pay drive a call.
func newTransport(callTool Func, call Call) pay.Transport {
	call.answers = &rawjson.Object{}
	return func(ctx context.Context, attempt pay.Attempt) (pay.Reply, error) {
		try := call.withCredential(attempt)
		try.stopClock = attempt.StopClock
		if attempt.Payment != nil && call.Paying != nil {
			call.Paying()
		}
		resp, err := callTool(ctx, try)
		if refused, ok := errors.AsType[*RPCError](err); ok && resp == nil {
			resp, err = &Response{Error: refused}, nil
		}
		if resp == nil {
			resp = &Response{}
		}
		if err == nil {
			return resp.replyTo(call)
		}
		if _, coded := errors.AsType[*fault.Error](err); !coded {
			err = fault.Unreachable.New("%w", err)
		}
		return pay.Reply{Receipt: resp.findReceipt()}, err
	}
}
