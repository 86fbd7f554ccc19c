package budget

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/protocol"
)

// resultRetention is how long the result of an unnamed purchase is kept.
const resultRetention = 30 * protocol.Day

// Attempt is how one sending of a payment ended.
type Attempt struct {
	// Result is what the server sent, good or bad.
	Result  json.RawMessage
	Receipt *protocol.Receipt
	// Failure is nil for a good result.
	Failure error
	// Unsent vouches that not one byte of the attempt left the process.
	Unsent bool
	// CutShort says that the wait ended before the server's last word, as at a time-out.
	CutShort bool
	// AwaitsAck says that a good result has yet to reach the caller. The lease then lasts until Ack or End.
	AwaitsAck bool
	// Reuse files a good result for identical requests.
	Reuse Reuse
	// Channel bears only on a voucher. GoesOn keeps the lease, for the purchase's next attempt.
	Channel ChannelReply
	GoesOn  bool
}

// Record stores how the attempt ended, and ends the lease unless the result awaits an Ack. Nothing
// that a server says lowers what the payment counts for: a signature is cash until it expires.
//
// If the write fails, the lease's Payment still shows what the server said.
func (l *Lease) Record(attempt Attempt) error {
	unnamed := l.name == ""
	succeeded := attempt.Failure == nil
	stayOpen := unnamed && succeeded && attempt.AwaitsAck || attempt.GoesOn

	write := withRetry(l.ledger.planned(l.recordPlan()))
	err := l.changePayment(context.Background(), write, func(v View, p *Payment) (Event, error) {
		if attempt.Result != nil && !p.Delivered {
			result := storedResult{id: p.ID, body: attempt.Result}
			if succeeded {
				result.reuse, result.payment = attempt.Reuse, p.ID
			}
			l.storeResult(v, result)
		}
		// A resend that the server refuses gains no time, or one bad payment could block its request for good.
		mayStillCome := unnamed && !succeeded && (p.answeredAt == 0 || attempt.CutShort)
		if stayOpen || mayStillCome {
			// The wait may have been long, so the time for a rerun starts now.
			v.tx.ExecRow(l.key, `UPDATE purchases SET keep_until = $1 WHERE key = $2 AND payment = $3`,
				rerunDeadline(*p, v.Now()), l.key, p.ID)
		}
		applied, err := l.recordReply(v, p, attempt)
		if err != nil {
			return Event{}, err
		}
		event := p.apply(applied)
		p.answeredAt = millis(v.Now())

		finished := unnamed && !stayOpen && (succeeded || p.State == Released)
		if finished {
			v.tx.ExecRow(l.key, `DELETE FROM purchases WHERE key = $1 AND payment = $2`, l.key, p.ID)
		} else if !stayOpen {
			l.vacate(v)
		}
		v.dropExpired()
		return event, nil
	})
	l.channel = "" // after an error, stop frees it
	if err != nil && !attempt.Unsent {
		l.Payment = new(*l.Payment)
		l.Payment.apply(attempt)
	}
	if err != nil || !stayOpen {
		l.stop(err)
	}
	return err
}

// apply is the payment's state machine, as far as a server can drive it. The chain drives the rest: see resolved.
func (p *Payment) apply(attempt Attempt) Event {
	event := Event{Kind: "delivered"}
	if attempt.Failure == nil {
		p.Delivered = true
		p.Failure = ""
	} else {
		event = Event{Kind: "failed", Detail: attempt.Failure.Error()}
	}
	if !p.Delivered {
		p.Failure = storable(event.Detail)
	}

	// After a second send, the signature may be out whatever became of this attempt.
	neverLeft := attempt.Unsent && p.sends == 1 && !p.Confirmed
	if neverLeft {
		p.release()
		event.Kind = "unsent"
	}
	if attempt.Receipt != nil {
		event.Receipt, _ = json.Marshal(attempt.Receipt) // its raw parts were checked when it was parsed
		p.applyReceipt(attempt.Receipt)
	}
	return event
}

func (p *Payment) applyReceipt(receipt *protocol.Receipt) {
	if p.State == Released {
		return
	}
	if receipt.Success && p.State == Held && !p.Escrowed {
		p.State = Settled
	}
	supersedes := p.Transaction == "" || receipt.Success && !p.Confirmed
	if supersedes && isTransactionID(receipt.Transaction) {
		p.Transaction = receipt.Transaction
	}
}

func isTransactionID(s string) bool {
	notAlphanumeric := func(r rune) bool { return (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') }
	return s != "" && len(s) <= 128 && !strings.ContainsFunc(s, notAlphanumeric)
}

// RecordResend records that the purchase's payment is about to be sent again, for a caller with this scope.
// It refuses as CheckReuse does. The payment already counts against the limits.
func (l *Lease) RecordResend(ctx context.Context, caller protocol.Scope, access *Access) error {
	return l.changePayment(ctx, l.ledger.write, func(v View, p *Payment) (Event, error) {
		if p.State == Released {
			return Event{}, fault.Ledger.New("payment %s was released a moment ago", p.ID).WithReason(reason.Raced)
		}
		if err := l.checkOwned(v); err != nil {
			return Event{}, err
		}
		if err := l.recordVoucherResend(v, *p); err != nil {
			return Event{}, err
		}
		p.sends++
		return Event{Kind: "resent"}, v.CheckReuse(p.ID, caller, access)
	})
}

// CheckReuse refuses to let a payment go out again while payments are paused, if the caller's token has
// ended, or if the rules now deny it to either the agent that signed it or the caller with this scope.
func (v View) CheckReuse(payment string, caller protocol.Scope, access *Access) error {
	if err := v.CheckAccess(access, caller.Server); err != nil {
		return err
	}
	if err := v.CheckNotPaused(); err != nil {
		return err
	}
	quote, _ := v.Quote(payment)
	quote.PathDigest = caller.PathDigest // a stored quote has none
	if _, err := v.Decide(quote); err != nil {
		return err
	}
	quote.Scope = caller
	_, err := v.Decide(quote)
	return err
}

// changePayment updates the purchase's payment, from how it now stands in the ledger.
func (l *Lease) changePayment(ctx context.Context, write writer, change func(View, *Payment) (Event, error)) error {
	var after Payment
	err := write(ctx, func(v View) error {
		before, found := v.lookUpPayment(l.paymentID())
		if !found {
			return fault.Ledger.New("payment %s is missing from the ledger", l.paymentID())
		}
		after = before
		event, err := change(v, &after)
		if err != nil {
			return err
		}
		v.updatePayment(before, after, event)
		v.chargeEvent(l.digest.Holder, after, event)
		return nil
	})
	if err == nil {
		l.Payment = &after
	}
	return err
}

// RecordFree saves a good result that took no payment, if the purchase has a name, and ends the lease.
// It refuses if the purchase is an agent's whose storage is full.
func (l *Lease) RecordFree(result json.RawMessage) error {
	return l.recordUnderName(storedResult{id: l.key, body: result})
}

func (l *Lease) recordUnderName(result storedResult) error {
	if l.name == "" || result.body == nil {
		return nil
	}
	var full error
	err := withRetry(l.ledger.write)(context.Background(), func(v View) error {
		takenOver := l.checkOwned(v) != nil
		if takenOver {
			return nil
		}
		if result.payment == "" { // what was paid for is always kept
			full = v.makeStorageRoom(l.digest.Holder)
		}
		if full == nil {
			l.storeResult(v, result)
		}
		l.vacate(v)
		return nil
	})
	l.stop(err)
	return cmp.Or(err, full)
}

// RecordPrepaid is RecordFree for a result that used up some of an earlier payment's credit.
// With no name too it is saved, and the lease then lasts until Ack or End.
func (l *Lease) RecordPrepaid(result json.RawMessage, credit Payment, reuse Reuse) error {
	stored := storedResult{id: l.key, body: result, reuse: reuse, payment: credit.ID}
	if l.name != "" || result == nil {
		return l.recordUnderName(stored)
	}
	err := withRetry(l.ledger.write)(context.Background(), func(v View) error {
		l.storeResult(v, stored)
		l.store(v, credit.ID, millis(v.Now().Add(rerunWindow)))
		v.dropExpired()
		return nil
	})
	if err == nil {
		l.startRenewing()
	}
	return err
}

// storedResult is a result on its way into the ledger.
type storedResult struct {
	// id is that of a payment, or the key of a purchase whose result took no new one.
	id   string
	body []byte
	// reuse and the payment that bought it are set for a result that may be reused.
	reuse   Reuse
	payment string
}

func (l *Lease) storeResult(v View, r storedResult) {
	keepUntil := forever
	if l.name == "" {
		keepUntil = millis(v.Now().Add(max(resultRetention, r.reuse.MaxAge)))
	}
	if l.digest.Holder != "" {
		v.refundStorage(`results`, ` WHERE id = $1`, r.id) // this one may replace another
	}
	size := v.chargeStorage(l.digest.Holder, len(r.body))
	v.tx.Exec(`INSERT INTO results (id, keep_until, body, reuse_key, payment, bought, holder, size)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE
		SET keep_until = $2, body = excluded.body, reuse_key = $4, payment = $5, bought = $6, size = $8`,
		r.id, keepUntil, r.body, r.reuse.Key, r.payment, millis(v.Now()), l.digest.Holder, size)
}
