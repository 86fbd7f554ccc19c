package wire

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/internal/rawjson"
)

// Declined is the result of an elicitation that nobody was asked.
const Declined = `{"action":"decline"}`

// notificationHandler passes progress to the request that it is about.
func notificationHandler(find finder) func(mcp.JSONRPCNotification) {
	return func(n mcp.JSONRPCNotification) {
		if n.Method != "notifications/progress" {
			return
		}
		params := gjson.ParseBytes(rawjson.Encode(n.Params.AdditionalFields))
		x := find(json.RawMessage(params.Get("progressToken").Raw))
		if x == nil || x.Progress == nil {
			return
		}
		allowed := x.progressLimit.take()
		if !allowed {
			return
		}
		x.Progress(Progress{
			Progress: params.Get("progress").Float(),
			Total:    params.Get("total").Float(),
			Message:  string(x.mask([]byte(params.Get("message").Str))),
		})
	}
}

// askFunc gives the answer to a server's question.
type askFunc func(question transport.JSONRPCRequest) (json.RawMessage, error)

// requestHandler answers as many of a server's own requests as the limit allows.
func requestHandler(limit *rateLimiter, ask askFunc) transport.RequestHandler {
	// The context that mcp-go passes ends after 30 s, which is short for a person.
	return func(_ context.Context, req transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
		allowed := limit.take()
		if !allowed {
			return nil, nil // mcp-go then sends nothing
		}
		switch mcp.MCPMethod(req.Method) {
		case mcp.MethodPing:
			return transport.NewJSONRPCResultResponse(req.ID, json.RawMessage(`{}`)), nil
		case mcp.MethodElicitationCreate:
			answer, err := ask(req)
			if errors.Is(err, errAskerUnknown) {
				return nil, err
			}
			if err != nil {
				return nil, errors.New("the question could not be asked")
			}
			return transport.NewJSONRPCResultResponse(req.ID, answer), nil
		}
		return transport.NewJSONRPCErrorResponse(req.ID, mcp.METHOD_NOT_FOUND, "not supported", nil), nil
	}
}

// elicit puts a question to the caller of x, and declines it if there is none.
func elicit(x *exchange, req transport.JSONRPCRequest) (json.RawMessage, error) {
	if x == nil || x.Elicit == nil {
		return json.RawMessage(Declined), nil
	}
	open := x.openQuestions.Add(1)
	defer x.openQuestions.Add(-1)
	if open > 1 {
		x.asksAtOnce.Store(true)
	}
	if open > maxOpenQuestions {
		return json.RawMessage(Declined), nil
	}
	q := &askedQuestion{id: string(rawjson.Encode(req.ID))}
	x.lastQuestion.Store(q)
	defer q.ended.Store(true)
	return x.Elicit(x.ctx, x.mask(rawjson.Encode(req.Params)))
}

// discardLogger keeps mcp-go from logging what our errors already say.
func discardLogger() *slog.Logger { return slog.New(slog.DiscardHandler) }
