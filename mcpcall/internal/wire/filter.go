package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/protocol"
)

const (
	// lineOverhead is what a line may hold beside its message.
	lineOverhead = 15
	// drainTimeout is how long a response may stay open after its reply before we give up its connection.
	drainTimeout = 100 * time.Millisecond
)

// finder gives the exchange that has an id, or nil.
type finder func(id json.RawMessage) *exchange

// replyFilter is the reader from which mcp-go gets a stream of lines. It enforces the limit on a message,
// stores each reply in its exchange, and passes on an empty reply in its place.
type replyFilter struct {
	io.Closer
	lines *jsonrpc.LineReader
	// prefix starts a line that holds a message: dataField in an event stream, and nothing on stdio.
	prefix string
	find   finder
	onEnd  func(cause error)
	// observe, if not nil, is given each message before anything else is done with it.
	observe func(jsonrpc.Message)

	// unread is the rest of the current line, and err what Read gives after it.
	unread []byte
	err    error
	ended  chan struct{}
}

func newReplyFilter(source io.ReadCloser, prefix string, find finder, onEnd func(error)) *replyFilter {
	return &replyFilter{
		Closer: source,
		lines:  jsonrpc.NewLineReader(source, protocol.MaxMessageBytes+lineOverhead),
		prefix: prefix,
		find:   find,
		onEnd:  onEnd,
		ended:  make(chan struct{}),
	}
}

func (f *replyFilter) Read(p []byte) (int, error) {
	if len(f.unread) == 0 && f.err == nil {
		f.readLine()
	}
	if len(f.unread) == 0 {
		return 0, f.err
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *replyFilter) readLine() {
	line, err := f.lines.Next()
	if errors.Is(err, jsonrpc.ErrLineTooLong) {
		f.end(TooLargeError(), fs.ErrClosed) // mcp-go does not resume after that error
		return
	}
	f.unread = f.filter(line)
	if err != nil {
		f.end(err, io.EOF) // mcp-go resumes only a stream that seems to have ended cleanly
	}
}

// end reports the true cause to onEnd, and has Read give mcp-go the error that makes it do the right thing.
func (f *replyFilter) end(cause, readErr error) {
	f.err = readErr
	f.onEnd(cause)
	close(f.ended)
}

// filter gives what mcp-go is to see of a line.
func (f *replyFilter) filter(line []byte) []byte {
	data, isMessage := bytes.CutPrefix(line, []byte(f.prefix))
	if !isMessage {
		return line
	}
	message := jsonrpc.Parse(data)
	if f.observe != nil {
		f.observe(message)
	}
	x := f.find(message.ID)
	if x == nil || message.Method != "" {
		return line
	}
	watchLine(x, line)
	x.storeReply(message)
	if !x.hasReply() {
		return line
	}
	return emptyReply(f.prefix, x.id)
}

// emptyReply ends mcp-go's wait for a request. Its blank line ends an event, which some servers forget to do.
func emptyReply(prefix string, id int64) []byte {
	return fmt.Appendf(nil, "%s{\"id\":%d,\"result\":{}}\n\n", prefix, id)
}

// responseFilter is the replyFilter for the event stream of one exchange.
type responseFilter struct {
	*replyFilter
	x *exchange
}

func newResponseFilter(body io.ReadCloser, x *exchange) responseFilter {
	onEnd := func(cause error) {
		if errors.Is(cause, fault.TooLarge) { // after any other end, the stream may be resumed
			x.storeError(cause)
		}
	}
	return responseFilter{newReplyFilter(body, dataField, x.match, onEnd), x}
}

// Close waits a moment for the end of the response, since only then can its connection be used again.
func (f responseFilter) Close() error {
	if f.x.hasReply() {
		select {
		case <-f.ended:
		case <-time.After(drainTimeout):
		}
	}
	return f.replyFilter.Close()
}
