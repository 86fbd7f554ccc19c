// Package batch buys one tool, or one URL template, for many rows: several at a time, with
// the results in input order, under one consent, and stopping by itself when paying does no good.
package batch

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/cmd/x402/internal/batch/rows"
	"x402.example/x402/consent"
	"x402.example/x402/fault"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

const (
	// readAhead is how many rows for each job may wait behind a slow one. It bounds the memory.
	readAhead = 8
	// maxUnflushed is how many printed rows may wait in a buffer. Their purchases stay open until they are out.
	maxUnflushed = 64
	// drainStream is how long a stopped run goes on listing the rows of a stream, which may never end.
	drainStream = time.Second
)

// Batch is one run over an input.
type Batch struct {
	// Consent asks a person, for the whole run.
	Consent consent.Func
	// Purchase is what the rows share. Its ID names the run, and its Run.Total spans the reruns.
	Purchase pay.Purchase
	// Buy calls the tool with the purchase's arguments, unless the purchase has a saved result.
	Buy func(context.Context, pay.Purchase) (pay.Outcome, error)
	// Saved gives the saved result of a purchase, if it has one, and calls no server.
	Saved func(context.Context, pay.Purchase) (pay.Outcome, error)
	// Next gives the next row, or io.EOF.
	Next func() (rows.Row, error)
	// Rows is how many there are, or 0 for a stream.
	Rows int
	Jobs int
	// Template is the endpoint from which each row's is made, if they have URLs of their own.
	Template protocol.Endpoint
	// MaxFailures is how many rows in succession may fail before the run stops. Zero means the defaults.
	MaxFailures int
	// ListAll has a run that has stopped list every remaining row, for an output that must be whole.
	ListAll bool
	// Print is given each row's result, in order. With flush, that row and all before it must be written out.
	Print func(r Result, flush bool) error
}

// Result is what came of a row.
type Result struct {
	rows.Row
	pay.Outcome
	// Repeat says that an earlier row is equal, and that its result is reused. Only a named or a dry run knows.
	Repeat bool
	// Cost is what was signed for this row: in this run or, under the same id, an earlier one.
	Cost protocol.USD

	// id names the row's purchase, if the run has a name. sharesPayment says that an earlier row has counted its payment.
	id            string
	sharesPayment bool
	// overLimit is the error of a full limit that refuses a row of a dry run, which is quoted all the same.
	overLimit error
}

// run is a Batch under way.
type run struct {
	Batch
	// running is done once no row may start to pay, and its cause says why.
	running context.Context
	stop    context.CancelCauseFunc
	breaker circuitBreaker
	// occurrences counts the rows so far that have the same arguments, by the start of their digest.
	occurrences map[uint64]uint32
	// counted has the payments that a printed row has as its cost, if rows can share one.
	counted map[string]bool
	// readAll says that the input has ended, with no error.
	readAll bool
	summary Summary
}

// Run returns when every row has been printed. Its error is the command's: that of the row that went worst.
func (b Batch) Run(ctx context.Context) (Summary, error) {
	r := &run{Batch: b, occurrences: map[uint64]uint32{}, counted: map[string]bool{}}
	r.breaker.maxFailures = b.MaxFailures
	r.running, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.Purchase.Run.Key = b.Purchase.ID
	if b.Purchase.ID == "" { // history sums a batch by this name
		r.Purchase.Run.Key = "batch-" + time.Now().UTC().Format("20060102T150405Z") + "-" + strings.ToLower(rand.Text()[:8])
	}
	r.Purchase.ManualAck = true
	r.Purchase.Consent = (&agreement{run: r}).ask
	r.Purchase.Stop = r.running.Done()

	results := make(chan chan Result, b.Jobs*readAhead)
	var readErr error
	go func() {
		defer close(results)
		readErr = r.dispatch(ctx, results)
	}()
	printErr := r.printAll(results)
	r.summary.Stopped = context.Cause(r.running)
	// An interrupt reaches the other end of a pipe too, so the end of the stream is then not that of the rows.
	r.summary.Whole = r.readAll && printErr == nil && (ctx.Err() == nil || b.Rows > 0)
	return r.summary, r.finalError(ctx, readErr, printErr)
}

// dispatch starts each row when a job is free.
func (r *run) dispatch(ctx context.Context, results chan<- chan Result) error {
	interrupted := ctx.Done()
	if r.ListAll && r.Rows > 0 {
		interrupted = nil
	}
	reading, stopReading := context.WithCancel(context.WithoutCancel(ctx))
	defer stopReading()
	input, failed := r.read(reading)
	jobs := make(chan struct{}, r.Jobs)
	stopped := r.running.Done()
	var drained <-chan time.Time
	for {
		select {
		case <-interrupted:
			return nil
		case <-drained:
			return nil
		case err := <-failed:
			r.readAll = err == nil
			return err
		case <-stopped:
			stopped = nil
			if r.Rows == 0 && !r.ListAll {
				drained = time.After(drainStream)
			}
		case row := <-input:
			purchase, repeat := r.purchase(row)
			result := make(chan Result, 1)
			results <- result
			jobs <- struct{}{}
			go func() {
				result <- r.buy(ctx, Result{Row: row, Repeat: repeat}, purchase)
				<-jobs
			}()
		}
	}
}

// read runs apart from dispatch, since reading a pipe cannot be interrupted. At the end it sends its error, or nil.
func (r *run) read(ctx context.Context) (<-chan rows.Row, <-chan error) {
	input, ended := make(chan rows.Row), make(chan error, 1)
	go func() {
		for {
			row, err := r.Next()
			if errors.Is(err, io.EOF) {
				ended <- nil
				return
			}
			if err != nil {
				ended <- err
				return
			}
			select {
			case input <- row:
			case <-ctx.Done():
				return
			}
		}
	}()
	return input, ended
}

// purchase names a row by its arguments and by how often they have occurred, so its place in the file does not matter.
// Equal rows whose result is reused are one purchase.
func (r *run) purchase(row rows.Row) (p pay.Purchase, repeat bool) {
	p = r.Purchase
	p.Arguments = row.Arguments
	if row.Err != nil || p.ID == "" && !p.DryRun {
		return p, false
	}
	digest := pay.Purchase{Arguments: row.Arguments}.Digest().Current
	short := binary.BigEndian.Uint64(digest[:])
	r.occurrences[short]++
	occurrence := r.occurrences[short]
	if p.Reuse > 0 {
		occurrence, repeat = 1, occurrence > 1
	}
	if p.ID != "" {
		p.ID = fmt.Sprintf("%s#%x#%d", p.ID, digest[:12], occurrence)
	}
	return p, repeat
}

func (r *run) buy(ctx context.Context, result Result, purchase pay.Purchase) Result {
	if result.Err != nil {
		return result
	}
	result.Outcome, result.Err = r.obtain(ctx, purchase)
	if wasCutShort(result.Err) {
		result.Outcome, result.Err = pay.Outcome{}, errNotTried()
		return result
	}
	if purchase.DryRun && result.Quote != nil && errors.Is(result.Err, fault.BudgetExceeded) {
		result.overLimit, result.Err = result.Err, nil
	}
	result.id = purchase.ID
	if cause := r.breaker.check(result); cause != nil {
		r.stop(cause)
	}
	return result
}

// obtain buys a row. Once the run has stopped, it still gives a saved result.
func (r *run) obtain(ctx context.Context, purchase pay.Purchase) (pay.Outcome, error) {
	if r.running.Err() == nil {
		outcome, err := r.Buy(ctx, purchase) // an interrupt ends it only if it has not paid
		if !wasCutShort(err) {
			return outcome, err
		}
	}
	saved, err := r.Saved(context.WithoutCancel(ctx), purchase)
	if err == nil && !saved.Replayed {
		return saved, errNotTried()
	}
	return saved, err
}

// withCost counts a payment for one row only, so that the rows' costs add up to the run's.
// Of equal rows that are one purchase, any may be the one that signs.
func (r *run) withCost(result Result) Result {
	p := result.Payment
	if p == nil || p.State == budget.Released {
		return result
	}
	own := result.Signed || result.id != "" && p.Purchase == result.id
	if own && result.id != "" && r.Purchase.Reuse > 0 {
		result.sharesPayment = r.counted[p.ID]
		r.counted[p.ID] = true
	}
	if own && !result.sharesPayment {
		result.Cost = p.Amount
	}
	return result
}

// wasCutShort reports whether a row ended, having paid nothing, because the run did.
func wasCutShort(err error) bool {
	failure := fault.Of(err)
	return failure != nil && (failure.Code == fault.NotTried || failure.Code == fault.Interrupted)
}

func (r *run) checkRunning() error {
	if r.running.Err() != nil {
		return errNotTried()
	}
	return nil
}

func errNotTried() error { return fault.NotTried.New("not tried, as the run had stopped") }

// printAll prints the rows in order, and closes each one's purchase once the row is out of every buffer.
func (r *run) printAll(results chan chan Result) (printErr error) {
	var closing sync.WaitGroup // side by side, so that they share a commit and hold up no row
	defer closing.Wait()
	var unflushed []pay.Outcome
	next := <-results
	for next != nil {
		result := r.withCost(<-next)
		r.summary.add(result)
		unflushed = append(unflushed, result.Outcome)
		select {
		case ready := <-results:
			next = ready
		default:
			next = nil
		}
		flush := len(next) == 0 || len(unflushed) >= maxUnflushed
		if printErr == nil {
			printErr = r.Print(result, flush)
		}
		switch {
		case printErr != nil:
			r.stop(printErr)
			for _, out := range unflushed {
				closing.Go(out.Nack)
			}
			unflushed = nil
		case flush:
			for _, out := range unflushed {
				closing.Go(func() { _ = out.Ack() }) // at worst, a rerun is given this row again for nothing
			}
			unflushed = nil
		}
		if next == nil {
			next = <-results
		}
	}
	return printErr
}
