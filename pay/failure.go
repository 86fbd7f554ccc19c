package pay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/internal/text"
	"x402.example/x402/protocol"
)

// classifyFailure says why a paid attempt brought no good result. The failure is nil if it did.
// It keeps only the words of other errors, whose own codes would say that nothing was paid.
func classifyFailure(reply Reply, err error) (code fault.Code, failure error) {
	notSettled := reply.Receipt != nil && !reply.Receipt.Success
	switch {
	case errors.Is(err, context.Canceled):
		return fault.OutcomeUnknown, errors.New("interrupted while waiting for the result")
	case err != nil:
		return fault.OutcomeUnknown, errors.New(err.Error())
	case reply.Challenge == nil && reply.Failure == nil:
		return code, nil
	case reply.Challenge == nil && !notSettled:
		return fault.PaidToolError, errors.New(reply.Failure.Error())
	}

	why := refusalReason(reply)
	refusal := protocol.ParseRefusal(why)
	switch {
	case refusal == protocol.Pending:
		return fault.PaymentPending, fmt.Errorf("the server says that settlement is still pending (%s)", why)
	case refusal == protocol.Unfunded && !isAboutChannel(reply.Challenge):
		return fault.PaymentUnfunded, fmt.Errorf("the server says that the wallet has insufficient funds (%s)", why)
	case reply.Challenge != nil:
		return fault.PaymentRejected, fmt.Errorf("the server asked for payment again (%s)", why)
	}
	return fault.PaymentRejected, fmt.Errorf("the server says that settlement failed (%s)", why)
}

// errAlreadyCashed is the failure of a settled payment that was sent again, and refused.
func errAlreadyCashed(reply Reply) error {
	const format = "the server took the payment earlier, and has kept no result for it (%s)"
	return fmt.Errorf(format, refusalReason(reply))
}

func refusalReason(reply Reply) string {
	var inReceipt, inChallenge string
	if r := reply.Receipt; r != nil && !r.Success {
		inReceipt = strings.TrimSpace(r.ErrorReason + " " + r.ErrorMessage)
	}
	if reply.Challenge != nil {
		inChallenge = reply.Challenge.Error
	}
	return text.Short(cmp.Or(inReceipt, inChallenge, "it gave no reason"), 300)
}

// explainFailure gives the error for a paid attempt that brought no good result.
func (c *checkout) explainFailure(code fault.Code, failure error, reply Reply) error {
	p := *c.out.Payment
	details := fault.Details{Network: string(p.Network), Asset: p.Symbol, Address: string(p.Payer), Until: p.Expires}
	wanted := c.deniedValidity(reply, p)
	switch {
	case p.IsVoucher():
		details.Reason = reason.VoucherHeld
	case wanted > 0:
		details.Reason, details.Period = reason.ShortLived, protocol.FormatDuration(wanted)
	case code == fault.PaymentRejected && !c.out.Signed:
		details.Reason = reason.ResendRejected
	default:
		details.Reason = reason.Resendable
	}
	if code == fault.PaymentUnfunded && p.State == budget.Held && !p.Expires.IsZero() {
		return code.New("Not enough %s. %s of your budget is reserved until %s for payment %s, which was refused: %w",
			p.Symbol, p.Amount, p.Expires.Local().Format("15:04"), p.ID, failure).WithDetails(details)
	}
	return code.New("%s, but the request failed: %w", moneyStatus(code, p), failure).WithDetails(details)
}

// deniedValidity gives the MaxValidity that would satisfy a server which has refused a payment as short-lived,
// in whole hours or days. It is zero if the refusal has another cause, or the payment lived as long as was asked.
func (c *checkout) deniedValidity(reply Reply, p budget.Payment) time.Duration {
	if protocol.ParseRefusal(refusalReason(reply)) != protocol.ShortLived {
		return 0
	}
	var wanted time.Duration
	for _, raw := range c.out.Challenge.Accepts {
		offer, err := c.out.Challenge.ParseOffer(raw)
		if err == nil && offer.Network == p.Network && offer.Scheme == p.Scheme {
			wanted = max(wanted, wantedValidity(offer))
		}
	}
	if p.Network.Family() == protocol.Solana || wanted-p.Expires.Sub(p.Time) < time.Minute {
		return 0
	}
	unit := time.Hour
	if wanted > protocol.Day {
		unit = protocol.Day
	}
	return wanted.Truncate(unit) + unit
}

// explainExpired gives the error for an expired payment that was sent again, and failed with this code.
func explainExpired(code fault.Code, p budget.Payment, chainErr error) error {
	status := moneyStatus(code, p)
	switch {
	case p.State == budget.Settled:
		return fault.PaidNoResult.New("%s for this request, but the result was lost", status).
			WithDetails(fault.Details{Reason: reason.ExpiredSettled, ID: p.ID})
	case p.Network == protocol.Demo:
		return fault.OutcomeUnknown.New("%s for this request, and no result came", status).WithReason(reason.ExpiredNoChain)
	case chainErr != nil:
		return fault.OutcomeUnknown.New("%s for this request, and the chain could not be asked: %s", status, chainErr).
			WithReason(reason.ExpiredUnchecked)
	}
	return fault.OutcomeUnknown.New("%s for this request: the chain has yet to show that it expired unused", status).
		WithReason(reason.ExpiredNotFinal)
}

// moneyStatus says whether the money has moved, after an attempt that failed with this code.
func moneyStatus(code fault.Code, p budget.Payment) string {
	switch {
	case p.State == budget.Settled:
		return fmt.Sprintf("you paid %s (payment %s)", p.Amount, p.ID)
	case code == fault.PaymentUnfunded:
		return fmt.Sprintf("%s of your budget is reserved (payment %s, refused for lack of %s)", p.Amount, p.ID, p.Symbol)
	case p.IsVoucher(): // its Amount leaves out what earlier vouchers had signed for
		return fmt.Sprintf("%s may have been taken (payment %s)", p.Price, p.ID)
	}
	return fmt.Sprintf("%s may have been taken (payment %s)", p.Amount, p.ID)
}
