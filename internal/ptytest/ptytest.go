//go:build unix

// Package ptytest lets tests talk to a process through a real pseudo-terminal.
package ptytest

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
)

// patience is only ever used up by a test that fails.
const patience = time.Minute

// Session is a process whose controlling terminal we hold.
type Session struct {
	cmd     *exec.Cmd
	pty     *os.File
	drained chan struct{}

	mu     sync.Mutex
	output []byte
	seen   int
}

// Start runs cmd on a new terminal, on which typedAhead is already waiting.
// Standard streams that cmd has set are left alone.
func Start(cmd *exec.Cmd, rows, columns uint16, typedAhead string) (*Session, error) {
	master, tty, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer tty.Close()
	s := &Session{cmd: cmd, pty: master, drained: make(chan struct{})}
	if err := pty.Setsize(master, &pty.Winsize{Rows: rows, Cols: columns}); err != nil {
		return nil, err
	}
	s.Type(typedAhead)
	if cmd.Stdin == nil {
		cmd.Stdin = tty
	}
	if cmd.Stdout == nil {
		cmd.Stdout = tty
	}
	if cmd.Stderr == nil {
		cmd.Stderr = tty
	}
	cmd.ExtraFiles = []*os.File{tty}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 3}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(s.drained)
		_, _ = io.Copy(s, master) // ends with an error when the last process leaves
	}()
	return s, nil
}

// Write collects what the process prints.
func (s *Session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.output = append(s.output, p...)
	return len(p), nil
}

// Raw is all that the terminal was sent.
func (s *Session) Raw() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.output)
}

// Text is Raw without escape sequences and carriage returns.
func (s *Session) Text() string { return strings.ReplaceAll(ansi.Strip(s.Raw()), "\r", "") }

// Type presses keys.
func (s *Session) Type(keys string) { _, _ = s.pty.WriteString(keys) }

// Expect waits for text to appear after whatever was expected last.
func (s *Session) Expect(text string) error {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(5 * time.Millisecond) {
		ended := false
		select {
		case <-s.drained:
			ended = true
		default:
		}
		if i := strings.Index(s.Text()[s.seen:], text); i >= 0 {
			s.seen += i + len(text)
			return nil
		}
		if ended {
			break
		}
	}
	return fmt.Errorf("%q did not appear on the terminal, which shows:\n%s", text, s.Text())
}

// Wait waits for the process to end, and for all its output.
func (s *Session) Wait() error {
	defer time.AfterFunc(patience, s.Close).Stop()
	err := s.cmd.Wait()
	<-s.drained
	return err
}

// Close ends the process, if it still runs, and the terminal.
func (s *Session) Close() {
	_ = s.cmd.Process.Kill()
	_ = s.pty.Close()
}
