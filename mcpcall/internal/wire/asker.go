package wire

import (
	"encoding/json"
	"strings"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/rawjson"
)

// askedQuestion is a question that a server has put on a call's account.
type askedQuestion struct {
	// id is that of the server's request.
	id string
	// ended is set when it is answered, or the server gives up on it.
	ended atomic.Bool
}

// ask puts a question to the call that it seems to belong to.
func (e *exchanges) ask(question transport.JSONRPCRequest) (json.RawMessage, error) {
	return elicit(e.asker(), question)
}

// asker gives the call that a new question seems to belong to, or nil if several run. A list asks nothing, and a
// call that waits for an answer is taken not to. That guess is only for one person's calls: see SharedCalls.
func (e *exchanges) asker() *exchange {
	var waiting, running []*exchange
	for _, value := range e.Range {
		x := value.(*exchange)
		switch {
		case strings.HasSuffix(x.Method, "/list"):
		case x.waitsForAnswer():
			waiting = append(waiting, x)
		default:
			running = append(running, x)
		}
	}
	switch {
	case len(running) == 1:
		return running[0]
	case len(running) == 0 && len(waiting) == 1:
		return waiting[0]
	}
	return nil
}

// waitsForAnswer is false for a call that has had two questions open at once, since it may well ask a third.
func (x *exchange) waitsForAnswer() bool {
	q := x.lastQuestion.Load()
	return q != nil && !q.ended.Load() && !x.asksAtOnce.Load()
}

// handleNotification is for a stream that several calls share.
func (e *exchanges) handleNotification(n mcp.JSONRPCNotification) {
	if n.Method == string(mcp.MethodNotificationCancelled) {
		e.withdrawQuestion(rawjson.Encode(n.Params.AdditionalFields["requestId"]))
	}
	notificationHandler(e.find)(n)
}

// withdrawQuestion notes that the server has cancelled a request of its own, so the call that made it runs again.
func (e *exchanges) withdrawQuestion(id json.RawMessage) {
	for _, value := range e.Range {
		q := value.(*exchange).lastQuestion.Load()
		if q != nil && q.id == string(id) {
			q.ended.Store(true)
		}
	}
}
