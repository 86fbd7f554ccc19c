package serve

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/mcpcall"
)

// pipeVariable has the test binary act as a stdio server, by joining its input and output to this address.
const pipeVariable = "SERVE_TEST_PIPE"

func TestMain(m *testing.M) {
	address := os.Getenv(pipeVariable)
	if address == "" {
		os.Exit(m.Run())
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		os.Exit(1)
	}
	go func() { _, _ = io.Copy(os.Stdout, conn) }()
	_, _ = io.Copy(conn, os.Stdin)
}

// scriptedUpstream is a server of version 2025-11-25, for which the test says all but the handshake and the tools.
type scriptedUpstream struct {
	server mcpcall.Server
	// received has the calls, answers and cancellations that it gets.
	received chan receivedMessage
}

type receivedMessage struct {
	gjson.Result
	// reply answers the message. send writes to the stream that its session's calls share.
	reply, send func(members string)
}

// receive reports whether the test has yet to reply to the message.
func (u *scriptedUpstream) receive(m receivedMessage) (pending bool) {
	switch m.Get("method").Str {
	case "server/discover":
		m.reply(`"error":{"code":-32601,"message":"no such method"}`)
	case "initialize":
		m.reply(`"result":{"protocolVersion":"2025-11-25","serverInfo":{"name":"old"},"capabilities":{"tools":{}}}`)
	case "tools/list":
		m.reply(`"result":{"tools":` + searchAndFree + `}`)
	case "notifications/initialized":
	default:
		u.received <- m
		return m.Get("id").Exists() && m.Get("method").Exists()
	}
	return false
}

func newScriptedUpstream() *scriptedUpstream {
	return &scriptedUpstream{server: mcpcall.Server{Shared: true}, received: make(chan receivedMessage, 100)}
}

func stdioUpstream(t *testing.T) *scriptedUpstream {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	u := newScriptedUpstream()
	u.server.Command = []string{os.Args[0]}
	u.server.Env = map[string]string{pipeVariable: listener.Addr().String()}
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		send := func(members string) { _, _ = fmt.Fprintf(conn, "{\"jsonrpc\":\"2.0\",%s}\n", members) }
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			m := gjson.Parse(lines.Text())
			reply := func(members string) { send(`"id":` + m.Get("id").Raw + "," + members) }
			u.receive(receivedMessage{m, reply, send})
		}
	}()
	return u
}

// standaloneUpstream asks its questions over HTTP, on the stream that a GET opens.
func standaloneUpstream(t *testing.T) *scriptedUpstream {
	u := newScriptedUpstream()
	var streams sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session := r.Header.Get(mcp.HeaderSessionID)
		if session == "" {
			session = rand.Text()
		}
		w.Header().Set(mcp.HeaderSessionID, session)
		stored, _ := streams.LoadOrStore(session, make(chan string, 100))
		stream := stored.(chan string)
		if r.Method == http.MethodGet {
			writeEvents(w, r, stream)
			return
		}
		body, _ := io.ReadAll(r.Body)
		m, replies := gjson.ParseBytes(body), make(chan string, 1)
		reply := func(members string) { replies <- members }
		pending := u.receive(receivedMessage{m, reply, func(members string) { stream <- members }})
		if !pending && len(replies) == 0 {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		select {
		case members := <-replies:
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, m.Get("id").Raw, members)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	u.server.URL, _ = url.Parse(server.URL)
	return u
}

func writeEvents(w http.ResponseWriter, r *http.Request, stream <-chan string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		_ = http.NewResponseController(w).Flush()
		select {
		case members := <-stream:
			_, _ = fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",%s}\n\n", members)
		case <-r.Context().Done():
			return
		}
	}
}

// await fails the test, where it would otherwise hang.
func await[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(2 * time.Minute):
		t.Fatal("nothing came")
	}
	return value
}
