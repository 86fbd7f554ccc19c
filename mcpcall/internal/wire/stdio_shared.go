package wire

import (
	"encoding/json"
	"io"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/jsonrpc"
)

// timeToFinish is how long a shared child may go on with a request for which nobody waits.
const timeToFinish = 5 * time.Minute

// sharedInput is the input of a child that strangers share. A request counts from when it is written,
// since one that is given up sooner never gets a reply.
type sharedInput struct {
	io.WriteCloser
	calls *SharedCalls
}

func (w sharedInput) Write(line []byte) (int, error) {
	message := jsonrpc.Parse(line)
	if message.ID != nil && mayAsk(message.Method) {
		w.calls.begin(parseID(message.ID))
	}
	return w.WriteCloser.Write(line)
}

// observeShared is given a shared child's messages in their order. It chooses who gets a question, because by
// the time that mcp-go hands that over, the call that asked may have ended and left only a stranger's.
func (s *Stream) observeShared(message jsonrpc.Message) {
	if message.Method == "" {
		s.shared.end(parseID(message.ID), true)
		return
	}
	if message.Method != string(mcp.MethodElicitationCreate) {
		return
	}
	var id mcp.RequestId
	if err := json.Unmarshal(message.ID, &id); err != nil {
		return
	}
	if x := s.shared.asker(message.Params, &s.inFlight); x != nil {
		x.assignedQuestions.Store(id.String(), true)
	}
}

// askAssigned puts a question to the call that observeShared chose for it.
func (s *Stream) askAssigned(question transport.JSONRPCRequest) (json.RawMessage, error) {
	for _, value := range s.inFlight.Range {
		x := value.(*exchange)
		_, assigned := x.assignedQuestions.LoadAndDelete(question.ID.String())
		if assigned {
			return elicit(x, question)
		}
	}
	return nil, errAskerUnknown
}

// cancelShared cancels a request to a shared child, unless that finishes it in time. A server sends no reply to a
// cancelled request, yet may go on with it and ask, so its questions can then no longer be told apart.
func (c *Client) cancelShared(session Session, id int64) {
	stream := session.Stream
	cancel := func() {
		wasRunning := stream.shared.end(id, false)
		if wasRunning {
			c.notifyCancelled(stream.ctx, session, id)
		}
	}
	if mcp.IsModernProtocol(session.Version) { // its questions come in its replies
		cancel()
		return
	}
	time.AfterFunc(timeToFinish, cancel)
}

// NeedsRestart reports whether a shared child's questions can no longer be passed on, and no request waits for it.
func (s *Stream) NeedsRestart() bool {
	if s.shared == nil || !s.shared.NeedsNewSession() {
		return false
	}
	for range s.inFlight.Range {
		return false
	}
	return true
}
