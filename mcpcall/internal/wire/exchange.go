package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/fault"
	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/internal/secret"
)

// exchange is one request in flight, and what the interceptor and the filter have seen of its answer.
type exchange struct {
	Request
	// ctx carries the exchange itself, through mcp-go, to the interceptor.
	ctx     context.Context
	id      int64
	session Session
	// started is set by the first HTTP request. Later ones answer the server, or resume its stream.
	started atomic.Bool

	// These limit what the server sends unasked, on this request's account.
	requestLimit, progressLimit rateLimiter
	openQuestions, openAnswers  atomic.Int32

	lastQuestion atomic.Pointer[askedQuestion]
	// asksAtOnce is set once two of its questions have been open together.
	asksAtOnce atomic.Bool

	mu       sync.Mutex
	response *Response
	secrets  []string
	replied  bool
	err      error
}

type exchangeKey struct{}

func (c *Client) newExchange(ctx context.Context, session Session, req Request) *exchange {
	x := &exchange{Request: req, session: session, id: c.lastID.Add(1)}
	x.ctx = context.WithValue(ctx, exchangeKey{}, x)
	return x
}

// message gives the request as mcp-go takes it. Its id is also its progress token.
func (x *exchange) message() transport.JSONRPCRequest {
	if x.Progress != nil {
		x.Meta["progressToken"] = rawjson.Encode(x.id)
	}
	if len(x.Meta) > 0 {
		x.Params["_meta"] = rawjson.Encode(x.Meta)
	}
	return transport.JSONRPCRequest{
		JSONRPC: mcp.JSONRPC_VERSION,
		ID:      mcp.NewRequestId(x.id),
		Method:  x.Method,
		Params:  x.Params,
	}
}

// match finds the exchange for a message on its own HTTP response, which may leave out the id.
func (x *exchange) match(id json.RawMessage) *exchange {
	if rawjson.Present(id) && parseID(id) != x.id {
		return nil
	}
	return x
}

// parseID reads one of our ids, which a server may have turned into a string or a float. Any other gives 0.
func parseID(id json.RawMessage) int64 { return gjson.ParseBytes(id).Int() }

// exchanges are requests in flight, by id.
type exchanges struct{ sync.Map }

func (e *exchanges) find(id json.RawMessage) *exchange {
	found, _ := e.Load(parseID(id))
	x, _ := found.(*exchange)
	return x
}

// addSecrets names cookies and tokens that only the connection knows, and so must keep from its caller.
func (x *exchange) addSecrets(secrets ...string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, value := range secrets {
		if !slices.Contains(x.secrets, value) {
			x.secrets = append(x.secrets, value)
		}
	}
}

// mask takes the exchange's secrets out of what the server said, in case it echoes its requests.
func (x *exchange) mask(said []byte) []byte {
	x.mu.Lock()
	secrets := x.secrets
	x.mu.Unlock()
	return secret.NewSet(secrets).Mask(said)
}

// storeBody is storeReply for a whole body, which may be a batch of one message.
func (x *exchange) storeBody(body []byte) {
	message := bytes.TrimPrefix(jsonrpc.Trim(body), []byte("["))
	x.storeReply(jsonrpc.Parse(message))
}

// storeReply keeps a message if it is the reply to this request.
func (x *exchange) storeReply(m jsonrpc.Message) {
	hasOurID := parseID(m.ID) == x.id
	hasNoID := !rawjson.Present(m.ID)
	m.Error = x.mask(m.Error)
	result, failure := x.mask(m.Result), parseError(m, hasOurID)
	switch {
	case failure != nil:
		result = nil
	case result == nil:
		return
	case hasNoID && m.Version == nil:
		return // any web service's answer may have a member called result
	}
	x.update(func(r *Response) {
		// A server that fails before it has read the request cannot know its id.
		failedEarly := failure != nil && r.Status >= http.StatusBadRequest
		if !hasOurID && !hasNoID && !failedEarly {
			x.err = fault.BadReply.New("the server's reply is to another request")
			return
		}
		r.Result, r.Error, r.HasID = result, failure, hasOurID
		x.replied = true
	})
}

// parseError gives a message's error, or nil. One without a code counts only under our id:
// otherwise it may be any web service's.
func parseError(m jsonrpc.Message, hasOurID bool) *jsonrpc.Error {
	failure := gjson.ParseBytes(m.Error)
	code, message := failure.Get("code"), failure.Get("message")
	data := json.RawMessage(failure.Get("data").Raw)
	switch {
	case code.Exists():
		return &jsonrpc.Error{Code: int(code.Int()), Message: message.String(), Data: data}
	case hasOurID && rawjson.Present(m.Error) && !rawjson.Present(m.Result):
		return &jsonrpc.Error{Message: cmp.Or(message.Str, failure.String()), Data: data}
	}
	return nil
}

// update changes the response under the lock. Its parts come in any order: over SSE, the reply may overtake the status.
func (x *exchange) update(change func(*Response)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.response == nil {
		x.response = &Response{}
	}
	change(x.response)
}

func (x *exchange) hasReply() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.replied
}

// wasRefused reports whether an HTTP status says that the server has not taken the request on.
func (x *exchange) wasRefused() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.response == nil {
		return false
	}
	return x.response.Status >= http.StatusBadRequest && x.response.Status < http.StatusInternalServerError
}

// storeError keeps the first error, which is the cause of any others. It does not end the wait for a reply.
func (x *exchange) storeError(err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.err == nil {
		x.err = err
	}
}

// outcome prefers what was stored in the exchange to mcp-go's account of it.
func (x *exchange) outcome(transportErr error) (*Response, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	var resp *Response
	if x.response != nil {
		resp = new(*x.response)
	}
	_, isOurs := errors.AsType[*fault.Error](transportErr)
	switch {
	case x.replied && resp.Status != http.StatusUnauthorized:
		return resp, nil
	case x.err != nil:
		return resp, x.err
	case x.ctx.Err() != nil:
		return resp, ContextError(x.ctx)
	case isOurs:
		return resp, transportErr
	case errors.Is(transportErr, transport.ErrMessageTooLarge):
		return resp, TooLargeError()
	}
	return resp, fault.Unreachable.New("the server ended its answer without a reply")
}
