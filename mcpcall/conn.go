// Package mcpcall calls MCP tools and pays for them, in whichever dialect of
// x402 the server speaks.
//
// Connect reaches a server over streamable HTTP, SSE or stdio, and Conn.Buy
// calls one of its tools. With an MCP client of your own, pass its tool-call
// function to Buy, or get just the _meta for a retry from PaymentMeta.
//
// Messages stay raw JSON throughout, so numbers keep every digit and unknown
// fields survive.
//
// A request that carries a payment has no time-out of its own. Only a deadline
// of the context, or the purchase's Timeout, ends the wait for its result.
package mcpcall

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"x402.example/x402/internal/httponce"
	"x402.example/x402/internal/throttle"
	"x402.example/x402/mcpcall/internal/wire"
)

// Conn is a connection to one server, safe for concurrent use.
type Conn struct {
	server  Server
	http    *httponce.Client
	wire    *wire.Client
	cookies *wire.Jar
	cache   *cache

	// ctx ends at Close, and with it every request and stream.
	ctx    context.Context
	cancel context.CancelFunc

	session atomic.Pointer[session]
	// sessionLock is held to replace the session. It is a channel so that a caller can stop waiting for it.
	sessionLock chan struct{}

	// preferLegacy chooses a protocol version with sessions, where the server also has a stateless one.
	preferLegacy bool
	// legacyConn is a second connection with preferLegacy set, made when a task needs it.
	legacyConn atomic.Pointer[Conn]

	// gate paces the requests that are no part of a purchase.
	gate *throttle.Gate

	// tokens stays empty without Server.MaskToken.
	tokens *sentTokens

	listing singleflight.Group
	tools   sync.Map // name → Tool
}

// Connect does no I/O: the first request opens the connection.
func Connect(server Server) *Conn {
	server.Secrets = server.AllSecrets()
	client := server.Client
	if client == nil {
		client = httponce.New()
	}
	cookies := wire.NewJar(server.URL)
	config := wire.Config{
		Do: client.Do, Header: server.Header, Token: server.Token, Refused: server.Refused, Cookies: cookies,
		Shared: server.Shared, HasToken: server.sendsToken,
	}
	tokens := &sentTokens{}
	if server.MaskToken && server.Token != nil {
		config.Token = tokens.watch(server.Token)
	}
	c := &Conn{
		tokens:      tokens,
		server:      server,
		http:        client,
		wire:        wire.NewClient(config),
		cookies:     cookies,
		cache:       newCache(server),
		gate:        throttle.NewGate(0),
		sessionLock: make(chan struct{}, 1),
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Close ends every request and stops a child process. An HTTP session is left for the next process.
func (c *Conn) Close() {
	c.cancel()
	c.sessionLock <- struct{}{}
	defer c.unlockSession()
	last := c.session.Swap(nil)
	last.close()
	if legacy := c.legacyConn.Load(); legacy != nil {
		legacy.Close()
	}
	c.http.Close()
}
