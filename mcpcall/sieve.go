package mcpcall

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"time"

	"x402.example/x402/internal/rawjson"
	"x402.example/x402/protocol"
)

const (
	// eventData starts a line of an event stream that holds a message.
	eventData = "data:"
	// readAhead is how much is read at a time, and lineOverhead what a line may hold beside its message.
	readAhead    = 32 << 10
	lineOverhead = 16
	// drainPatience is how long a response may stay open after its reply before we give up its connection.
	drainPatience = 100 * time.Millisecond
)

// sieve passes on a stream of lines, enforcing the limit on a message. It leaves
// each reply with its exchange and passes on an empty one in its place.
type sieve struct {
	io.Closer
	limit  io.LimitedReader
	lines  *bufio.Reader
	prefix string
	find   func(id string) *exchange
	onEnd  func(cause error)

	next  []byte
	err   error
	ended chan struct{}
}

func newSieve(source io.ReadCloser, prefix string, find func(string) *exchange, onEnd func(error)) *sieve {
	s := &sieve{Closer: source, limit: io.LimitedReader{R: source}, prefix: prefix, find: find, onEnd: onEnd, ended: make(chan struct{})}
	s.lines = bufio.NewReaderSize(&s.limit, readAhead)
	return s
}

func (s *sieve) Read(p []byte) (int, error) {
	if len(s.next) == 0 && s.err == nil {
		s.readLine()
	}
	if len(s.next) == 0 {
		return 0, s.err
	}
	n := copy(p, s.next)
	s.next = s.next[n:]
	return n, nil
}

func (s *sieve) readLine() {
	s.limit.N = protocol.MaxMessageBytes + lineOverhead - int64(s.lines.Buffered())
	line, err := s.lines.ReadBytes('\n')
	switch {
	case err == nil:
		s.next = s.sift(line)
		return
	case s.limit.N <= 0:
		s.err, err = fs.ErrClosed, tooLarge() // mcp-go neither logs that error nor resumes after it
	default:
		s.next, s.err = s.sift(line), io.EOF
	}
	s.onEnd(err)
	close(s.ended)
}

func (s *sieve) sift(line []byte) []byte {
	data, isMessage := bytes.CutPrefix(line, []byte(s.prefix))
	if !isMessage {
		return line
	}
	fields := rawjson.Members(data)
	x := s.find(fields.Text("id"))
	if x == nil || fields["method"] != nil {
		return line
	}
	if x.takeFields(fields); !x.hasReply() {
		return line
	}
	return fmt.Appendf(nil, "%s{\"id\":%q,\"result\":{}}\n\n", s.prefix, x.id) // the empty line ends an event, which some servers forget
}

// draining is the event stream of one exchange. Its connection can be used again only if it is read to its end.
type draining struct {
	*sieve
	x *exchange
}

func (d draining) Close() error {
	if d.x.hasReply() {
		select {
		case <-d.ended:
		case <-time.After(drainPatience):
		}
	}
	return d.sieve.Close()
}
