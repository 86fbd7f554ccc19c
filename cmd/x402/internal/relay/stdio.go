package relay

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"x402.example/x402/internal/jsonrpc"
	"x402.example/x402/protocol"
)

const (
	// drainTimeout is how long the requests under way have, once the input has ended, before they are cancelled.
	// A handler that has paid does not heed that, and is waited for.
	drainTimeout = 10 * time.Second
	// flushTimeout is how long their replies then wait for a client that is not reading.
	flushTimeout = time.Second
)

// ServeStdio serves one client until its input ends, its output fails or ctx is done.
// It closes the relay, so every handler has returned when it does.
func (r *Relay) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var writing sync.Mutex
	write := func(message []byte) (written bool) {
		writing.Lock()
		defer writing.Unlock()
		masked := r.config.Secrets.Mask(message)
		_, err := out.Write(append(masked, '\n'))
		if err != nil {
			stop()
		}
		return err == nil
	}
	from := &client{send: func(message []byte) { write(message) }}

	var replying sync.WaitGroup
	input := jsonrpc.NewInput(in, protocol.MaxMessageBytes, out)
	err := eachLine(ctx, input, func(line inputLine) {
		await := r.acceptLine(ctx, from, line)
		replying.Go(func() {
			reply := await()
			if reply.data != nil {
				hungUp := input.HungUp()
				written := write(reply.data)
				reply.reportWritten(written && !hungUp)
			}
		})
	})
	r.disconnect()
	waitFor(ctx, &replying, drainTimeout)
	if !input.HungUp() {
		r.finishPaid(ctx, &replying)
	}
	r.Close()
	waitFor(context.WithoutCancel(ctx), &replying, flushTimeout)
	return err
}

// finishPaid cancels the requests that have not paid, and waits for the others and their replies. Close would cancel
// those too, and their results would then be kept for a repeat although a script has read them.
func (r *Relay) finishPaid(ctx context.Context, replying *sync.WaitGroup) {
	paid := r.cancelUnpaid()
	if len(paid) == 0 {
		return
	}
	for _, j := range paid {
		select {
		case <-j.done:
		case <-ctx.Done():
		}
	}
	waitFor(ctx, replying, drainTimeout)
}

func (r *Relay) cancelUnpaid() (paid []*job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, req := range r.inFlight {
		if req.job != nil && req.job.paid.Load() {
			paid = append(paid, req.job)
		} else {
			req.cancel(nil)
		}
	}
	return paid
}

func (r *Relay) acceptLine(ctx context.Context, from *client, line inputLine) pendingReply {
	if line.tooLong {
		return func() reply { return reply{data: tooLargeReply()} }
	}
	return r.accept(ctx, from, line.data)
}

func waitFor(ctx context.Context, group *sync.WaitGroup, timeout time.Duration) {
	ctx, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	go func() {
		group.Wait()
		stop()
	}()
	<-ctx.Done()
}

type inputLine struct {
	data    []byte
	tooLong bool
}

// eachLine calls handle for each line that is not blank, until the input or ctx ends.
func eachLine(ctx context.Context, in *jsonrpc.Input, handle func(inputLine)) error {
	lines := make(chan inputLine)
	ended := make(chan error, 1)
	// Reading heeds no context, so it is left to a goroutine that may outlive the call.
	go func() { ended <- readLines(ctx, in, lines) }()
	for {
		select {
		case line := <-lines:
			handle(line)
		case err := <-ended:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// readLines goes on reading after ctx has ended, so that the client's writes never block.
func readLines(ctx context.Context, in *jsonrpc.Input, lines chan<- inputLine) error {
	for {
		data, err := in.Next()
		line := inputLine{data: data, tooLong: errors.Is(err, jsonrpc.ErrLineTooLong)}
		if line.tooLong || len(line.data) > 0 {
			select {
			case lines <- line:
			case <-ctx.Done():
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !line.tooLong {
			return err
		}
	}
}
