package budget

import (
	"context"
	"errors"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/internal/sqldb"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

// reservationTerm is how long a signer may take. Then its reservation frees itself, as it does if its process dies.
const reservationTerm = 2 * time.Minute

// ErrContended says that a payment under way has what this one needs: the last of a limit, or a permit's nonce.
// Nothing was recorded. Wait, and start again from Reserve.
var ErrContended = errors.New("another payment under way has what this one needs")

// Intent is a payment that has consent, and is about to be signed.
type Intent struct {
	Quote protocol.Quote
	Run   Run
	// Consent must satisfy the rules as they stand when the payment is recorded.
	Consent policy.Consent
	// Access is the token that it is made with, if any.
	Access *Access
	// Channels bears only on a quote that is paid through a channel.
	Channels ChannelChoice

	// voucher is set by Reserve, for such a quote.
	voucher *Voucher
}

// Reservation is room under the limits, set aside while a signer works. It must be committed or cancelled.
//
// It keeps a signer from being asked for a payment that could not be sent. The limits do not
// depend on it, since Commit checks everything again. So it is written without waiting for the disk.
type Reservation struct {
	// Time is when it was made, by the ledger's clock. The signature's life starts then.
	Time time.Time

	lease  *Lease
	intent Intent
	// id is that of its row. One from ReserveAtCommit has none.
	id        string
	committed bool
}

// Reserve sets room aside, if nothing is paused, the rules allow the payment and its price fits every limit.
func (l *Lease) Reserve(ctx context.Context, intent Intent) (*Reservation, error) {
	r := &Reservation{lease: l, intent: intent, id: newID()}
	plan := append(l.admitPlan(intent), l.roomPlan()...)
	write := l.ledger.plannedUnsynced(plan)
	if intent.Channels.New != nil {
		write = l.ledger.planned(plan) // without its configuration, a channel's money is lost
	}
	err := write(ctx, func(v View) error {
		r.intent = intent // an earlier run may have planned another voucher
		if err := r.reserveChannel(v); err != nil {
			return err
		}
		headroom, err := l.admit(v, r.intent)
		if err != nil {
			return err
		}
		if err := r.checkRoom(v, headroom); err != nil {
			return err
		}
		r.Time = v.Now()
		v.insertReservation(r)
		return nil
	})
	if err != nil {
		l.freeStorageAfter(ctx, err)
		return nil, err
	}
	return r, nil
}

// ReserveAtCommit is Reserve for a key in this process, which signs at once and loses nothing by signing in vain.
// It spares a transaction: no room is set aside, and Commit makes the checks. A channel needs Reserve.
func (l *Lease) ReserveAtCommit(intent Intent) *Reservation {
	return &Reservation{Time: l.ledger.db.Now(), lease: l, intent: intent}
}

func (r *Reservation) isDeferred() bool { return r.id == "" }

// checkRoom refuses a payment that needs the room of others' reservations, or whose result could not be kept.
func (r *Reservation) checkRoom(v View, headroom Headroom) error {
	others := v.pruneReservations()
	if !v.fitsBesideLive(others, headroom, r.intent.cost()) {
		return ErrContended
	}
	return v.makeStorageRoom(r.lease.digest.Holder)
}

// SignerContext bounds a signer by the life of the reservation.
func (r *Reservation) SignerContext(ctx context.Context) (context.Context, context.CancelFunc) {
	late := fault.KeyStore.New("nothing was paid: the signer did not answer in %s", reservationTerm)
	return context.WithTimeoutCause(ctx, reservationTerm, late)
}

// Cancel gives the room back, unless the reservation has been committed. It waits for the ledger only a moment.
func (r *Reservation) Cancel() {
	if r.committed || r.isDeferred() {
		return
	}
	ledger := r.lease.ledger
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	err := ledger.writeUnsynced(ctx, func(v View) error {
		v.deleteReservation(r.id)
		if voucher := r.Voucher(); voucher != nil {
			v.releaseChannel(voucher.Channel.ID, r.lease.token)
		}
		return nil
	})
	if err != nil {
		_ = ledger.db.Resign() // as in Lease.stop; if this fails too, the reservation runs out
	}
}

// admit is the one check that a new payment must pass. It counts payments, and no reservations.
func (l *Lease) admit(v View, intent Intent) (Headroom, error) {
	if err := l.checkOwned(v); err != nil {
		return nil, err
	}
	if err := v.CheckNotPaused(); err != nil {
		return nil, err
	}
	quote := intent.Quote
	if err := v.CheckAccess(intent.Access, quote.Server); err != nil {
		return nil, err
	}
	verdict, err := v.Decide(quote)
	if err != nil {
		return nil, err
	}
	if !verdict.SatisfiedBy(intent.Consent) {
		return nil, fault.NobodyToAsk.New("the rules changed a moment ago, and this payment now needs consent").
			WithReason(reason.Raced)
	}
	headroom := v.Headroom(quote.Scope, intent.Run, quote.Network.Test()).SeenBy(intent.Access)
	if intent.Access != nil && !headroom.hasAllowance() {
		return nil, fault.BudgetExceeded.New("this agent has no budget: its owner has removed the limit")
	}
	if intent.voucher != nil {
		return headroom, v.admitVoucher(intent.voucher, quote, headroom)
	}
	return headroom, v.CheckFits(headroom, quote.Price)
}

// reservationRow is what others need to know of a reservation.
type reservationRow struct {
	scope   protocol.Scope
	id, run string
	test    bool
	amount  protocol.USD
	// process made it, and it lasts until expires.
	process, expires int64
}

const reservationColumns = scopeColumns + `, id, run, test, amount, process, expires`

var reservationsLookup = sqldb.Lookup{Table: "reservations", SQL: `SELECT ` + reservationColumns + ` FROM reservations`}

func (v View) insertReservation(r *Reservation) {
	q := r.intent.Quote
	v.tx.Exec(`INSERT INTO reservations (`+reservationColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		q.Server, q.SavedAs, q.Tool, q.Agent, q.PathDigest,
		r.id, r.intent.Run.Key, q.Network.Test(), int64(r.intent.cost()),
		v.tx.Self(), millis(r.Time.Add(reservationTerm)))
}

func (v View) deleteReservation(id string) { v.tx.Exec(`DELETE FROM reservations WHERE id = $1`, id) }

// fitsBesideLive asks whether the reserving processes are alive only if the answer could matter.
func (v View) fitsBesideLive(reservations []reservationRow, headroom Headroom, price protocol.USD) bool {
	if fitsBeside(reservations, headroom, price) {
		return true
	}
	var live []reservationRow
	for _, r := range reservations {
		if v.tx.Alive(r.process) {
			live = append(live, r)
		}
	}
	return fitsBeside(live, headroom, price)
}

// pruneReservations deletes those that have expired, and returns the rest.
func (v View) pruneReservations() (unexpired []reservationRow) {
	var expired []string
	now := millis(v.Now())
	for scan := range v.tx.Lookup(reservationsLookup) {
		var r reservationRow
		scan(scopeFields(&r.scope, &r.id, &r.run, &r.test, (*int64)(&r.amount), &r.process, &r.expires)...)
		if r.expires > now {
			unexpired = append(unexpired, r)
		} else {
			expired = append(expired, r.id)
		}
	}
	for _, id := range expired {
		v.deleteReservation(id)
	}
	return unexpired
}

func fitsBeside(reservations []reservationRow, headroom Headroom, price protocol.USD) bool {
	for _, usage := range headroom {
		if usage.Period == PerCall {
			continue
		}
		left := usage.Left
		covers := coveredBy(usage.Scope)
		for _, r := range reservations {
			inRun := usage.run == "" || usage.run == r.run
			if inRun && r.test == usage.Test() && covers(r.scope) {
				left -= r.amount
			}
		}
		if price > left {
			return false
		}
	}
	return true
}
