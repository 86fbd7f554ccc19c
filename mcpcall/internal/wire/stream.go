package wire

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/fault"
	"x402.example/x402/mcpcall/internal/child"
	"x402.example/x402/protocol"
)

// noResponseTimeout takes the place of mcp-go's 60 seconds. Only a request's context may end the wait for its reply.
const noResponseTimeout = math.MaxInt64

// Stream is a transport that all of a session's requests share: stdio, HTTP+SSE or the caller's own.
type Stream struct {
	transport transport.Interface
	// process is nil unless the transport is stdio.
	process *child.Process
	// ctx ends, with the cause, when the server can no longer answer.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	inFlight exchanges
	// shared is used only with Config.Shared.
	shared SharedCalls
	// requestLimit is for the server's own requests, which name no call of ours.
	requestLimit rateLimiter
}

func newStream() *Stream {
	s := &Stream{}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

// OpenSSE opens an HTTP+SSE stream. If the server answers with something else, the stream is nil,
// and the response and the error are as Send gives them.
func (c *Client) OpenSSE(ctx context.Context, url string) (*Stream, *Response, error) {
	sse, err := transport.NewSSE(url,
		transport.WithHTTPClient(&http.Client{Transport: interceptor{c}}),
		transport.WithMaxMessageBytes(protocol.MaxMessageBytes),
		transport.WithResponseTimeout(noResponseTimeout),
		transport.WithSSELogger(discardLogger()))
	if err != nil {
		return nil, nil, err
	}
	s := newStream()
	s.transport = sse
	return c.startStream(ctx, s)
}

// OpenStdio starts a child process, which ends with the stream.
func (c *Client) OpenStdio(ctx context.Context, config child.Config) (*Stream, error) {
	process, err := child.Start(config)
	if err != nil {
		return nil, err
	}
	s := newStream()
	output := newReplyFilter(process, "", s.inFlight.find, s.onEnd)
	if c.config.Shared {
		output.observe = s.shared.observe
	}
	stdio := transport.NewIO(output, process.Stdin(), nil)
	transport.WithCommandLogger(discardLogger())(stdio)
	s.transport, s.process = stdio, process
	s, _, err = c.startStream(ctx, s)
	return s, err
}

// OpenTransport starts a transport of the caller's own. Its replies are as mcp-go has decoded them.
func (c *Client) OpenTransport(ctx context.Context, own transport.Interface) (*Stream, error) {
	s := newStream()
	s.transport = own
	s, _, err := c.startStream(ctx, s)
	return s, err
}

// startStream starts a stream that outlives ctx, which bounds only its opening.
func (c *Client) startStream(ctx context.Context, s *Stream) (*Stream, *Response, error) {
	ask := s.inFlight.ask
	if c.config.Shared {
		ask = s.shared.ask
	}
	s.transport.SetNotificationHandler(s.inFlight.handleNotification)
	if t, ok := s.transport.(transport.BidirectionalInterface); ok {
		t.SetRequestHandler(requestHandler(&s.requestLimit, ask))
	}
	stopWatching := context.AfterFunc(ctx, func() { s.cancel(ContextError(ctx)) })
	defer stopWatching()

	x := c.newExchange(s.ctx, Session{Stream: s}, Request{})
	if err := s.transport.Start(x.ctx); err != nil {
		resp, err := x.outcome(err)
		s.Close()
		return nil, resp, err
	}
	return s, nil, nil
}

// Ended reports whether the server can no longer answer.
func (s *Stream) Ended() bool { return s.ctx.Err() != nil }

// Close fails the requests in flight, and stops a child process.
func (s *Stream) Close() {
	s.cancel(fault.Unreachable.New("the connection was closed"))
	_ = s.transport.Close()
	if s.process != nil {
		s.process.Stop()
	}
}

// onEnd fails the requests in flight, because nothing more can be read or written.
func (s *Stream) onEnd(cause error) {
	switch {
	case errors.Is(cause, fault.TooLarge):
	case s.process != nil:
		cause = s.process.ExitError()
	case errors.Is(cause, io.EOF):
		cause = fault.Unreachable.New("the server closed its event stream")
	default:
		cause = fault.Unreachable.New("the server's event stream broke: %w", cause)
	}
	s.cancel(cause)
}

func (s *Stream) send(x *exchange) (*transport.JSONRPCResponse, error) {
	message := x.message()
	s.requestLimit.refill()
	s.inFlight.Store(x.id, x)
	defer s.inFlight.Delete(x.id)

	var resp *transport.JSONRPCResponse
	var sendErr error
	send := func() { resp, sendErr = s.transport.SendRequest(x.ctx, message) }
	if err := s.await(x.ctx, send); err != nil {
		return nil, err
	}
	if sendErr != nil && s.process != nil && x.ctx.Err() == nil {
		s.onEnd(sendErr) // a write fails when the child has gone
		return resp, context.Cause(s.ctx)
	}
	return resp, sendErr
}

func (s *Stream) notify(ctx context.Context, notification mcp.JSONRPCNotification) {
	_ = s.await(ctx, func() { _ = s.transport.SendNotification(ctx, notification) })
}

// await runs send, and stops waiting for it when ctx or the stream ends.
// A write to a child that has stopped reading heeds no context.
func (s *Stream) await(ctx context.Context, send func()) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		send()
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ContextError(ctx)
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}
