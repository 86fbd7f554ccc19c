package paywall

import (
	"context"
	"encoding/json"
	"maps"
	"math/big"
	"time"

	"github.com/tidwall/gjson"

	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

// CaptureWindow is how long an escrow holds a payment, and so how long a seller may be down without losing a charge.
const CaptureWindow = 24 * time.Hour

// addEscrowTerms completes an AuthCapture offer, but for its deadlines, which move with the clock.
func (w *Wall) addEscrowTerms(ctx context.Context, o *offer) (err error) {
	extra := o.wire.Extra
	delete(extra, "operators") // the facilitator's list, and no term of an offer
	for name, value := range map[string]string{"feeRecipient": `"0x0000000000000000000000000000000000000000"`, "minFeeBps": "0", "maxFeeBps": "0"} {
		if extra[name] == nil {
			extra[name] = json.RawMessage(value)
		}
	}
	extra["paymentFlow"], extra["captureMode"] = encode("escrow"), encode("sync")
	if o.deferred {
		extra["captureMode"] = encode("deferred")
	}
	switch {
	case extra["authCaptureEscrow"] != nil:
		return fault.Usage.New("only the default escrow can be sold through")
	case w.config.Authorizer != nil:
		if o.authorizer, err = w.config.Authorizer.Unlock(ctx); err == nil {
			extra["receiverAuthorizer"] = encode(o.authorizer.Address())
		}
	case extra["receiverAuthorizer"] == nil:
		return fault.Usage.New("auth-capture needs a key to sign captures with, as the facilitator %s does not offer to", w.config.Facilitator)
	}
	return err
}

// at gives the offer as it stands at a time. That is the same for a whole minute.
func (o *offer) at(now time.Time) *offer {
	if !o.escrowed() {
		return o
	}
	return o.until(now.Truncate(time.Minute).Add(CaptureWindow))
}

// asAccepted gives an escrow's offer with the deadline that a payer signed. It is nil
// unless we could have offered that lately: a payer must not choose how long we have.
func (o *offer) asAccepted(accepted gjson.Result, now time.Time) *offer {
	deadline := time.Unix(accepted.Get("extra.captureDeadline").Int(), 0)
	if left := deadline.Sub(now); left < CaptureWindow-maxTimeout || left > CaptureWindow+clockSlack {
		return nil
	}
	return o.until(deadline)
}

func (o *offer) until(deadline time.Time) *offer {
	dated, wire := *o, o.wire
	wire.Extra = maps.Clone(wire.Extra)
	wire.Extra["captureDeadline"], wire.Extra["refundDeadline"] = encode(deadline.Unix()), encode(deadline.Unix())
	dated.Raw = encode(wire)
	return &dated
}

// makeInEscrow is a sale whose price is locked before the handler runs. Once that is
// tried, the claim is kept whatever happens: an escrow takes a payment only once.
func (s *sale) makeInEscrow(ctx context.Context, handler Handler) (json.RawMessage, error) {
	w := s.tool.wall
	void, err := s.order(new(big.Int))
	// The return is recorded first, so that no crash leaves the payer's money locked.
	if w.warn(ctx, "signing for an escrow", err) || !s.owe(ctx, void) && w.collector != nil {
		s.release(ctx)
		return s.tool.reject(ctx, ReasonUnavailable), nil
	}
	funding := w.settle(ctx, s.asSigned)
	if !funding.Success {
		return s.withhold(ctx, funding), nil
	}
	result, failure := s.work(ctx, handler)
	amount, capture := s.amount(), void
	if failure == nil {
		if capture, err = s.order(amount); err != nil {
			failure = &Cancellation{Reason: SettlementFailed, Err: err}
		}
	}
	switch {
	case failure != nil:
		receipt := s.giveBack(ctx, void, funding)
		if s.cancel(ctx, *failure); failure.Err != nil {
			return nil, failure.Err
		}
		return withReceipt(result, receipt), nil
	case amount.Sign() == 0:
		return s.deliver(ctx, result, amount, s.giveBack(ctx, void, funding), false), nil
	}
	capture.Remainder = &void.Request
	if amount.Cmp(s.offer.Amount) == 0 {
		capture.Remainder = nil
	}
	if s.owe(ctx, capture) && s.offer.deferred {
		return s.deliverOnCredit(ctx, result, amount, funding), nil
	}
	receipt := w.settle(ctx, capture.Request)
	switch {
	case receipt.Success:
		s.debt.conclude(ctx, receipt)
		return s.deliver(ctx, result, amount, receipt, false), nil
	case inDoubt(receipt):
		s.debt.handOver(ctx, firstRetry)
	default:
		s.giveBack(ctx, void, funding)
	}
	return s.reportFailure(ctx, receipt), nil
}

// giveBack returns all that is in escrow: now, or else through the journal.
func (s *sale) giveBack(ctx context.Context, void Debt, funding *protocol.Receipt) *protocol.Receipt {
	s.owe(ctx, void)
	receipt := s.tool.wall.settle(ctx, void.Request)
	if s.complete(receipt); receipt.Success {
		s.debt.clear(ctx)
		receipt.Amount = "0"
		return receipt
	}
	s.debt.handOver(ctx, firstRetry)
	s.tool.wall.log.WarnContext(ctx, "an escrowed payment is not returned yet", "payer", s.Payer, "reason", receipt.ErrorReason)
	receipt.Extra = encode(map[string]string{"depositTransaction": funding.Transaction, "depositAmount": s.offer.wire.Amount})
	return receipt
}
