package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"x402.example/x402/fault"
)

// echoTime is how soon a second signal is taken for a copy of the first: timeout(1) sends each twice.
const echoTime = 100 * time.Millisecond

// watchSignals returns a context that a first signal ends. A second ends the process
// at once, with a status that still tells whether money may have moved.
func (a *app) watchSignals() context.Context {
	ctx, interrupt := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		interrupt()
		for first := time.Now(); time.Since(first) < echoTime; {
			<-signals
		}
		if a.sent.Load() {
			a.note("x402: abandoned after a payment had gone out. See: x402 history --failed")
			os.Exit(int(fault.ExitPaid))
		}
		os.Exit(int(fault.ExitInterrupted))
	}()
	return ctx
}
