package mcpcall

import (
	"context"
	"errors"

	"x402.example/x402/fault"
	"x402.example/x402/pay"
)

// Func is any way of calling a tool, such as Conn.CallTool or another MCP client.
// It must send call.Meta, and send the call at most once. A JSON-RPC error is a
// Response with its Error set, or an error that wraps an *RPCError.
type Func func(ctx context.Context, call Call) (*Response, error)

// Transport lets package pay drive a call. It refuses one that already carries a payment.
func Transport(callTool Func, call Call) (pay.Transport, error) {
	if carriesPayment(call.Meta, call.Header) {
		return nil, errAlreadyPaying()
	}
	call.answers = &object{}
	return func(ctx context.Context, attempt pay.Attempt) (pay.Reply, error) {
		try := call.answering(attempt)
		try.stopClock = attempt.StopClock
		resp, err := callTool(ctx, try)
		if refused, ok := errors.AsType[*RPCError](err); ok && resp == nil {
			resp, err = &Response{Error: refused}, nil
		}
		if resp == nil {
			resp = &Response{}
		}
		if err == nil {
			return resp.Reply()
		}
		if _, coded := errors.AsType[*fault.Error](err); !coded {
			err = fault.Unreachable.New("%w", err)
		}
		return pay.Reply{Receipt: resp.findReceipt()}, err
	}, nil
}

func errAlreadyPaying() error {
	return fault.AlreadyPaying.New("the request already carries a payment").WithHint("leave it out: payments are signed and recorded for you")
}

// transport is Transport over this connection, which remembers each tool's challenge.
func (c *Conn) transport(call Call) (pay.Transport, error) {
	if carriesPayment(nil, c.server.Header) {
		return nil, errAlreadyPaying()
	}
	send, err := Transport(c.CallTool, call)
	return func(ctx context.Context, attempt pay.Attempt) (pay.Reply, error) {
		reply, err := send(ctx, attempt)
		switch unpaid := attempt.Payment == nil; {
		case reply.Challenge != nil && unpaid:
			c.hints.keepChallenge(call.Name, reply.Challenge)
		case reply.Challenge != nil:
			c.hints.forgetChallenge(call.Name)
		case err == nil && reply.Failure == nil && unpaid && attempt.Proof == "":
			c.hints.forgetChallenge(call.Name) // the tool is free now
		}
		return reply, err
	}, err
}
