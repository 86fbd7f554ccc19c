package mcpcall

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/fault"
	"x402.example/x402/internal/rawjson"
)

const (
	// discoverPatience is how long a finished initialize waits for server/discover, which some servers never answer.
	discoverPatience = time.Second
	// ssePatience bounds a remembered SSE handshake. A server that has since moved on opens the stream, and says nothing.
	ssePatience = 3 * time.Second
	// assumedVersion is for a server that names none, as MCP itself assumes of a client.
	assumedVersion = "2025-03-26"
)

// manners are what a handshake finds out about a server.
type manners struct {
	Version string `json:"version"`
	SSE     bool   `json:"sse,omitempty"`
	// Slash says that the server wants its URL with the final slash added, or taken off.
	Slash bool `json:"slash,omitempty"`
}

func (m manners) modern() bool { return mcp.IsModernProtocol(m.Version) }

func (m manners) url(base *url.URL) string {
	u := *base
	if path, had := strings.CutSuffix(u.EscapedPath(), "/"); m.Slash && had {
		u.Path, u.RawPath = strings.TrimSuffix(u.Path, "/"), path
	} else if m.Slash {
		u.Path, u.RawPath = u.Path+"/", path+"/"
	}
	return u.String()
}

// session is one conversation with a server.
type session struct {
	manners
	id    string
	hello json.RawMessage
	// stream is nil for streamable HTTP, where each request has a response of its own.
	stream *stream
	// proven is false for a remembered session until the server has answered in it.
	proven atomic.Bool
}

func (s *session) alive() bool { return s != nil && (s.stream == nil || s.stream.life.Err() == nil) }

func (s *session) close() {
	if s != nil && s.stream != nil {
		s.stream.close()
	}
}

// open gives the current session, else a remembered one, else a new one.
func (c *Conn) open(ctx context.Context) (*session, error) {
	if s := c.session.Load(); s.alive() {
		return s, nil
	}
	select {
	case c.opening <- struct{}{}:
		defer func() { <-c.opening }()
	case <-ctx.Done():
		return nil, gaveUp(ctx)
	}
	s := c.session.Load()
	switch {
	case c.life.Err() != nil:
		return nil, gaveUp(c.life)
	case s.alive():
		return s, nil
	}
	s.close()
	s, err := c.resume(ctx)
	if err != nil {
		return nil, err
	}
	c.session.Store(s)
	return s, nil
}

func (c *Conn) drop(s *session) {
	if c.session.Load() != s {
		return // and do not wait on the handshake of its successor
	}
	c.opening <- struct{}{}
	defer func() { <-c.opening }()
	if c.session.CompareAndSwap(s, nil) {
		c.hints.forgetSession()
		s.close()
	}
}

// resume skips as much of the handshake as the hints allow.
func (c *Conn) resume(ctx context.Context) (s *session, err error) {
	known, id, inSession := c.hints.session()
	overHTTP := c.server.URL != nil
	switch {
	case !overHTTP:
		s, err = c.handshakeStream(ctx, known)
	case c.server.SSE:
		s, err = c.handshakeStream(ctx, manners{SSE: true})
	case known.modern() || inSession && !known.SSE:
		return &session{manners: known, id: id}, nil
	case known.SSE:
		trial, stop := context.WithTimeout(ctx, ssePatience)
		defer stop()
		if s, err = c.handshakeStream(trial, known); err != nil && ctx.Err() == nil {
			s, err = c.handshakeHTTP(ctx, false)
		}
	default:
		s, err = c.handshakeHTTP(ctx, known.Slash)
	}
	if err == nil {
		c.hints.keepSession(s.manners, s.id)
	}
	return s, err
}

// handshakeHTTP tries both eras at once, so that first contact costs no more than
// the right guess would. It prefers the stateless one, which has no session to lose.
func (c *Conn) handshakeHTTP(ctx context.Context, slash bool) (*session, error) {
	modern, legacy := &session{manners: manners{Slash: slash}}, &session{manners: manners{Slash: slash}}
	probe, stop := context.WithCancel(ctx)
	defer stop()
	discovered := make(chan bool, 1)
	go func() { discovered <- c.discover(probe, modern) }()

	resp, err := c.initialize(ctx, legacy)
	if err == nil || resp == nil {
		defer time.AfterFunc(discoverPatience, stop).Stop()
	}
	switch {
	case <-discovered && (err != nil || !c.preferHandshake):
		return modern, nil
	case err == nil:
		return legacy, c.initialized(ctx, legacy)
	case resp == nil:
		return nil, err
	case !slash && c.wantsOtherSlash(resp):
		return c.handshakeHTTP(ctx, true)
	case slices.Contains(doorStatuses, resp.Status):
		if s, sseErr := c.handshakeStream(ctx, manners{SSE: true, Slash: slash}); sseErr == nil || errors.Is(sseErr, fault.Unauthorized) {
			return s, sseErr
		}
	}
	return nil, err
}

// wantsOtherSlash recognises the one redirect that leaves us at the same endpoint.
func (c *Conn) wantsOtherSlash(resp *Response) bool {
	from := c.server.URL
	to, err := from.Parse(resp.Header.Get("Location"))
	return err == nil && to.Host == from.Host && (to.Path == from.Path+"/" || to.Path+"/" == from.Path)
}

// handshakeStream starts with initialize, because an older child may never answer a method that it does not know.
func (c *Conn) handshakeStream(ctx context.Context, known manners) (s *session, err error) {
	s = &session{manners: known}
	if s.stream, err = c.openStream(ctx, known); err != nil || known.modern() {
		return s, err
	}
	resp, err := c.initialize(ctx, s)
	if err == nil {
		err = c.initialized(ctx, s)
	} else if resp != nil && resp.Error != nil && c.discover(ctx, s) {
		err = nil
	}
	if err != nil {
		s.close()
	}
	return s, err
}

func (c *Conn) discover(ctx context.Context, s *session) bool {
	s.Version = mcp.LATEST_PROTOCOL_VERSION
	resp, err := c.exchange(ctx, s, Request{Method: string(mcp.MethodServerDiscover)})
	if err != nil {
		return false
	}
	s.hello = resp.Result
	s.proven.Store(true)
	return slices.ContainsFunc(gjson.GetBytes(resp.Result, "supportedVersions").Array(), func(v gjson.Result) bool { return v.Str == s.Version })
}

func (c *Conn) initialize(ctx context.Context, s *session) (*Response, error) {
	s.Version = ""
	resp, err := c.exchange(ctx, s, Request{Method: string(mcp.MethodInitialize), Params: rawjson.Encode(rawjson.Object{
		"protocolVersion": rawjson.Encode(mcp.LATEST_LEGACY_PROTOCOL_VERSION),
		"capabilities":    s.capabilities(),
		"clientInfo":      json.RawMessage(clientInfo),
	})})
	if err == nil {
		err = resp.refusal("connect")
	}
	if err != nil {
		return resp, err
	}
	s.Version, s.id, s.hello = gjson.GetBytes(resp.Result, "protocolVersion").Str, resp.Header.Get(mcp.HeaderSessionID), resp.Result
	if _, err := time.Parse(time.DateOnly, s.Version); err != nil {
		if hello := rawjson.Members(s.hello); hello["capabilities"] == nil && hello["serverInfo"] == nil {
			return resp, fault.BadReply.New("the server answered the handshake with no protocol version that we know: %.40q", s.Version)
		}
		s.Version = assumedVersion
	}
	s.proven.Store(true)
	return resp, nil
}

func (c *Conn) initialized(ctx context.Context, s *session) error {
	// A server that objects to the notification will object to the next request too, and say more.
	c.notify(ctx, s, "notifications/initialized", nil)
	if ctx.Err() != nil {
		return gaveUp(ctx)
	}
	return nil
}

const clientInfo = `{"name":"x402","version":"1"}`

func (s *session) capabilities() json.RawMessage {
	if s.SSE {
		return json.RawMessage(`{}`) // that transport passes on no request from the server
	}
	return json.RawMessage(`{"elicitation":{"form":{},"url":{}}}`)
}
