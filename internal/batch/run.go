// Package batch buys one tool for many rows: several at a time, with the results
// in input order, under one consent, and stopping by itself when paying does no good.
package batch

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/batch/rows"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

const (
	// readAhead is how many rows for each job may wait behind a slow one. It bounds the memory.
	readAhead = 8
	// finishWithin is how long rows that have paid get to finish after an interrupt.
	finishWithin = 10 * time.Second
	// drainStream is how long a stopped run goes on listing the rows of a stream, which may never end.
	drainStream = time.Second
)

// Batch is one run over an input.
type Batch struct {
	// Payer is the batch's own: Run adds to its policies.
	Payer *pay.Payer
	// Purchase is what the rows share. Its ID names the run, and its Run.Total spans the reruns.
	Purchase pay.Purchase
	// Buy calls the tool with the purchase's arguments.
	Buy func(context.Context, pay.Purchase) (pay.Outcome, error)
	// Next gives the next row, or io.EOF.
	Next func() (rows.Row, error)
	// Rows is how many there are, or 0 for a stream.
	Rows int
	Jobs int
	// Print is given each row's result, in order. waiting says that the next is not ready yet.
	Print func(r Result, waiting bool) error
}

// Result is what came of a row.
type Result struct {
	rows.Row
	pay.Outcome
}

// run is a Batch under way.
type run struct {
	Batch
	// open is done once no row may start to pay, and its cause says why.
	open  context.Context
	stop  context.CancelCauseFunc
	fuse  fuse
	seen  map[uint64]uint32
	tally Summary
}

// Run returns when every row has been printed. Its error is the command's: that of the row that went worst.
func (b Batch) Run(ctx context.Context) (Summary, error) {
	r := &run{Batch: b, seen: map[uint64]uint32{}}
	r.open, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	if r.Purchase.Run.Key = b.Purchase.ID; b.Purchase.ID == "" && b.Purchase.Run.Total != nil {
		r.Purchase.Run.Key = rand.Text()
	}
	r.Purchase.Consent = (&agreement{run: r, given: map[string]bound{}}).ask
	r.Payer.Policies = append(r.Payer.Policies, func(protocol.Quote) error { return r.unstopped() })

	// An interrupt stops new payments at once, but does not throw away results that are paid for.
	working, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	context.AfterFunc(ctx, func() { time.AfterFunc(finishWithin, abandon) })

	results := make(chan chan Result, b.Jobs*readAhead)
	var unread error
	go func() {
		defer close(results)
		unread = r.dispatch(ctx, working, results)
	}()
	unprinted := r.printAll(results)
	return r.tally, r.verdict(ctx, unread, unprinted)
}

// dispatch starts each row when a job is free.
func (r *run) dispatch(ctx, working context.Context, results chan<- chan Result) error {
	input, failed := r.read(working)
	jobs := make(chan struct{}, r.Jobs)
	stopped := r.open.Done()
	var drained <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-drained:
			return nil
		case err := <-failed:
			return err
		case <-stopped:
			if stopped = nil; r.Rows == 0 {
				drained = time.After(drainStream)
			}
		case row := <-input:
			purchase, result := r.purchase(row), make(chan Result, 1)
			results <- result
			jobs <- struct{}{}
			go func() {
				result <- r.buy(working, row, purchase)
				<-jobs
			}()
		}
	}
}

// read runs apart from dispatch, since reading a pipe cannot be interrupted. At the end it sends its error, or nil.
func (r *run) read(ctx context.Context) (<-chan rows.Row, <-chan error) {
	input, ended := make(chan rows.Row), make(chan error, 1)
	go func() {
		row, err := r.Next()
		for ; err == nil; row, err = r.Next() {
			select {
			case input <- row:
			case <-ctx.Done():
				return
			}
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		ended <- err
	}()
	return input, ended
}

// purchase names a row by its arguments and by how often they have occurred, so its place in the file does not matter.
func (r *run) purchase(row rows.Row) pay.Purchase {
	p := r.Purchase
	if p.Arguments = row.Arguments; p.ID != "" && row.Err == nil {
		digest := pay.Purchase{Arguments: row.Arguments}.Digest()
		short := binary.BigEndian.Uint64(digest[:])
		r.seen[short]++
		p.ID = fmt.Sprintf("%s#%x#%d", p.ID, digest[:12], r.seen[short])
	}
	return p
}

func (r *run) buy(ctx context.Context, row rows.Row, purchase pay.Purchase) Result {
	result := Result{Row: row}
	if row.Err != nil {
		return result
	}
	// A row with a saved result is never bought again, and is printed even once the run has stopped.
	if result.Outcome, result.Err = r.Payer.Saved(ctx, purchase); result.Err == nil && !result.Replayed {
		if result.Err = r.unstopped(); result.Err == nil {
			result.Outcome, result.Err = r.Buy(ctx, purchase)
		}
	}
	if errors.Is(result.Err, fault.NotTried) {
		result.Outcome, result.Err = pay.Outcome{}, r.unstopped()
	} else if reason := r.fuse.check(result); reason != nil {
		r.stop(reason)
	}
	return result
}

func (r *run) unstopped() error {
	if r.open.Err() != nil {
		return fault.NotTried.New("not tried, as the run had stopped")
	}
	return nil
}

func (r *run) printAll(results chan chan Result) (unprinted error) {
	for next := <-results; next != nil; {
		result := <-next
		r.tally.add(result)
		select {
		case next = <-results:
		default:
			next = nil
		}
		if unprinted == nil {
			if unprinted = r.Print(result, len(next) == 0); unprinted != nil {
				r.stop(unprinted)
			}
		}
		if next == nil {
			next = <-results
		}
	}
	return unprinted
}
