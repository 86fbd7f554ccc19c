package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/protocol"
)

// headStart is how long after its request has left a standalone stream counts as open. A call that is sent then
// arrives after it, and has not waited a whole round trip, or for headers that some servers hold back.
const headStart = 100 * time.Millisecond

// ListenEvents are told what happens on a standalone stream.
type ListenEvents struct {
	// Open is called once, when the stream is open or has failed to open.
	Open func()
	// Question is called for each question that the server asks.
	Question func()
}

// Listen reads a session's standalone stream, which a GET opens, until it or ctx ends, and answers the requests
// on it. It gives the status of the response, or 0. mcp-go listens only in a session that it has itself begun.
func (c *Client) Listen(ctx context.Context, session Session, events ListenEvents) (status int) {
	open := sync.OnceFunc(events.Open)
	defer open()
	answers := c.newExchange(ctx, session, Request{})
	trace := &httptrace.ClientTrace{WroteHeaders: func() { time.AfterFunc(headStart, open) }}
	get := c.newExchange(httptrace.WithClientTrace(ctx, trace), session, Request{})

	req, err := http.NewRequest(http.MethodGet, session.URL, nil)
	if err != nil {
		return 0
	}
	req.Header.Set("Accept", eventStreamType)
	resp, err := interceptor{c}.send(get, req, nil)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	open()
	if isSuccess(resp) && isLabelledEventStream(resp) {
		readEvents(resp.Body, func(data []byte) { c.dispatch(answers, data, events) })
	}
	return resp.StatusCode
}

// readEvents passes on the data of each event, until the stream ends or an event is too large.
func readEvents(body io.Reader, handle func(data []byte)) {
	lines := jsonrpc.NewLineReader(body, protocol.MaxMessageBytes+lineOverhead)
	var data []byte
	for len(data) <= protocol.MaxMessageBytes {
		line, err := lines.Next()
		if more, isData := bytes.CutPrefix(line, []byte(dataField)); isData {
			data = append(data, more...)
		}
		if len(data) > 0 && len(bytes.TrimSpace(line)) == 0 {
			handle(data)
			data = nil
		}
		if err != nil {
			return
		}
	}
}

// dispatch handles a message on the standalone stream as mcp-go does one on a call's own.
func (c *Client) dispatch(x *exchange, data []byte, events ListenEvents) {
	message := jsonrpc.Parse(jsonrpc.Trim(data))
	ask := c.calls.ask
	if shared := c.sharedCalls(x.session); shared != nil {
		shared.observe(message)
		ask = shared.ask
	}
	if message.IsNotification() {
		var notification mcp.JSONRPCNotification
		if json.Unmarshal(data, &notification) == nil {
			c.calls.handleNotification(notification)
		}
		return
	}
	if message.Method == "" {
		return
	}
	if message.Method == string(mcp.MethodElicitationCreate) {
		events.Question()
	}
	go c.answer(x, message, ask)
}

func (c *Client) answer(x *exchange, request jsonrpc.Message, ask askFunc) {
	handle := requestHandler(&x.requestLimit, ask)
	decoded := transport.JSONRPCRequest{Method: request.Method, Params: request.Params}
	_ = json.Unmarshal(request.ID, &decoded.ID) // it serves only to tell questions apart
	resp, err := handle(x.ctx, decoded)
	var reply []byte
	switch {
	case err != nil:
		reply = jsonrpc.ErrorReply(request.ID, jsonrpc.Error{Code: mcp.INTERNAL_ERROR, Message: err.Error()})
	case resp == nil:
		return
	case resp.Error != nil:
		reply = jsonrpc.ErrorReply(request.ID, jsonrpc.Error{Code: resp.Error.Code, Message: resp.Error.Message})
	default:
		reply = jsonrpc.Reply(request.ID, rawjson.Encode(resp.Result))
	}
	req, err := http.NewRequest(http.MethodPost, x.session.URL, bytes.NewReader(reply))
	if err != nil {
		return
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, " + eventStreamType}}
	interceptor{c}.answerServer(x, req)
}
