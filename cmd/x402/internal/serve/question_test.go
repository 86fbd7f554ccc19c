package serve

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	rt "x402.example/x402/cmd/x402/internal/relay/relaytest"
	"x402.example/x402/mcpcall"
)

// strangers are the callers of one seller.
type strangers struct {
	*testing.T
	seller   *Server
	upstream *scriptedUpstream
}

// caller is a stateless client with one call, so a question is the reply to its request.
type caller struct {
	// call is what the upstream has received.
	call    receivedMessage
	replies chan gjson.Result
	hangUp  context.CancelFunc
}

func newStrangers(t *testing.T, upstream *scriptedUpstream) strangers {
	conn := mcpcall.Connect(upstream.server)
	t.Cleanup(conn.Close)
	return strangers{t, sell(t, conn, nil), upstream}
}

func (s strangers) post(c *caller, members string) {
	ctx, hangUp := context.WithCancel(s.Context())
	c.hangUp = hangUp
	body := message("tools/call", `{"name":"free",`+members+`}`)
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, Path, body)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(mcp.HeaderProtocolVersion, "2026-07-28")
	request.Header.Set("Mcp-Method", "tools/call")
	request.Header.Set("Mcp-Name", "free")
	go func() {
		response := httptest.NewRecorder()
		s.seller.ServeHTTP(response, request)
		c.replies <- gjson.Parse(response.Body.String())
	}()
}

// next gives the next message that the upstream gets, aside from the end of a question whose caller has gone.
func (s strangers) next() receivedMessage {
	s.Helper()
	for {
		m := await(s.T, s.upstream.received)
		if !m.Get("error").Exists() && m.Get("result.action").Str != "decline" {
			return m
		}
	}
}

func (s strangers) call() *caller {
	s.Helper()
	c := &caller{replies: make(chan gjson.Result, 1)}
	s.post(c, rt.Modern)
	c.call = s.next()
	return c
}

func question(text, meta string) string { return questionFor("name", text, meta) }

func questionFor(field, text, meta string) string {
	form := fmt.Sprintf(`"requestedSchema":{"type":"object","properties":{%q:{"type":"string"}}}`, field)
	params := fmt.Sprintf(`{"message":%q,%s,"_meta":{%s}}`, text, form, meta)
	return fmt.Sprintf(`"id":%q,"method":"elicitation/create","params":%s`, rand.Text(), params)
}

func ofTask(id string) string { return fmt.Sprintf(`%q:{"taskId":%q}`, mcp.RelatedTaskMetaKey, id) }

// ask has the caller's tool ask a question, and gives the reply that puts it to the caller.
func (s strangers) ask(c *caller, meta string) gjson.Result {
	s.Helper()
	c.call.send(question("Who are you?", meta))
	reply := await(s.T, c.replies)
	rt.Want(s, reply, "result.inputRequests.@values.0.params.message", "Who are you?")
	return reply
}

func (s strangers) answer(c *caller, asked gjson.Result) {
	s.Helper()
	s.post(c, rt.Resume(asked, `{"action":"accept","content":{"name":"Ada"}}`))
	rt.Want(s, s.next().Result, "result.content.name", "Ada")
}

// askedInSession gives a caller of version 2025-11-25, whose request stays open at the question that it has been asked.
func (s strangers) askedInSession() *caller {
	s.Helper()
	front := httptest.NewServer(s.seller)
	s.Cleanup(front.Close)
	ctx, hangUp := context.WithCancel(s.Context())
	body := message("tools/call", `{"name":"free"}`)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, front.URL+Path, body)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(mcp.HeaderProtocolVersion, "2025-11-25")
	request.Header.Set(mcp.HeaderSessionID, "SILENT-form")
	c := &caller{replies: make(chan gjson.Result, 1), hangUp: hangUp}
	go func() {
		response, err := front.Client().Do(request)
		if err != nil {
			return
		}
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if data, isData := strings.CutPrefix(lines.Text(), "data:"); isData {
				c.replies <- gjson.Parse(data)
			}
		}
	}()
	c.call = s.next()
	c.call.send(question("Who are you?", ""))
	rt.Want(s, await(s.T, c.replies), "params.message", "Who are you?")
	return c
}

// hangUp checks that the upstream is told to cancel the call.
func (s strangers) hangUp(c *caller) {
	s.Helper()
	c.hangUp()
	for {
		m := await(s.T, s.upstream.received)
		if m.Get("method").Str == "notifications/cancelled" {
			rt.Want(s, m.Result, "params.requestId", c.call.Get("id").Raw)
			return
		}
	}
}

const done = `"result":{"content":[]}`

func (s strangers) finish(c *caller) {
	s.Helper()
	c.call.reply(done)
	rt.Want(s, await(s.T, c.replies), "result.content", "[]")
}

// wantServed checks that a new call is asked, is heard, and is asked again.
func (s strangers) wantServed() {
	s.Helper()
	c := s.call()
	s.answer(c, s.ask(c, ""))
	s.answer(c, s.ask(c, ""))
	s.finish(c)
}

// wantRefused checks that the upstream gets an error for its question, which the other caller has not seen.
// A decline would have a tool end well, and be paid for.
func (s strangers) wantRefused(other *caller) {
	s.Helper()
	for {
		select {
		case reply := <-other.replies:
			s.Fatalf("another caller got %s", reply.Raw)
		case m := <-s.upstream.received:
			if !m.Get("method").Exists() {
				rt.Want(s, m.Result, "result", "", "error.code", "-32603")
				return
			}
		}
	}
}

var upstreams = map[string]func(*testing.T) *scriptedUpstream{"stdio": stdioUpstream, "HTTP": standaloneUpstream}

func TestAQuestionReachesNoStranger(t *testing.T) {
	for name, test := range map[string]func(s strangers, first *caller){
		"while two calls run": func(s strangers, first *caller) {
			second := s.call()
			first.call.send(question("private", ""))
			s.wantRefused(second)
			s.finish(second)
			s.finish(first)
		},
		"when it is a call's second": func(s strangers, first *caller) {
			asked := s.ask(first, "")
			second := s.call()
			first.call.send(questionFor("card", "private", ""))
			s.wantRefused(second)
			s.finish(second)
			s.answer(first, asked)
			s.finish(first)
		},
		"when it is a task's": func(s strangers, first *caller) {
			first.call.send(question("private", ofTask("8")))
			s.wantRefused(first)
			second := s.call()
			first.call.reply(`"result":{"task":{"taskId":"7","status":"input_required"}}`)
			first.call = s.next()
			s.answer(first, s.ask(first, ofTask("7")))
			s.finish(first)
			s.finish(second)
		},
	} {
		for transport, start := range upstreams {
			t.Run(name+" over "+transport, func(t *testing.T) {
				s := newStrangers(t, start(t))
				s.wantServed()
				test(s, s.call())
				s.wantServed()
			})
		}
	}
}

func TestAQuestionWhoseCallerHasHungUpReachesNoStranger(t *testing.T) {
	for transport, start := range upstreams {
		t.Run(transport, func(t *testing.T) {
			s := newStrangers(t, start(t))
			s.wantServed()
			first, second := s.call(), s.call()
			s.hangUp(first)
			first.call.send(question("private", ""))
			s.wantRefused(second)
			first.call.reply(done)
			s.finish(second)
			if transport == "stdio" { // over HTTP, the reply has no response left to come on
				s.wantServed()
			}
		})
	}
}

func TestAnUnansweredQuestionDoesNotAffectOthers(t *testing.T) {
	for transport, start := range upstreams {
		t.Run("while its caller stays, over "+transport, func(t *testing.T) {
			s := newStrangers(t, start(t))
			silent := s.call()
			asked := s.ask(silent, "")
			s.wantServed()
			s.wantServed()
			s.answer(silent, asked)
			s.finish(silent)
		})
		t.Run("after its caller has hung up, over "+transport, func(t *testing.T) {
			s := newStrangers(t, start(t))
			s.hangUp(s.askedInSession())
			s.wantServed()
			s.wantServed()
		})
	}
}

func TestAQuestionThatItsCallDoesNotWaitForReachesNoStranger(t *testing.T) {
	s := newStrangers(t, stdioUpstream(t))
	for range 100 {
		first, second := s.call(), s.call()
		reply := `{"jsonrpc":"2.0","id":` + first.call.Get("id").Raw + "," + done
		first.call.send(question("private", "") + "}\n" + reply) // in one write
		s.wantRefused(second)
		await(t, first.replies)
		s.finish(second)
	}
}
