package pay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/fault"
	"x402.example/x402/internal/privilege"
)

// sendPayment sends a recorded payment, and records what came of it.
func (c *checkout) sendPayment(ctx context.Context, attempt Attempt) error {
	reply, err := c.sendWithRetries(ctx, attempt, c.recordRepeat)
	c.out.Result, c.out.Receipt = reply.Result, reply.Receipt
	if reply.Challenge != nil {
		c.out.Challenge = reply.Challenge
	}
	code, failure := classifyFailure(reply, err)
	if code == fault.PaymentRejected && c.lease.Payment.State == budget.Settled && !c.lease.Payment.IsVoucher() {
		failure = errAlreadyCashed(reply)
	}
	unsent := errors.Is(err, privilege.ErrNotSent)

	ended := budget.Attempt{
		Result:    c.secrets.Redact(reply.Result),
		Receipt:   reply.Receipt,
		Failure:   failure,
		Unsent:    unsent,
		CutShort:  code == fault.OutcomeUnknown && !unsent,
		Reuse:     c.reuse,
		AwaitsAck: c.ManualAck || c.CallerCtx.Err() != nil,
	}
	if c.lease.Payment.IsVoucher() {
		wentOn, err := c.finishVoucher(ctx, attempt, reply, ended)
		if wentOn {
			return err
		}
	} else {
		c.record(ended)
	}

	payment := *c.out.Payment
	if failure == nil {
		return nil
	}
	if unsent && payment.State == budget.Released {
		return err
	}
	refused := code == fault.PaymentUnfunded || code == fault.PaymentRejected // not every server says why
	if refused && !payment.IsVoucher() {
		c.distrustBalance(ctx, payment)
	}
	return c.explainFailure(code, failure, reply)
}

// record stores how an attempt ended, and reports whether it could.
// Neither Ctrl-C nor a full disk may cost the owner a result that is paid for, so it can only warn.
func (c *checkout) record(ended budget.Attempt) bool {
	err := c.lease.Record(ended)
	c.warnUnrecorded(err)
	c.out.Payment = new(*c.lease.Payment)
	return err == nil
}

// errTimedOut is the cause with which an attempt's own time-out ends it.
var errTimedOut = fmt.Errorf("the time-out passed: %w", context.DeadlineExceeded)

// send calls the transport. An attempt that carries a payment outlives a cancellation, and has no default time-out.
func (c *checkout) send(ctx context.Context, attempt Attempt) (Reply, error) {
	if err := ctx.Err(); err != nil {
		return Reply{}, fmt.Errorf("%w: %w", privilege.ErrNotSent, err)
	}
	timeout := cmp.Or(c.Timeout, DefaultTimeout)
	if attempt.Payment != nil {
		var release context.CancelFunc
		ctx, release = deadlineOnly(ctx)
		defer release()
		timeout = c.Timeout
		if c.payer.Sending != nil {
			c.payer.Sending()
		}
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	attempt.StopClock = func() {}
	if timeout > 0 {
		clock := time.AfterFunc(timeout, func() { cancel(errTimedOut) })
		defer clock.Stop()
		if c.Timeout == 0 {
			attempt.StopClock = func() { clock.Stop() }
		}
	}

	reply, err := c.transport(ctx, attempt)
	reply, err = c.redact(attempt, reply, err)
	switch {
	case err == nil || !errors.Is(context.Cause(ctx), errTimedOut):
		return reply, err
	case errors.Is(err, privilege.ErrNotSent):
		return reply, fault.Unreachable.New("the server could not be reached in %s, and %w", timeout, privilege.ErrNotSent)
	}
	return reply, fault.Unreachable.New("the server did not answer in %s", timeout.Round(time.Millisecond))
}

// deadlineOnly gives a context that ends at ctx's deadline, if it has one, and not when ctx is cancelled.
func deadlineOnly(ctx context.Context) (context.Context, context.CancelFunc) {
	detached := context.WithoutCancel(ctx)
	if deadline, set := ctx.Deadline(); set {
		return context.WithDeadline(detached, deadline)
	}
	return detached, func() {}
}
