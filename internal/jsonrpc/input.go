package jsonrpc

import (
	"encoding/json"
	"errors"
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
	lines     *LineReader
	mayHangUp bool
	hungUp    atomic.Bool
}

// NewInput reads lines of at most limit bytes. It only looks at what kind of stream the replies go to.
func NewInput(source io.Reader, limit int, replies io.Writer) *Input {
	return &Input{lines: NewLineReader(source, limit), mayHangUp: mayLeadToClient(replies)}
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

// Next is [LineReader.Next], with the line trimmed.
func (in *Input) Next() ([]byte, error) {
	start := time.Now()
	line, err := in.lines.Next()
	line = Trim(line)
	ended := err != nil && !errors.Is(err, ErrLineTooLong)
	// A last message with no line feed is read only now, however long ago it was sent, and its reply is wanted.
	if ended && time.Since(start) >= HangUpPause && !json.Valid(line) {
		in.hungUp.Store(in.mayHangUp)
	}
	return line, err
}

// HungUp reports whether the client has shut down. Ask before writing a reply, since one may do so on reading that.
func (in *Input) HungUp() bool { return in.hungUp.Load() }
