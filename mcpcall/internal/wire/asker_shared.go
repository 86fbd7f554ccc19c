package wire

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/internal/rawjson"
)

// abandonedFor is how long a server is thought to go on with a call that was given up, unless it replies.
// Most send no reply to a cancelled call, so nothing shows when it has ended.
const abandonedFor = time.Minute

// errAskerUnknown is no decline: after one of those a tool may end well, and its caller be charged.
var errAskerUnknown = errors.New("the question could not be asked, as it may belong to another call: try again")

// SharedCalls follows what a server is working on in a session that strangers share, to tell whose its questions are.
// A call that waits for an answer is taken not to ask, so that a caller who gives none does not keep the others from
// being asked. What the tools have been seen to do narrows that guess. The zero value is ready to use.
type SharedCalls struct {
	mu sync.Mutex
	// calls are the requests that have had no reply, by id.
	calls map[int64]*sharedCall
	// openings are the forms with which tools have begun.
	openings habits[formKey]
	// impatient are the tools that have had two questions open at once.
	impatient habits[toolKey]
}

// sharedCall is a request that the server may be working on.
type sharedCall struct {
	// x is nil once nobody waits for the reply.
	x    *exchange
	tool toolKey
	// task is the one that it is about, or empty.
	task string
	// open has the ids of its questions that wait for an answer.
	open map[string]bool
	// asked is set by its first question, and accepted says whether its caller has accepted the latest.
	asked, accepted bool
}

// waitsForAnswer also holds for a call whose caller has left at a question, which may be declined in their name.
func (c *sharedCall) waitsForAnswer() bool {
	if c.x == nil {
		return c.asked && !c.accepted
	}
	return len(c.open) > 0
}

// begin counts a request as a possible asker, if a server may ask on its account.
func (s *SharedCalls) begin(x *exchange) {
	if x.Method == string(mcp.MethodInitialize) || strings.HasSuffix(x.Method, "/list") {
		return
	}
	call := &sharedCall{x: x, tool: newToolKey(x.Request), open: map[string]bool{}}
	if strings.HasPrefix(x.Method, "tasks/") { // the params of other methods are a caller's to choose
		call.task = x.Params.Text("taskId")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls = map[int64]*sharedCall{}
	}
	s.calls[x.id] = call
}

// leave notes that nobody waits for a request's reply any more.
func (s *SharedCalls) leave(x *exchange) {
	if x.hasReply() || x.wasRefused() {
		s.end(x.id)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	id := x.id // the timer must not keep the request's params
	if call := s.calls[id]; call != nil {
		call.x = nil
		time.AfterFunc(abandonedFor, func() { s.end(id) })
	}
}

func (s *SharedCalls) end(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, id)
}

// observe is given the server's messages in their order. It chooses who gets a question, because by
// the time that ask is handed it, the call that asked may have ended and left only a stranger's.
func (s *SharedCalls) observe(message jsonrpc.Message) {
	switch message.Method {
	case "":
		s.end(parseID(message.ID))
	case string(mcp.MethodElicitationCreate):
		s.assign(questionID(message.ID), message.Params)
	case string(mcp.MethodNotificationCancelled):
		s.withdraw(questionID(rawjson.Members(message.Params)["requestId"]))
	}
}

// questionID spells the id of a server's request as it is once mcp-go has decoded it.
func questionID(raw json.RawMessage) string {
	var id mcp.RequestId
	_ = json.Unmarshal(raw, &id) // mcp-go hands over no request with a bad id
	return id.String()
}

func (s *SharedCalls) assign(question string, params json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := s.askerLocked(params)
	if call == nil {
		return
	}
	if len(call.open) > 0 {
		s.impatient.add(call.tool)
	}
	call.open[question] = true
	call.asked, call.accepted = true, false
}

// askerLocked gives the call that a question with these params belongs to. It is nil in doubt, or if that has gone.
func (s *SharedCalls) askerLocked(params json.RawMessage) *sharedCall {
	if task := relatedTask(params); task != "" {
		return s.findLocked(func(call *sharedCall) bool { return call.task == task })
	}
	alone := len(s.calls) == 1
	var candidates []*sharedCall
	for _, call := range s.calls {
		if alone || !call.waitsForAnswer() || s.impatient[call.tool] {
			candidates = append(candidates, call)
		}
	}
	if len(candidates) != 1 || candidates[0].x == nil {
		return nil
	}
	call := candidates[0]
	form := newFormKey(call.tool, params)
	switch {
	case call.asked: // it asks on
	case alone:
		s.openings.add(form)
	case !s.openings[form]:
		return nil // it might be the second question of a call that seems to wait
	}
	return call
}

// relatedTask gives the task that a question names, or "". A task runs on between the requests about it.
func relatedTask(params json.RawMessage) string {
	meta := rawjson.Members(rawjson.Members(params)["_meta"])
	return rawjson.Members(meta[mcp.RelatedTaskMetaKey]).Text("taskId")
}

// findLocked gives a call that matches and whose reply is still awaited, or nil.
func (s *SharedCalls) findLocked(matches func(*sharedCall) bool) *sharedCall {
	for _, call := range s.calls {
		if call.x != nil && matches(call) {
			return call
		}
	}
	return nil
}

// withdraw notes that the server has cancelled a question, so the call that asked it runs again.
func (s *SharedCalls) withdraw(question string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range s.calls {
		delete(call.open, question)
	}
}

// ask puts a question to the call that observe chose for it.
func (s *SharedCalls) ask(question transport.JSONRPCRequest) (json.RawMessage, error) {
	id := question.ID.String()
	s.mu.Lock()
	call := s.findLocked(func(call *sharedCall) bool { return call.open[id] })
	if call == nil {
		s.mu.Unlock()
		return nil, errAskerUnknown
	}
	x := call.x
	s.mu.Unlock()

	answer, err := elicit(x, question)

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(call.open, id)
	call.accepted = gjson.GetBytes(answer, "action").Str == string(mcp.ElicitationResponseActionAccept)
	return answer, err
}
