package relaytest

import (
	"io"
	"time"

	"x402.example/x402/internal/jsonrpc"
)

// HangUpAfter gives the input of a client that sends a line and then shuts down.
// The channel is closed once its reader has had time to notice.
func HangUpAfter(line string) (input io.Reader, noticed <-chan struct{}) {
	input, client := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.WriteString(client, line+"\n") // nothing closes the other end
		time.Sleep(3 * jsonrpc.HangUpPause)
		_ = client.Close()
		time.Sleep(jsonrpc.HangUpPause)
	}()
	return input, done
}
