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

	"x402.example/x402/internal/text"
)

// Output is where one response goes. A body that its destination cannot take, such
// as binary on a terminal, may have been paid for, so it goes to a temporary file.
type Output struct {
	Stdout io.Writer
	// Warn tells the user something that is not the result.
	Warn func(message string)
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

// Deliver writes out a recorded result, unless it has been streamed already.
// The body of an error never takes the place of the user's file.
func (o *Output) Deliver(recorded json.RawMessage) error {
	var result Result
	if err := json.Unmarshal(recorded, &result); err != nil {
		return fmt.Errorf("the recorded result is not an HTTP response: %w", err)
	}
	switch body := result.body(); {
	case o.written || o.JSON && o.Path == "":
		return nil
	case o.Path != "" && (result.Status/100 != 2 || sameFile(result.File, o.Path)):
		return o.writeHead(&result)
	case body != nil:
		return o.write(&result, body, result.Text != nil)
	}
	file, err := os.Open(result.File)
	if err != nil {
		return err
	}
	defer file.Close()
	return o.write(&result, file, false)
}

// Lost says why a recorded result cannot be delivered again, or returns nil if it can: a
// body that was too long to keep lasts only as long as the file that took it is unchanged.
func Lost(recorded json.RawMessage) error {
	var result Result
	if err := json.Unmarshal(recorded, &result); err != nil || result.body() != nil {
		return err
	}
	long := fmt.Sprintf("its %d bytes were too many to keep", result.Size)
	if result.File == "" {
		return fmt.Errorf("%s, and did not go to a file", long)
	}
	changed := fmt.Errorf("%s, and their file %s has changed", long, result.File)
	if info, err := os.Stat(result.File); err == nil && (!info.Mode().IsRegular() || info.Size() != result.Size) {
		return changed // and reading a pipe or a device might never end
	}
	file, err := os.Open(result.File)
	if err != nil {
		return fmt.Errorf("%s, and their file is gone: %w", long, err)
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil || hex.EncodeToString(hash.Sum(nil)) != result.SHA256 {
		return changed
	}
	return nil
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
			o.Warn(fmt.Sprintf("the body is binary or long, so its %d bytes are in %s; -o FILE chooses the place", *size, result.File))
		}
	case o.Terminal:
		err = show(o.Stdout, body)
	default:
		_, err = io.Copy(o.Stdout, body)
	}
	o.written, result.Size, result.SHA256 = true, int64(*size), hex.EncodeToString(hash.Sum(nil))
	return err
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
