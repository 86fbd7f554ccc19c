package jsonrpc_test

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"x402.example/x402/internal/jsonrpc"
)

const message = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

// hangsUp reads to the end of an input that is closed some time after its text was sent.
func hangsUp(t *testing.T, text string, pause time.Duration, replies io.Writer) (hungUp bool) {
	synctest.Test(t, func(*testing.T) {
		source, client := io.Pipe()
		go func() {
			_, _ = io.WriteString(client, text) // nothing closes the other end
			time.Sleep(pause)
			_ = client.Close()
		}()
		in := jsonrpc.NewInput(source, 1<<10, replies)
		for {
			_, err := in.Next()
			if errors.Is(err, io.EOF) {
				break
			}
		}
		hungUp = in.HungUp()
	})
	return hungUp
}

func TestOnlyALateEndOfInputIsAHangUp(t *testing.T) {
	for name, c := range map[string]struct {
		text  string
		pause time.Duration
		want  bool
	}{
		"piped in":              {message + "\n", jsonrpc.HangUpPause - 1, false},
		"closed later":          {message + "\n", jsonrpc.HangUpPause, true},
		"with no line feed":     {message, time.Minute, false},
		"with a mark before it": {"\uFEFF" + message, time.Minute, false},
		"within a message":      {message + "\n" + message[:20], time.Minute, true},
		"after a space":         {message + "\n ", time.Minute, true},
	} {
		if got := hangsUp(t, c.text, c.pause, io.Discard); got != c.want {
			t.Errorf("%s: hung up is %v", name, got)
		}
	}
}
