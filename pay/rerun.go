package pay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

// Saved gives a named purchase's saved result, as Buy would, if it has one. It calls no server, and waits for nobody.
func (p *Payer) Saved(ctx context.Context, purchase Purchase) (out Outcome, err error) {
	if purchase.ID == "" {
		return out, nil
	}
	err = p.Ledger.Look(ctx, func(v budget.View) error {
		saved, err := v.Saved(purchase.ID, purchase.Digest())
		if saved.Result != nil {
			out = Outcome{Result: saved.Result, Payment: saved.Payment, Replayed: true}
		}
		return err
	})
	if err = cmp.Or(err, p.sameWallet(purchase.ID, out.Payment)); err != nil {
		return Outcome{}, err
	}
	return out, nil
}

// replay takes the turn at a named purchase, and ends it if it already has a result.
func (b *buying) replay(ctx context.Context) (done bool, err error) {
	if b.ID == "" {
		return false, nil
	}
	if b.DryRun {
		if !b.PayAgain {
			b.out, err = b.payer.Saved(ctx, b.Purchase)
		}
		return b.out.Replayed, err
	}
	if b.turn, err = b.payer.Ledger.Named(ctx, b.ID, b.request, b.PayAgain); err != nil {
		return true, err
	}
	if err := b.payer.sameWallet(b.ID, b.turn.Payment); err != nil || b.turn.Result == nil {
		return false, err
	}
	b.out = Outcome{Result: b.turn.Result, Payment: b.turn.Payment, Replayed: true}
	return true, nil
}

func (p *Payer) sameWallet(id string, earlier *budget.Payment) error {
	if earlier != nil && earlier.State != budget.Released {
		if account, err := p.account(earlier.Network); err == nil && account.Address() != earlier.Payer {
			return fault.IDConflict.New("id %q already names a purchase by another wallet, %s", id, earlier.Payer).
				WithHint("Give each purchase an id of its own.")
		}
	}
	return nil
}

// rerun deals with an earlier payment for this purchase. Only one that was released, or PayAgain, leads on to a new signature.
func (b *buying) rerun(ctx context.Context) (done bool, err error) {
	if b.DryRun {
		return false, nil
	}
	ledger := b.payer.Ledger
	if b.turn == nil {
		if b.turn, err = ledger.Unnamed(ctx, b.request, b.mine); err != nil {
			return true, err
		}
	}
	earlier := b.turn.Payment
	if earlier == nil || earlier.State == budget.Released || b.PayAgain {
		return false, nil
	}
	now, err := ledger.Now(ctx)
	if err != nil {
		return true, err
	}
	var unasked error
	// Some signatures die well before the time that is recorded for them: a Solana one with its blockhash.
	if !now.Before(earlier.Expires) || now.Sub(earlier.Time) > time.Minute {
		timed, cancel := context.WithTimeout(ctx, chainWait)
		defer cancel()
		_, unasked = b.payer.Reconcile(timed, []budget.Payment{*earlier})
		if err := b.turn.Refresh(ctx); err != nil {
			return true, err
		}
	}
	switch earlier = b.turn.Payment; {
	case earlier.State == budget.Released:
		return false, nil
	case !now.Before(earlier.Expires):
		b.out.Payment = earlier
		return true, noResult(*earlier, unasked)
	}
	return true, b.resend(ctx, earlier.Expires.Sub(now))
}

// resend delivers the purchase's payment again, which has this long to live.
func (b *buying) resend(ctx context.Context, life time.Duration) error {
	var quote protocol.Quote
	err := b.payer.Ledger.Look(ctx, func(v budget.View) error {
		quote = v.Signature(b.turn.Payment.ID).Quote
		return nil
	})
	if err != nil {
		return err
	}
	if err := b.payer.ownPolicies(quote); err != nil { // a caller's code never runs under the ledger's lock
		return err
	}
	signature, err := b.turn.Resend(ctx, b.mayReuse)
	if err != nil {
		return err
	}
	return b.deliver(ctx, paid{Attempt{Challenge: b.out.Challenge, Payment: signature.Wire}, life})
}

func (b *buying) mine(p budget.Payment) bool {
	account, err := b.payer.account(p.Network)
	return err == nil && account.Address() == p.Payer
}

// mayReuse checks that a signature may go out again. It needs no new consent and no new room.
func (b *buying) mayReuse(v budget.View, q protocol.Quote) error {
	if q.Server != b.Server {
		return fault.PolicyDenied.New("the earlier payment was for %s, and the request now leads to %s", q.Server, b.Server).
			WithHint("To pay the new server as well, add --pay-again.")
	}
	if err := b.secure(); err != nil {
		return err
	}
	// The agent that signed and the one that asks now must both be allowed.
	_, signer := decide(v, q)
	q.Scope = b.Scope
	_, asker := decide(v, q)
	return cmp.Or(signer, asker, b.narrow(q, v.Now()))
}

// drawCredit sends the last payment again to a server that treats it as prepaid credit.
func (b *buying) drawCredit(ctx context.Context) (done bool, err error) {
	if !b.Prepaid || b.DryRun || b.PayAgain {
		return false, nil
	}
	var credit budget.Payment
	var signature budget.Signature
	err = b.payer.Ledger.Look(ctx, func(v budget.View) error {
		var found bool
		if credit, found = v.Credit(b.Scope); !found || !b.mine(credit) {
			return nil
		}
		signature = v.Signature(credit.ID)
		return cmp.Or(v.Unpaused(), b.mayReuse(v, signature.Quote))
	})
	if err != nil || signature.Wire == nil {
		return false, err
	}
	if err := b.payer.ownPolicies(signature.Quote); err != nil {
		return true, err
	}
	if done, err = b.try(ctx, Attempt{Challenge: b.out.Challenge, Payment: signature.Wire}); done {
		b.out.Payment = &credit
	}
	// A credit that is still held may have been cashed by this very attempt.
	if err != nil && credit.State == budget.Held && !errors.Is(err, ErrNotSent) {
		return true, fault.OutcomeUnknown.New("%s; %s", err, fate(credit))
	}
	return done, err
}
