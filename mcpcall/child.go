package mcpcall

import (
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/text"
)

// exitPatience is how long a child gets at each step: after the end of its input, and after SIGTERM.
const exitPatience = 250 * time.Millisecond

// inherited are the variables that programs need to run at all, on Unix and on Windows.
var inherited = []string{
	"HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
	"NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE",
	"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
	"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
}

// child is a server that we started.
type child struct {
	cmd       *exec.Cmd
	stdin     io.WriteCloser
	stdout    *os.File
	terminate context.CancelFunc
	exited    chan struct{}
}

func startChild(server Server) (*child, error) {
	ctx, terminate := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, server.Command[0], server.Command[1:]...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = environment(server.Env), server.Dir, exitPatience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if server.Detached {
		cmd.SysProcAttr = ownGroup()
	}
	if server.Stderr != nil {
		cmd.Stderr = safeWriter{server.Stderr}
	}
	c := &child{cmd: cmd, terminate: terminate, exited: make(chan struct{})}
	if err := c.start(); err != nil {
		terminate()
		return nil, fault.Unreachable.New("cannot start the server: %w", err)
	}
	go func() {
		_ = cmd.Wait() // epitaph tells how it ended
		close(c.exited)
	}()
	return c, nil
}

// start makes its own pipe for the output, as Wait would close exec's before the last reply was read.
func (c *child) start() error {
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	c.stdout, c.cmd.Stdout = stdout, theirs
	if c.stdin, err = c.cmd.StdinPipe(); err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		stdout.Close()
	}
	return err
}

func environment(own map[string]string) []string {
	env := []string{} // nil would mean all of ours
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains(inherited, strings.ToUpper(name)) {
			env = append(env, entry)
		}
	}
	for name, value := range own {
		if !strings.HasPrefix(strings.ToUpper(name), "X402_") {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (c *child) exitsSoon() bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(exitPatience):
		return false
	}
}

// epitaph explains why the child no longer answers.
func (c *child) epitaph() error {
	if c.exitsSoon() {
		return fault.Unreachable.New("the server's process ended (%s)", c.cmd.ProcessState)
	}
	return fault.Unreachable.New("the server's process closed its pipes")
}

func (c *child) stop() {
	c.stdin.Close()
	c.exitsSoon()
	c.terminate()
	<-c.exited
	c.stdout.Close()
}

type safeWriter struct{ io.Writer }

func (w safeWriter) Write(p []byte) (int, error) {
	_, _ = io.WriteString(w.Writer, text.Block(string(p))) // a log that cannot be shown must not stop the server
	return len(p), nil
}
