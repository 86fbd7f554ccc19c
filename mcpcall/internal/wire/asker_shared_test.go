package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/internal/rawjson"
)

// strangers are the calls to a shared server.
type strangers struct {
	*testing.T
	client *Client
	shared SharedCalls
	// questions counts what the server has asked, and asked is the caller who got the last, if any did.
	questions int64
	asked     *stranger
}

// stranger is a caller who answers a question only when told to.
type stranger struct {
	*exchange
	answers chan string
}

func (s *strangers) call(tool string) *stranger { return s.request("tools/call", tool) }

func (s *strangers) request(method, name string) *stranger {
	c := &stranger{answers: make(chan string)}
	await := func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		s.asked = c
		select {
		case answer := <-c.answers:
			return json.RawMessage(answer), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	request := Request{Method: method, Params: rawjson.Object{"name": rawjson.Encode(name)}, Elicit: await}
	c.exchange = s.client.newExchange(s.Context(), Session{}, request)
	s.shared.begin(c.exchange)
	return c
}

func (c *stranger) answer(result string) {
	c.answers <- result
	synctest.Wait()
}

func (s *strangers) hangUp(c *stranger) { s.shared.leave(c.exchange) }

func (s *strangers) reply(c *stranger) { s.shared.observe(jsonrpc.Parse(emptyReply("", c.id))) }

func (s *strangers) withdrawLastQuestion() {
	params := fmt.Appendf(nil, `{"requestId":%d}`, s.questions)
	s.shared.observe(jsonrpc.Message{Method: "notifications/cancelled", Params: params})
}

// ask has the server ask for a field, and checks who is asked.
func (s *strangers) ask(field string, want *stranger) {
	s.Helper()
	s.questions++
	s.asked = nil
	params := json.RawMessage(`{"requestedSchema":{"properties":{"` + field + `":{}}}}`)
	s.shared.observe(jsonrpc.Message{ID: rawjson.Encode(s.questions), Method: "elicitation/create", Params: params})
	question := transport.JSONRPCRequest{ID: mcp.NewRequestId(s.questions), Params: params}
	go func() { _, _ = s.shared.ask(question) }()
	synctest.Wait()
	if s.asked != want {
		s.Fatalf("question %d, for %s, went to the wrong call", s.questions, field)
	}
}

const accepted = `{"action":"accept"}`

// afterAQuestion runs each test with a call to the tool "book", which has asked for a name and has had no answer.
func afterAQuestion(t *testing.T, tests map[string]func(s *strangers, first *stranger)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &strangers{T: t, client: NewClient(Config{Shared: true})}
				first := s.call("book")
				s.ask("name", first)
				test(s, first)
			})
		})
	}
}

func TestASecondQuestionReachesNoStranger(t *testing.T) {
	afterAQuestion(t, map[string]func(*strangers, *stranger){
		"who calls a tool that has never asked": func(s *strangers, _ *stranger) {
			s.call("search")
			s.ask("name", nil)
		},
		"who calls the same tool, and is still asked its first": func(s *strangers, _ *stranger) {
			second := s.call("book")
			s.ask("card", nil)
			s.ask("name", second)
		},
		"who waits for an answer too": func(s *strangers, first *stranger) {
			s.ask("name", s.call("book"))
			s.ask("name", nil)
			s.hangUp(first)
			s.ask("name", nil)
		},
		"after its own caller has gone": func(s *strangers, first *stranger) {
			s.hangUp(first)
			second := s.call("search")
			s.ask("card", nil)
			time.Sleep(abandonedFor + time.Second)
			s.ask("query", second)
		},
		"after its own caller has answered and gone": func(s *strangers, first *stranger) {
			first.answer(accepted)
			s.hangUp(first)
			s.call("book")
			s.ask("name", nil)
		},
		"after the first was withdrawn": func(s *strangers, _ *stranger) {
			s.withdrawLastQuestion()
			s.call("book")
			s.ask("name", nil)
		},
		"once the tool is known not to wait": func(s *strangers, first *stranger) {
			s.ask("name", first)
			s.reply(first)
			s.ask("name", s.call("book"))
			s.call("book")
			s.ask("name", nil)
		},
	})
}

func TestASilentCallerDoesNotKeepOthersFromBeingAsked(t *testing.T) {
	wantServed := func(s *strangers) {
		second := s.call("book")
		s.ask("name", second)
		second.answer(accepted)
		s.ask("card", second)
		second.answer(accepted)
		s.reply(second)
	}
	afterAQuestion(t, map[string]func(*strangers, *stranger){
		"and can still answer an hour later": func(s *strangers, first *stranger) {
			wantServed(s)
			time.Sleep(time.Hour)
			wantServed(s)
			first.answer(accepted)
			s.ask("card", first)
		},
		"after hanging up": func(s *strangers, first *stranger) {
			s.hangUp(first)
			wantServed(s)
		},
		"when hanging up declines the question": func(s *strangers, first *stranger) {
			first.answer(Declined)
			s.hangUp(first)
			wantServed(s)
		},
		"when hanging up has the server withdraw the question": func(s *strangers, first *stranger) {
			s.hangUp(first)
			s.withdrawLastQuestion()
			wantServed(s)
		},
	})
}

func TestACallWhoseCallerHasGoneCounts(t *testing.T) {
	afterAQuestion(t, map[string]func(*strangers, *stranger){
		"until its reply": func(s *strangers, _ *stranger) {
			gone, other := s.call("book"), s.call("book")
			s.hangUp(gone)
			s.ask("name", nil)
			s.reply(gone)
			s.ask("name", other)
		},
		"for a minute": func(s *strangers, _ *stranger) {
			gone, other := s.call("book"), s.call("book")
			s.hangUp(gone)
			time.Sleep(abandonedFor - time.Second)
			s.ask("name", nil)
			time.Sleep(2 * time.Second)
			s.ask("name", other)
		},
		"unless the server turned it away": func(s *strangers, _ *stranger) {
			gone, other := s.call("book"), s.call("book")
			gone.update(func(r *Response) { r.Status = http.StatusTooManyRequests })
			s.hangUp(gone)
			s.ask("name", other)
		},
	})
}

func TestAnotherMethodCannotGiveAToolAHabit(t *testing.T) {
	afterAQuestion(t, map[string]func(*strangers, *stranger){
		"by asking twice under its name": func(s *strangers, first *stranger) {
			s.reply(first)
			impostor := s.request("resources/read", "book")
			s.ask("name", impostor)
			s.ask("name", impostor)
			s.reply(impostor)
			s.ask("name", s.call("book"))
			s.ask("name", s.call("book"))
		},
	})
}

func TestACallWhoseCallerHasGoneKeepsNoLongName(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const calls, length = 16, 1 << 20
	s := &strangers{T: t, client: NewClient(Config{Shared: true})}
	before := heap()
	for range calls {
		s.hangUp(s.request("prompts/get", strings.Repeat("a", length)))
	}
	if kept := heap() - before; kept > calls*length/2 {
		t.Errorf("%d bytes are kept", kept)
	}
}
