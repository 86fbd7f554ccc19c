package wire

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/rawjson"
)

// contestedAfter is how long an open question may cause others to be refused.
const contestedAfter = time.Minute

// errAskerUnknown is no decline: after one of those a tool may end well, and its caller be charged.
var errAskerUnknown = errors.New("the question could not be asked, as it may belong to another call: try again")

// SharedCalls follows what a server is working on in a session that strangers share, so that a question
// goes to a call only if no other could have asked it. A call counts until the server has replied to it,
// whether it waits for an answer or its caller has gone. The zero value is ready to use.
type SharedCalls struct {
	mu sync.Mutex
	// running has the ids of the requests that have had no reply.
	running map[int64]struct{}
	// lostTrack is set once we cannot learn when some request ends, and hasAsked by the first question.
	lostTrack, hasAsked bool
}

// mayAsk reports whether a server may ask a question on account of a request with this method.
func mayAsk(method string) bool {
	return method != "" && method != string(mcp.MethodInitialize) && !strings.HasSuffix(method, "/list")
}

func (s *SharedCalls) begin(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		s.running = map[int64]struct{}{}
	}
	s.running[id] = struct{}{}
}

// end stops following a request. Without a reply, the server may still be working on it.
func (s *SharedCalls) end(id int64, replied bool) (wasRunning bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, wasRunning = s.running[id]
	delete(s.running, id)
	if wasRunning && !replied {
		s.lostTrack = true
	}
	return wasRunning
}

// NeedsNewSession reports whether the server asks questions, which can no longer be passed on in this session.
func (s *SharedCalls) NeedsNewSession() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lostTrack && s.hasAsked
}

// asker gives the call that a question with these params must belong to, or nil.
func (s *SharedCalls) asker(params json.RawMessage, inFlight *exchanges) *exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasAsked = true
	var awaited []*exchange
	for id := range s.running {
		if x := inFlight.get(id); x != nil {
			awaited = append(awaited, x)
		}
	}
	if task := relatedTask(params); task != "" {
		return askerForTask(task, awaited)
	}
	if !s.lostTrack && len(s.running) == 1 && len(awaited) == 1 {
		return awaited[0]
	}
	for _, x := range awaited {
		x.failContestedQuestion()
	}
	return nil
}

// relatedTask gives the task that a question names, or "". A task runs on between the requests about it.
func relatedTask(params json.RawMessage) string {
	meta := rawjson.Members(rawjson.Members(params)["_meta"])
	return rawjson.Members(meta[mcp.RelatedTaskMetaKey]).Text("taskId")
}

func askerForTask(task string, awaited []*exchange) *exchange {
	for _, x := range awaited {
		if x.task == task {
			return x
		}
	}
	return nil
}

// failContestedQuestion keeps a caller who has walked away from standing in the way of the others' next tries.
func (x *exchange) failContestedQuestion() {
	q := x.lastQuestion.Load()
	if q != nil && time.Since(q.asked) >= contestedAfter {
		q.fail()
	}
}
