package budget

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// maxArguments bounds the copy of a request that is kept with its payment.
	maxArguments = 64 << 10
	// nodeLag is how long a node may go on reporting a nonce that a settled payment has used.
	nodeLag = 15 * time.Second
	// maxBlockhashAge is short because a Solana payment dies within a minute, long before its recorded expiry.
	maxBlockhashAge = 20 * time.Second
)

// ErrStale says that a signature has used up much of its life before it could be recorded.
// Nothing was recorded. Start again from Reserve.
var ErrStale = errors.New("the signature grew old before it could be recorded")

// Signature is a signed payment that has yet to leave the process.
type Signature struct {
	// Credential is the payment as it is sent.
	Credential json.RawMessage
	// Evidence is the scheme's note of what to ask the chain.
	Evidence json.RawMessage
	// Arguments are those of the request, for the record.
	Arguments json.RawMessage
	// Expires is that of its deposit for a voucher, and zero if it has none.
	Expires time.Time
	// LastHeight is that of a Solana payment's blockhash.
	LastHeight uint64
	// Exclusive names something, such as a permit's nonce, that only one payment under way may use.
	Exclusive string
}

// Commit records a signature as the purchase's payment, held against the limits. It repeats the checks of Reserve
// in the same durable transaction. Only when it returns nil may the signature be sent.
// The Headroom is as it was before this payment.
func (r *Reservation) Commit(ctx context.Context, signature Signature) (Headroom, error) {
	lease := r.lease
	started := time.Now()
	var headroom Headroom
	var payment Payment
	write := lease.ledger.planned(r.commitPlan())
	err := write(ctx, func(v View) (err error) {
		v.expireEarlierBlockhashes(r.intent.Quote.Network, signature.LastHeight)
		if err := r.recheckChannel(v); err != nil {
			return err
		}
		headroom, err = lease.admit(v, r.intent)
		if err != nil {
			return err
		}
		if r.isDeferred() {
			if err := r.checkRoom(v, headroom); err != nil {
				return err
			}
		}
		if r.isStale(signature, v.Now()) {
			return ErrStale
		}
		if r.isContended(v, signature.Exclusive) {
			return ErrContended
		}
		for i := range headroom {
			usage := &headroom[i]
			usage.crossed = usage.meter.noteWarning(r.intent.cost())
			v.saveMeter(usage.meter)
		}
		payment = r.record(v, signature)
		return nil
	})
	if err != nil {
		lease.freeStorageAfter(ctx, err)
		return nil, err
	}
	r.committed = true
	lease.Payment = &payment
	if voucher := r.Voucher(); voucher != nil {
		lease.channel = voucher.Channel.ID
	}
	lease.startRenewing()
	return headroom, lease.releaseIfPaused(started)
}

// record turns the reservation into a payment.
func (r *Reservation) record(v View, signature Signature) Payment {
	p := newPayment(r.intent.Quote, v.Now())
	p.Purchase = r.lease.name
	p.WithToken = r.intent.Access != nil
	p.run = r.intent.Run.Key
	p.exclusive = signature.Exclusive
	p.Expires = asStored(signature.Expires)
	p.countsFrom = p.cashableUntil()
	r.recordVoucher(v, &p, signature)

	quote, err := json.Marshal(r.intent.Quote)
	v.tx.Fail(err)
	arguments := []byte(signature.Arguments)
	if len(arguments) > maxArguments {
		arguments = fmt.Appendf(nil, `"%d bytes, too large to keep"`, len(arguments))
	}
	keepUntil := forever
	if r.lease.name == "" {
		keepUntil = rerunDeadline(p, p.Time)
	}

	if !r.isDeferred() {
		v.deleteReservation(r.id)
	}
	v.insertPayment(p)
	v.watchBlockhash(p, signature.LastHeight)
	v.tx.Exec(`INSERT INTO signatures VALUES ($1, $2, $3, $4, $5)`,
		p.ID, arguments, quote, []byte(signature.Credential), []byte(signature.Evidence))
	length := len(arguments) + len(quote) + len(signature.Credential) + len(signature.Evidence)
	v.chargeRecord(r.lease.digest.Holder, p.ID, length)
	r.lease.store(v, p.ID, keepUntil)
	return p
}

// rerunDeadline is until when a request with no name finds this payment, counting from a time.
func rerunDeadline(p Payment, from time.Time) int64 {
	return max(millis(from.Add(rerunWindow)), millis(p.Expires))
}

// isStale reports whether the server would get less time to settle than it asked for, by enough to matter.
func (r *Reservation) isStale(signature Signature, now time.Time) bool {
	if signature.Expires.IsZero() {
		return false
	}
	maxAge := signature.Expires.Sub(r.Time) / 2
	if signature.LastHeight != 0 {
		maxAge = min(maxAge, maxBlockhashAge)
	}
	// A deferred one's time was reckoned by this machine's clock, which may have jumped.
	fromTheFuture := r.isDeferred() && r.Time.Sub(now) > time.Second
	return fromTheFuture || now.Sub(r.Time) > maxAge
}

// isContended reports whether another payment is using a Signature's Exclusive, or has just used it.
func (r *Reservation) isContended(v View, exclusive string) bool {
	if exclusive == "" {
		return false
	}
	busyElsewhere := func(p purchaseRow) bool { return p.key != r.lease.key && v.isLeased(p) }
	const recent = ` WHERE exclusive_nonce <> '' AND exclusive_nonce = $1
		AND state <> 'released' AND (answered = 0 OR answered >= $2)`
	for _, other := range v.payments(recent, exclusive, millis(r.Time.Add(-nodeLag))) {
		justUsed := other.answeredAt != 0 && other.State == Settled && other.Transaction != ""
		purchases := v.purchasesOf(other)
		if justUsed || slices.ContainsFunc(purchases, busyElsewhere) {
			return true
		}
	}
	return false
}
