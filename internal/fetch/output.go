package fetch

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"x402.example/x402/fault"
	"x402.example/x402/internal/text"
)

// Output is where one response goes. A body that its destination cannot take, such
// as binary on a terminal, may have been paid for, so it goes to a temporary file.
type Output struct {
	Stdout, Stderr io.Writer
	// Terminal says that Stdout is one.
	Terminal bool
	// JSON says that Stdout is reserved for one JSON object.
	JSON bool
	// Head puts the status line and the headers on Stdout.
	Head bool
	// Path names the file for the body, if there is one.
	Path string

	written bool
}

// Deliver writes out a recorded result, unless it was streamed already, and returns
// it as --json shows it. The body of an error never takes the place of the user's file.
func (o *Output) Deliver(recorded json.RawMessage) (json.RawMessage, error) {
	var result Result
	if err := json.Unmarshal(recorded, &result); err != nil {
		return nil, fault.Ledger.New("the recorded result is not an HTTP response: %w", err)
	}
	var err error
	switch body, toFile := result.body(), o.Path != "" && result.Status/100 == 2; {
	case o.written || body != nil && o.JSON && !toFile:
		return recorded, nil
	case body == nil:
		err = o.writeAgain(&result)
	case !toFile && o.Path != "":
		err = o.writeHead(&result)
	default:
		err = o.write(&result, body, result.Text != nil)
	}
	if err != nil || !o.JSON {
		return recorded, err
	}
	result.Text, result.Binary = nil, nil
	return json.Marshal(result)
}

// writeAgain delivers a body that was too long to keep from the file to which it was saved.
func (o *Output) writeAgain(result *Result) error {
	lost := func(where string) error {
		return fault.PaidNoResult.New("this was bought before, but its %d bytes were too many to keep, and %s", result.Size, where).
			WithHint("Add --pay-again to buy it again; with -o FILE, a rerun can use the file.")
	}
	if result.File == "" {
		return lost("they did not go to a file")
	}
	file, err := os.Open(result.File)
	if err != nil {
		return lost(fmt.Sprintf("the file that took them cannot be read: %s", err))
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil || hex.EncodeToString(hash.Sum(nil)) != result.SHA256 {
		return lost(fmt.Sprintf("the file that took them, %s, has changed", result.File))
	}
	if sameFile(result.File, o.Path) || o.Path == "" && o.JSON {
		return o.writeHead(result)
	}
	return o.write(result, io.NewSectionReader(file, 0, result.Size), false)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// wantsLive reports whether the body is a stream of events that somebody is waiting to read.
func (o *Output) wantsLive(result *Result) bool {
	kind := strings.ToLower(result.Headers.Get("Content-Type"))
	return o.Path == "" && !o.JSON && (strings.HasPrefix(kind, "text/event-stream") || strings.Contains(kind, "ndjson"))
}

func (o *Output) writeHead(result *Result) (err error) {
	if o.Head && !o.JSON {
		_, err = io.WriteString(o.Stdout, result.head())
	}
	return err
}

// write copies a body to its destination, and notes in result its size, digest and file.
// A terminal is given only a body that is showable.
func (o *Output) write(result *Result, body io.Reader, showable bool) (err error) {
	if err := o.writeHead(result); err != nil {
		return err
	}
	hash, size := sha256.New(), new(counter)
	body = io.TeeReader(body, io.MultiWriter(hash, size))
	switch result.File = ""; {
	case o.Path != "":
		result.File, err = save(o.Path, body)
	case o.JSON || o.Terminal && !showable:
		if result.File, err = saveTemporary(body); err == nil {
			o.note("the body is binary or long, so its %d bytes are in %s; -o FILE chooses the place", *size, text.Line(result.File))
		}
	case o.Terminal:
		err = show(o.Stdout, body)
	default:
		_, err = io.Copy(o.Stdout, body)
	}
	o.written, result.Size, result.SHA256 = true, int64(*size), hex.EncodeToString(hash.Sum(nil))
	return err
}

func (o *Output) note(format string, args ...any) {
	fmt.Fprintf(o.Stderr, "x402: "+format+"\n", args...)
}

// show writes text line by line, with its control characters spelled out and a line break at its end.
func show(terminal io.Writer, body io.Reader) error {
	lines := bufio.NewReaderSize(body, KeepBytes)
	for {
		line, err := lines.ReadSlice('\n')
		shown := text.Block(string(line))
		if len(line) > 0 && err != nil {
			shown += "\n"
		}
		if _, err := io.WriteString(terminal, shown); err != nil {
			return err
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
