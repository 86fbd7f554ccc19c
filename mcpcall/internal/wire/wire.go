package wire

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/httponce"
	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/internal/rawjson"
)

// CancelTimeout bounds the time spent on telling a server that a request has been cancelled.
const CancelTimeout = 500 * time.Millisecond

// Config is what all requests to one server have in common.
type Config struct {
	// Do sends an HTTP request once, and follows no redirect.
	Do     func(*http.Request) (*http.Response, error)
	Header http.Header
	// Token gives the bearer token for a request, unless Header has an Authorization. It may be nil.
	Token func(context.Context) (string, error)
	// HasToken, if it is set, says whether Token applies yet.
	HasToken func() bool
	// Refused is told of a 401 or a 403, and reports whether Token now has another token. It may be nil.
	Refused func(ctx context.Context, token string, resp *http.Response) (renewed bool)
	// Cookies is nil for a server with no URL.
	Cookies *Jar
	// Shared says that calls are of different people, who must not see each other's questions.
	Shared bool
}

// Client sends requests to one server. It is safe for concurrent use.
type Client struct {
	config Config
	// lastID numbers the requests, since some servers take only an id that fits in 32 bits. It starts at random,
	// because processes share a cached session, in which the server routes replies by id.
	lastID atomic.Int64
	// answerSlots is a semaphore for the HTTP requests that answer the server's own.
	answerSlots chan struct{}
	// calls are the requests over streamable HTTP that a question on the standalone stream may belong to.
	calls exchanges
}

// NewClient does no I/O.
func NewClient(config Config) *Client {
	c := &Client{config: config, answerSlots: make(chan struct{}, maxAnswerConnections)}
	c.lastID.Store(rand.Int64N(1 << 30))
	return c
}

// Session says where a request goes.
type Session struct {
	// Stream is nil for streamable HTTP, where each request is posted to URL and has a response of its own.
	Stream *Stream
	URL    string
	// Version is the protocol's, and ID the server's name for the session. Both are empty until a handshake gives them.
	Version, ID string
	// Shared belongs to this session alone. A client with Config.Shared needs it for streamable HTTP.
	Shared *SharedCalls
}

// Request is a JSON-RPC request, without its id.
type Request struct {
	Method string
	// Params has no _meta: that is Meta. Send may add to both.
	Params, Meta rawjson.Object
	Header       http.Header
	// Paid says that the request carries a payment, so its stream is resumed through any outage.
	Paid bool
	// Progress, if not nil, is given the server's reports.
	Progress func(Progress)
	// LargeReply, if not nil, is told the least size of a large response, before more of it is read.
	LargeReply func(ctx context.Context, size int64)
	// Elicit, if not nil, turns the params of an elicitation/create into its result.
	Elicit func(ctx context.Context, params json.RawMessage) (json.RawMessage, error)
}

// Progress is a server's report on a request.
type Progress struct {
	Progress, Total float64
	Message         string
}

// Response is what has arrived of a server's answer.
type Response struct {
	Result json.RawMessage
	Error  *jsonrpc.Error
	// HasID says that the reply bears the request's id, so the server has read the request.
	HasID bool
	// Status and Header are the HTTP response's, if there was one. Body is kept when the status is not a success.
	Status int
	Header http.Header
	Body   []byte
}

// Send sends a request once, and waits for its reply until ctx ends: it has no time-out of its own.
// An error may come with a Response. It is a *StatusError if a whole HTTP response held no reply.
func (c *Client) Send(ctx context.Context, session Session, req Request) (*Response, error) {
	if ctx.Err() != nil {
		return nil, httponce.NotSent(ContextError(ctx))
	}
	x := c.newExchange(ctx, session, req)
	err := c.roundTrip(x)
	if !x.hasReply() && ctx.Err() != nil {
		c.sendCancellation(x)
	}
	return x.outcome(err)
}

// roundTrip sends the request, and stores its reply in the exchange. The error is the transport's.
func (c *Client) roundTrip(x *exchange) error {
	if shared := c.sharedCalls(x.session); shared != nil {
		shared.begin(x)
		defer shared.leave(x)
	}
	var decoded *transport.JSONRPCResponse
	var err error
	if stream := x.session.Stream; stream != nil {
		decoded, err = stream.send(x)
	} else {
		if x.Elicit != nil {
			c.calls.Store(x.id, x)
			defer c.calls.Delete(x.id)
		}
		decoded, err = c.streamableTransport(x).SendRequest(x.ctx, x.message())
	}
	// Only mcp-go sees a reply that spans several lines of an event, or that comes over the caller's own transport.
	if decoded != nil && !x.hasReply() {
		x.storeBody(rawjson.Encode(decoded))
	}
	return err
}

// sharedCalls is nil unless the calls are of strangers.
func (c *Client) sharedCalls(session Session) *SharedCalls {
	switch {
	case !c.config.Shared:
		return nil
	case session.Stream != nil:
		return &session.Stream.shared
	}
	return session.Shared
}

// Notify sends a notification. It reports no failure, since a notification has no answer.
func (c *Client) Notify(ctx context.Context, session Session, method string, params map[string]any) {
	x := c.newExchange(ctx, session, Request{})
	notification := mcp.JSONRPCNotification{
		JSONRPC:      mcp.JSONRPC_VERSION,
		Notification: mcp.Notification{Method: method, Params: mcp.NotificationParams{AdditionalFields: params}},
	}
	if session.Stream != nil {
		session.Stream.notify(x.ctx, notification)
		return
	}
	_ = c.streamableTransport(x).SendNotification(x.ctx, notification)
}

// sendCancellation tells the server to stop work on a request.
func (c *Client) sendCancellation(x *exchange) {
	session := x.session
	switch {
	case session.Version == "":
		return // a handshake cannot be cancelled
	case session.Stream == nil && mcp.IsModernProtocol(session.Version):
		return // a stateless HTTP server learns it from the closed response
	case session.Stream != nil && session.Stream.Ended():
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.ctx), CancelTimeout)
	defer cancel()
	c.Notify(ctx, session, "notifications/cancelled", map[string]any{"requestId": x.id})
}
