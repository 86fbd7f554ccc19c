package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

// errIntercepted stops mcp-go from reading a response that the interceptor has dealt with. It is no failure.
var errIntercepted = errors.New("the response was intercepted")

// streamableTransport makes a transport for one exchange, so that whatever else comes on
// its response is known to belong to it. Connections are pooled beneath, and as
// it is never closed, it never ends the session.
func (c *Client) streamableTransport(x *exchange) *transport.StreamableHTTP {
	t, _ := transport.NewStreamableHTTP(x.session.URL, // it fails only on a URL that does not parse
		transport.WithHTTPBasicClient(&http.Client{Transport: interceptor{c}}),
		transport.WithHTTPMaxMessageBytes(protocol.MaxMessageBytes),
		transport.WithHTTPLogger(discardLogger()))
	t.SetNotificationHandler(notificationHandler(x.match))
	ask := func(question transport.JSONRPCRequest) (json.RawMessage, error) { return elicit(x, question) }
	t.SetRequestHandler(requestHandler(&x.requestLimit, ask))
	t.SetProtocolVersion(x.session.Version)
	return t
}

// interceptor is the RoundTripper beneath mcp-go's HTTP transports. It hands them event streams and
// acknowledgements, and stores every other response in the exchange.
type interceptor struct{ *Client }

func (i interceptor) RoundTrip(req *http.Request) (*http.Response, error) {
	x := req.Context().Value(exchangeKey{}).(*exchange)
	alreadyStarted := x.started.Swap(true)
	switch {
	case !alreadyStarted:
		return i.start(x, req)
	case req.Method == http.MethodPost:
		i.answerServer(x, req)
		return nil, errIntercepted
	}
	return i.resume(x, req)
}

// start sends an exchange's own HTTP request: a call, a notification, or the GET that opens an HTTP+SSE stream.
func (i interceptor) start(x *exchange, req *http.Request) (*http.Response, error) {
	resp, err := i.send(x, req, x.Header)
	if err != nil {
		x.storeError(err)
		return nil, err
	}
	x.update(func(r *Response) { r.Status, r.Header = resp.StatusCode, resp.Header })

	stream := x.session.Stream
	switch {
	case !isSuccess(resp):
	case stream != nil && req.Method == http.MethodPost:
		return resp, nil // an acknowledgement: the reply comes on the stream
	case stream != nil && isLabelledEventStream(resp):
		resp.Body = newReplyFilter(resp.Body, dataField, stream.inFlight.find, stream.onEnd)
		return resp, nil
	case stream == nil:
		watchSize(x, resp)
		isEvents := isLabelledEventStream(resp)
		if x.Method != "" { // a notification's response may have no first byte to wait for
			isEvents = sniffEventStream(resp)
		}
		if isEvents {
			resp.Body = newResponseFilter(resp.Body, x)
			return resp, nil
		}
	}
	storeResponse(x, resp)
	return nil, errIntercepted
}

// answerServer posts our answer to one of the server's requests. It waits for as long as the exchange does:
// the server may need this answer to finish a call that was paid for, and may hold its response until then.
func (i interceptor) answerServer(x *exchange, req *http.Request) {
	open := x.openAnswers.Add(1)
	defer x.openAnswers.Add(-1)
	if open > maxOpenAnswers {
		return
	}
	select {
	case i.answerSlots <- struct{}{}:
		defer func() { <-i.answerSlots }()
	case <-x.ctx.Done():
		return
	}
	resp, err := i.send(x, req, nil)
	if err != nil {
		x.storeError(AfterSending(err))
		return
	}
	resp.Body.Close()
}

// resume asks for the rest of an event stream that broke off.
func (i interceptor) resume(x *exchange, req *http.Request) (*http.Response, error) {
	resp, err := i.reconnect(x, req)
	if err != nil {
		x.storeError(err)
		return nil, err
	}
	if !isSuccess(resp) || !isLabelledEventStream(resp) {
		resp.Body.Close()
		return nil, errIntercepted
	}
	resp.Body = newResponseFilter(resp.Body, x)
	return resp, nil
}

// reconnect tries once for an unpaid request. For a paid one it tries until the server gives a lasting answer.
func (i interceptor) reconnect(x *exchange, req *http.Request) (*http.Response, error) {
	for failures := 0; ; failures++ {
		if err := Sleep(x.ctx, Backoff(failures)); err != nil {
			return nil, err
		}
		resp, err := i.send(x, req, nil)
		transient := errors.Is(err, fault.Unreachable) || err == nil && IsTransientStatus(resp.StatusCode)
		if !transient || !x.Paid {
			return resp, AfterSending(err)
		}
		if err == nil {
			resp.Body.Close()
		}
	}
}

// send adds our headers to mcp-go's request. It also puts the exchange's context in place of mcp-go's, which ends
// as soon as there is a reply, and would take the connection with it.
func (i interceptor) send(x *exchange, req *http.Request, header http.Header) (*http.Response, error) {
	req = req.Clone(x.ctx)
	req.Header.Set("User-Agent", "x402")
	maps.Copy(req.Header, i.config.Header)
	maps.Copy(req.Header, header)
	if x.session.Version != "" {
		req.Header.Set(mcp.HeaderProtocolVersion, x.session.Version)
	}
	if x.session.ID != "" {
		req.Header.Set(mcp.HeaderSessionID, x.session.ID)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	if req.Header.Get("Authorization") != "" {
		return i.sendWithCookies(x, req)
	}
	return i.sendWithToken(x, req)
}
