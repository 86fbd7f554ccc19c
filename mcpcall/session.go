package mcpcall

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/rawjson"
	"x402.example/x402/mcpcall/internal/wire"
)

const clientInfo = `{"name":"x402","version":"1"}`

// profile is how a server must be spoken to, as a handshake finds out.
type profile struct {
	Version string `json:"version"`
	SSE     bool   `json:"sse,omitempty"`
	// ToggleSlash says that the server wants its URL with the final slash added, or taken off.
	ToggleSlash bool `json:"slash,omitempty"`
	// Offer is the form of initialize that the server has taken.
	Offer offer `json:"offer,omitzero"`
}

// stateless reports whether the protocol version is one with no sessions, from 2026-07-28 on. The others are legacy.
func (p profile) stateless() bool { return mcp.IsModernProtocol(p.Version) }

func (p profile) url(base *url.URL) string {
	if !p.ToggleSlash {
		return base.String()
	}
	u := *base
	path, hadSlash := strings.CutSuffix(u.EscapedPath(), "/")
	if hadSlash {
		u.Path, u.RawPath = strings.TrimSuffix(u.Path, "/"), path
	} else {
		u.Path, u.RawPath = u.Path+"/", path+"/"
	}
	return u.String()
}

func (p profile) capabilities() json.RawMessage {
	level := p.Offer.Capabilities
	if p.SSE { // that transport passes on no request from the server
		return level.withoutQuestions()
	}
	return level.all()
}

// setProtocolMeta puts in a request's _meta what a stateless server needs, and takes out any that the caller put there.
func (p profile) setProtocolMeta(meta rawjson.Object) {
	delete(meta, mcp.MetaKeyProtocolVersion)
	delete(meta, mcp.MetaKeyClientCapabilities)
	delete(meta, mcp.MetaKeyClientInfo)
	if p.stateless() {
		meta[mcp.MetaKeyProtocolVersion] = rawjson.Encode(p.Version)
		meta[mcp.MetaKeyClientCapabilities] = p.capabilities()
		meta[mcp.MetaKeyClientInfo] = json.RawMessage(clientInfo)
	}
}

// session is one conversation with a server.
type session struct {
	profile
	id string
	// serverInfo is the result of the handshake. It is nil if the cache made one needless.
	serverInfo json.RawMessage
	// stream is nil for streamable HTTP, where each request has a response of its own.
	stream *wire.Stream
	// confirmed is false for a cached session until the server has answered in it.
	confirmed atomic.Bool
	// notifying is nil unless the handshake's last notification was left on its way. It is closed when that has arrived.
	notifying chan struct{}
	listener  listener
	// shared is used only with Server.Shared, over streamable HTTP.
	shared wire.SharedCalls
}

// usable is false for a nil session.
func (s *session) usable() bool { return s != nil && (s.stream == nil || !s.stream.Ended()) }

// close does nothing to a nil session.
func (s *session) close() {
	if s != nil && s.stream != nil {
		s.stream.Close()
	}
}

func (c *Conn) wireSession(s *session) wire.Session {
	target := wire.Session{Stream: s.stream, Version: s.Version, ID: s.id, Shared: &s.shared}
	if s.stream == nil {
		target.URL = s.url(c.server.URL)
	}
	return target
}

// currentSession opens a session if there is none. Callers that overlap share one handshake.
func (c *Conn) currentSession(ctx context.Context) (*session, error) {
	if s := c.session.Load(); s.usable() {
		return s, nil
	}
	select {
	case c.sessionLock <- struct{}{}:
		defer c.unlockSession()
	case <-ctx.Done():
		return nil, wire.ContextError(ctx)
	}
	if c.ctx.Err() != nil {
		return nil, wire.ContextError(c.ctx)
	}
	current := c.session.Load()
	if current.usable() {
		return current, nil
	}
	current.close()
	opened, err := c.openSession(ctx)
	if err != nil {
		return nil, err
	}
	c.session.Store(opened)
	return opened, nil
}

// dropSession forgets s, in the cache too, and closes it.
func (c *Conn) dropSession(s *session) {
	if c.session.Load() != s {
		return // without waiting on the handshake of its successor
	}
	c.sessionLock <- struct{}{}
	defer c.unlockSession()
	if c.session.Load() != s {
		return
	}
	c.session.Store(nil)
	c.cache.forgetSession()
	s.close()
}

func (c *Conn) unlockSession() { <-c.sessionLock }
