package jsonrpc

import (
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"time"
)

// HangUpPause is the silence after which the end of a client's input is a hang-up.
const HangUpPause = 250 * time.Millisecond

// Input is what a client sends on stdio. Its end means one of two things. Requests that are piped in end with their
// last line, and their replies are read. A client that shuts down closes it later, and may drop what it is still sent.
type Input struct {
	source    io.Reader
	mayHangUp bool
	// midLine is set while a line lacks its line feed. The end of the input then ends that line, and is no hang-up.
	midLine bool
	hungUp  atomic.Bool
}

// NewInput only looks at what kind of stream the replies go to. It reads and writes nothing.
func NewInput(source io.Reader, replies io.Writer) *Input {
	return &Input{source: source, mayHangUp: mayLeadToClient(replies)}
}

// mayLeadToClient is false for a file or a terminal: no client is there to drop a reply.
func mayLeadToClient(replies io.Writer) bool {
	file, ok := replies.(*os.File)
	if !ok {
		return true
	}
	info, err := file.Stat()
	return err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
}

// Read implements io.Reader.
func (in *Input) Read(p []byte) (int, error) {
	start := time.Now()
	n, err := in.source.Read(p)
	if n > 0 {
		in.midLine = p[n-1] != '\n'
	} else if err != nil && !in.midLine && time.Since(start) >= HangUpPause {
		in.hungUp.Store(true)
	}
	return n, err
}

// HungUp reports whether the client has shut down. Ask before writing a reply, since one may do so on reading that.
func (in *Input) HungUp() bool { return in.mayHangUp && in.hungUp.Load() }
