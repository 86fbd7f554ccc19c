package proxy

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"x402.example/x402/cmd/x402/internal/relay"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/internal/throttle"
)

const (
	// shortestTimeOut is the least that a client is taken to wait for a call. Quicker equal calls are never delayed.
	shortestTimeOut = time.Second
	// cancellationLag is how far a cancellation may come behind the repeat of its call.
	cancellationLag = 250 * time.Millisecond
)

var callSeed = maphash.MakeSeed()

// runningCalls gives a cancellation time to arrive. The official Go client sends one in the background, so the
// repeat of a call that has timed out can overtake it, and would then be bought as a separate call.
type runningCalls struct {
	mu sync.Mutex
	// starts has the times at which equal calls began, the earliest first. A collision of hashes only delays a call.
	starts map[uint64][]time.Time
}

// begin counts a call until end is called. It first waits, if an equal call may have timed out.
func (r *runningCalls) begin(ctx context.Context, call *relay.Call) (end func()) {
	arguments := orEmpty(rawjson.Members(call.Params)["arguments"])
	key := maphash.String(callSeed, call.Tool) ^ maphash.Bytes(callSeed, rawjson.Canonical(arguments))
	start, earliest := r.add(key)
	if start.Sub(earliest) >= shortestTimeOut {
		_ = throttle.Sleep(ctx, cancellationLag) // the call's next step sees that ctx has ended
	}
	return func() { r.remove(key, start) }
}

func (r *runningCalls) add(key uint64) (start, earliest time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	start = time.Now()
	r.starts[key] = append(r.starts[key], start)
	return start, r.starts[key][0]
}

func (r *runningCalls) remove(key uint64, start time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.Index(r.starts[key], start)
	r.starts[key] = slices.Delete(r.starts[key], i, i+1)
	if len(r.starts[key]) == 0 {
		delete(r.starts, key)
	}
}
