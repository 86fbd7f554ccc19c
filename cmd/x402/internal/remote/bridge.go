package remote

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/fault"
	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/protocol"
)

// bridge passes the messages of a client on stdio to the wallet, and the wallet's back.
type bridge struct {
	client *Client

	mu sync.Mutex
	// header goes with every message. The handshake adds to it, if there is one.
	header http.Header
	// requests has a context.CancelFunc for each of the client's that is under way, by its id.
	requests sync.Map

	// underWay is locked for reading by each request, and for good when the bridge ends.
	underWay sync.RWMutex

	in      *jsonrpc.Input
	writing sync.Mutex
	out     io.Writer
	// hangUp ends every request, once the client's output has failed.
	hangUp context.CancelFunc
}

// Bridge serves MCP on a pair of streams, until the input has ended and its requests have been answered.
// It first checks that the wallet is there and takes the token.
func (c *Client) Bridge(ctx context.Context, request ProxyRequest, in io.Reader, out io.Writer) error {
	request.Agent = c.settings.Agent
	b := &bridge{client: c, in: jsonrpc.NewInput(in, protocol.MaxMessageBytes, out), out: out, header: http.Header{}}
	b.header.Set(HeaderProxy, base64.StdEncoding.EncodeToString(rawjson.Encode(request)))
	if err := b.ping(ctx); err != nil {
		return err
	}
	// A request that is cut off leaves any result that it has paid for with the wallet, for the same request to find.
	ctx, b.hangUp = context.WithCancel(ctx)
	defer b.hangUp()
	ended := make(chan error, 1)
	go func() { ended <- b.forwardAll(ctx) }() // reading heeds no context
	var err error
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	if b.in.HungUp() {
		c.awaited.stopAll()
	}
	b.awaitRequests(ctx)
	return err
}

// awaitRequests lets no other start. Once ctx has ended, those under way have a moment to tell the wallet.
func (b *bridge) awaitRequests(ctx context.Context) {
	idle := make(chan struct{})
	go func() {
		b.underWay.Lock()
		close(idle)
	}()
	select {
	case <-idle:
	case <-ctx.Done():
	}
	select {
	case <-idle:
	case <-time.After(closeGrace):
	}
}

func (b *bridge) ping(ctx context.Context) error {
	ping := jsonrpc.Request(json.RawMessage("1"), string(mcp.MethodPing), nil)
	resp, err := b.post(ctx, b.header, ping)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return b.client.refusal(resp)
	}
	_, _ = io.CopyN(io.Discard, resp.Body, 1<<10) // at its end, the connection can be used again
	return resp.Body.Close()
}

func (b *bridge) post(ctx context.Context, header http.Header, message []byte) (resp *http.Response, err error) {
	err = whileBusy(ctx, func() error {
		answer, err := b.client.post(ctx, header, message)
		if err == nil && answer.StatusCode == http.StatusTooManyRequests {
			return b.client.refusal(answer)
		}
		resp = answer
		return err
	})
	return resp, err
}

func (b *bridge) forwardAll(ctx context.Context) error {
	for {
		line, err := b.in.Next()
		if errors.Is(err, jsonrpc.ErrLineTooLong) {
			tooLarge := jsonrpc.Error{Code: mcp.INVALID_REQUEST, Message: "the message is too large"}
			_ = b.write(jsonrpc.ErrorReply(nil, tooLarge)) // there is nobody else to tell
			continue
		}
		if len(line) > 0 {
			b.accept(ctx, line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// accept forwards requests side by side. All else keeps its order, as does the handshake, whose session they need.
func (b *bridge) accept(ctx context.Context, line []byte) {
	message := jsonrpc.Parse(line)
	if !isRequest(message) || message.Method == string(mcp.MethodInitialize) {
		b.forward(ctx, message, line)
		b.endIfCancelled(message)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	id := string(message.ID)
	b.requests.Store(id, &cancel)
	b.underWay.RLock()
	go func() {
		defer b.underWay.RUnlock()
		defer cancel()
		defer b.requests.CompareAndDelete(id, &cancel)
		b.forward(ctx, message, line)
	}()
}

func isRequest(message jsonrpc.Message) bool { return message.Method != "" && message.ID != nil }

// endIfCancelled hangs up on a request that a message cancels, in case the message has overtaken it.
func (b *bridge) endIfCancelled(message jsonrpc.Message) {
	if message.Method != string(mcp.MethodNotificationCancelled) {
		return
	}
	cancel, found := b.requests.Load(string(rawjson.Members(message.Params)["requestId"]))
	if found {
		(*cancel.(*context.CancelFunc))()
	}
}

// forward answers a request itself if the wallet does not.
func (b *bridge) forward(ctx context.Context, message jsonrpc.Message, line []byte) {
	header := b.headerFor(message)
	mayPay := message.Method == string(mcp.MethodToolsCall)
	if mayPay {
		key := rand.Text()
		header.Set(headerKey, key)
		stopAwaiting := b.client.startAwaiting(key)
		defer stopAwaiting()
	}
	err := b.exchange(ctx, header, message, line)
	if mayPay {
		b.acknowledge(ctx, header.Get(headerKey), err)
	}
	needsNoError := err == nil || errors.Is(err, errNoReply) || errors.Is(err, errHungUp)
	if needsNoError || ctx.Err() != nil || message.IsNotification() || message.IsReply() {
		return
	}
	if mayPay && errors.Is(err, errLost) {
		err = fault.OutcomeUnknown.New("%s. A payment may have been made: "+
			"repeat the call with the same arguments, which pays nothing twice", err)
	}
	_ = b.write(errorReply(message.ID, err)) // there is nobody else to tell
}

// acknowledge tells the wallet whether a tool's result has been passed on. Unless it hears so, it keeps the result.
func (b *bridge) acknowledge(ctx context.Context, key string, failure error) {
	method := methodAck
	if failure != nil {
		method = methodNack
	}
	_ = b.client.notify(context.WithoutCancel(ctx), method, key, nil)
}

func (b *bridge) exchange(ctx context.Context, header http.Header, message jsonrpc.Message, line []byte) error {
	resp, err := b.post(ctx, header, line)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusAccepted:
		return nil
	case isEventStream(resp):
		return b.passEvents(newEventReader(resp.Body))
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxEventBytes))
	if err != nil {
		return lost("the wallet's answer broke off: %s", err)
	}
	reply := jsonrpc.Parse(body)
	if !reply.HasValidVersion() {
		resp.Body = io.NopCloser(bytes.NewReader(body))
		return b.client.refusal(resp)
	}
	if message.Method == string(mcp.MethodInitialize) {
		b.keepSession(resp.Header.Get(mcp.HeaderSessionID), gjson.GetBytes(reply.Result, "protocolVersion").Str)
	}
	return b.writeReply(jsonrpc.Trim(body))
}

// errNoReply is the end of a request that was cancelled, or whose stream a gateway has cut short.
var errNoReply = errors.New("the stream ended with no reply")

// passEvents passes on a stream up to its reply.
func (b *bridge) passEvents(events *eventReader) error {
	atEnd := errNoReply
	for {
		data, err := events.nextData()
		if errors.Is(err, io.EOF) {
			return atEnd
		}
		if err != nil {
			return err
		}
		if jsonrpc.Parse(data).IsReply() {
			atEnd = b.writeReply(jsonrpc.Trim(data))
			continue
		}
		if err := b.write(jsonrpc.Trim(data)); err != nil {
			return err
		}
	}
}

func (b *bridge) keepSession(session, version string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.header.Set(mcp.HeaderSessionID, session)
	b.header.Set(mcp.HeaderProtocolVersion, version)
}

// headerFor adds what a stateless request repeats in its headers.
func (b *bridge) headerFor(message jsonrpc.Message) http.Header {
	b.mu.Lock()
	header := b.header.Clone()
	b.mu.Unlock()
	params := rawjson.Members(message.Params)
	version := rawjson.Members(params["_meta"]).Text(mcp.MetaKeyProtocolVersion)
	if version == "" {
		return header
	}
	header.Set(mcp.HeaderProtocolVersion, version)
	named := rawjson.Object{"name": params["name"], "uri": params["uri"]}
	for name, value := range mcp.StandardHeaders(version, mcp.MCPMethod(message.Method), named.JSON()) {
		header.Set(name, value)
	}
	return header
}

// errHungUp says that a reply was written, but to a client that had shut down.
var errHungUp = errors.New("the client has hung up")

func (b *bridge) writeReply(reply []byte) error {
	hungUp := b.in.HungUp()
	err := b.write(reply)
	if err == nil && hungUp {
		return errHungUp
	}
	return err
}

func (b *bridge) write(message []byte) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	_, err := b.out.Write(append(message, '\n'))
	if err != nil {
		b.hangUp()
	}
	return err
}
