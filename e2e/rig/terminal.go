package rig

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/creack/pty"
)

// Terminal is a real pseudo-terminal of 80 columns.
type Terminal struct {
	TTY *os.File // the program's side, for a test that wants a stream on the terminal

	t        testing.TB
	keyboard *os.File
	output   buffer
	process  *Process
}

// NewTerminal opens a terminal, on which keys can be typed before anything runs.
func NewTerminal(t testing.TB) *Terminal {
	t.Helper()
	keyboard, tty, err := pty.Open()
	Check(t, err)
	t.Cleanup(func() {
		_ = tty.Close()
		_ = keyboard.Close()
	})
	Check(t, pty.Setsize(keyboard, &pty.Winsize{Rows: 40, Cols: 80}))
	term := &Terminal{TTY: tty, t: t, keyboard: keyboard}
	go func() { _, _ = io.Copy(&term.output, keyboard) }()
	return term
}

// Start launches a command from [Command] with this as its controlling terminal.
// Its standard streams stay what they were, as in a pipeline.
func (term *Terminal) Start(cmd *exec.Cmd) *Process {
	term.t.Helper()
	cmd.ExtraFiles = []*os.File{term.TTY}
	cmd.SysProcAttr.Setctty, cmd.SysProcAttr.Ctty = true, 3
	term.process = Launch(term.t, cmd)
	return term.process
}

// Type sends keys, such as "y", "\r" for Enter or "\x03" for Ctrl-C.
func (term *Terminal) Type(keys string) {
	term.t.Helper()
	_, err := term.keyboard.WriteString(keys)
	Check(term.t, err)
}

// Expect waits until the terminal's text matches a regular expression, and returns the match.
func (term *Terminal) Expect(pattern string) string {
	term.t.Helper()
	return term.process.expect(pattern, term.Text)
}

var escapes = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*(\a|\x1b\\)|\r`)

// Text returns all that has been written to the terminal, without escape sequences.
func (term *Terminal) Text() string { return escapes.ReplaceAllString(term.output.String(), "") }
