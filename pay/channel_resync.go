package pay

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/internal/throttle"
	"x402.example/x402/protocol"
	"x402.example/x402/scheme"
)

// A purchase whose voucher brings no result stays with that channel. Its next voucher there first uses
// what the last one signed for, so however many it takes, its price is at risk once.

const (
	// maxResyncs is how often one call goes on after its voucher was refused.
	maxResyncs = 6
	// busyDelay is the first wait for a channel that the server says is busy. It doubles.
	busyDelay = 250 * time.Millisecond
)

// finishVoucher is the end of sendPayment for a voucher: it records the attempt, and goes on if the refusal allows.
func (c *checkout) finishVoucher(ctx context.Context, sent Attempt, reply Reply, ended budget.Attempt) (bool, error) {
	refusal := scheme.ParseChannelRefusal(reply.Challenge, c.channel.sent.Channel)
	ended.Channel, ended.GoesOn = c.readChannelReply(ctx, reply, ended, refusal)
	ended.GoesOn = ended.GoesOn && c.channel.resyncs < maxResyncs && ctx.Err() == nil
	recorded := c.record(ended)
	c.payer.channelFreed.wake()
	if !ended.GoesOn || !recorded {
		return false, nil
	}

	c.channel.resyncs++
	c.out.Challenge = sent.Challenge // the new one's offers carry the channel's state, which is not to be echoed
	c.SignIn = nil                   // its nonce is used
	if refusal.Reason == scheme.BelowClaimed {
		if _, err := c.updateSentChannel(ctx); err != nil {
			return false, nil //nolint:nilerr // the server's refusal stands
		}
	}
	refused := *c.out.Payment
	return true, c.explainResync(c.resync(ctx), ended.Failure, refused)
}

func (c *checkout) resync(ctx context.Context) error {
	done, err := c.resumeVoucher(ctx)
	if done || err != nil {
		return err
	}
	return c.payAnew(ctx)
}

// readChannelReply says what an answer means for the channel, and whether another attempt could succeed.
func (c *checkout) readChannelReply(
	ctx context.Context, reply Reply, ended budget.Attempt, refusal scheme.ChannelRefusal,
) (said budget.ChannelReply, goOn bool) {
	channel := c.channel.sent
	if ended.Failure == nil || reply.Receipt != nil && reply.Receipt.Success {
		said.Charged = scheme.ParseChannelReceipt(reply.Receipt, channel.Channel).Charged
		return said, false
	}
	said.MayBeRunning = gatewayGaveUp(reply)
	backOff := busyDelay << c.channel.resyncs

	switch refusal.Reason {
	case scheme.WrongTotal:
		said.Charged = refusal.Charged
		if said.Charged == nil {
			said.Charged = c.chargedWithoutRecord(ctx)
		}
		if said.Charged != nil && said.Charged.Cmp(channel.Charged) == 0 {
			said.BusyFor = backOff // how some servers say that a call is still running
		}
		return said, said.Charged != nil
	case scheme.ChannelBusy:
		said.BusyFor = backOff
		return said, true
	case scheme.BelowClaimed:
		return said, true
	case scheme.ExceedsBalance:
		_, err := c.updateSentChannel(ctx)
		said.Unfunded = err == nil
		return said, err == nil
	case scheme.DepositFailed:
		said.Deposit = c.judgeFailedDeposit(ctx)
		return said, said.Deposit != budget.DepositUnanswered
	case scheme.DepositTooSmall:
		said.Deposit = budget.DepositRefused
		goOn = !c.channel.needsMinDeposit
		c.channel.needsMinDeposit = true
		return said, goOn
	default:
		return said, false
	}
}

// gatewayGaveUp reports whether a reply is a gateway's, behind which the server may still be working on the request.
func gatewayGaveUp(reply Reply) bool {
	gateway := throttle.RefusalIn(reply.Failure)
	return gateway != nil && !gateway.Busy()
}

// chargedWithoutRecord is the total of a server that names none: having lost its records, it starts from what it
// has claimed. It is nil if that is not known, or is the total that was just refused.
func (c *checkout) chargedWithoutRecord(ctx context.Context) *big.Int {
	channel, err := c.updateSentChannel(ctx)
	if err != nil || channel.Chain.Claimed.Cmp(c.channel.sent.Charged) == 0 {
		return nil
	}
	return channel.Chain.Claimed
}

// judgeFailedDeposit says what to take a deposit for that the chain would refuse. Most often it has been made already.
func (c *checkout) judgeFailedDeposit(ctx context.Context) budget.DepositAnswer {
	channel, err := c.updateSentChannel(ctx)
	switch {
	case err != nil:
		return budget.DepositMade // the voucher alone will tell
	case channel.Chain.Balance.Cmp(c.channel.sent.Balance()) > 0, c.channel.sentEarlierDeposit:
		return budget.DepositRefused
	}
	return budget.DepositUnanswered // a new one would fare no better
}

// updateSentChannel asks the chain about the channel of the purchase's voucher.
func (c *checkout) updateSentChannel(ctx context.Context) (budget.Channel, error) {
	ctx, cancel := context.WithTimeout(ctx, chainWait)
	defer cancel()
	var channel budget.Channel
	err := c.payer.Ledger.View(ctx, func(v budget.View) error {
		channel, _ = v.Channel(c.channel.sent.ID) // no channel with a voucher is ever deleted
		return nil
	})
	if err != nil {
		return channel, err
	}
	c.channel.updated = append(c.channel.updated, channel.ID)
	update, err := c.payer.UpdateChannel(ctx, channel)
	return update.Channel, err
}

// resumeVoucher is resendEarlier for a voucher. If it is not done, the purchase goes on to sign another.
func (c *checkout) resumeVoucher(ctx context.Context) (done bool, err error) {
	c.channel.only = ""
	standing, err := c.awaitStanding(ctx)
	if err == nil && (standing == budget.VoucherOutdated || standing == budget.VoucherStranded) {
		_, _ = c.updateSentChannel(ctx) // with no answer, the ledger's record stands
		standing, err = c.awaitStanding(ctx)
	}
	if err != nil {
		return true, err
	}
	switch standing {
	case budget.VoucherSpare:
		return false, nil
	case budget.VoucherStranded:
		return true, c.explainStranded()
	case budget.VoucherCurrent:
		defer c.lease.ReleaseChannel()
		if c.isStillOffered(*c.lease.Payment) {
			return true, c.resend(ctx, c.lease.Payment.ID)
		}
	default:
	}
	c.channel.only = c.channel.sent.ID
	return false, nil
}

// awaitStanding waits until the channel of the purchase's voucher is free, unless that can make no difference.
func (c *checkout) awaitStanding(ctx context.Context) (budget.Standing, error) {
	for {
		freed := c.payer.channelFreed.next()
		standing, channel, err := c.lease.ResumeVoucher(ctx)
		if errors.Is(err, fault.PaidNoResult) {
			c.out.Payment = c.lease.Payment
		}
		if err != nil || standing != budget.VoucherBusy {
			c.channel.sent = channel
			return standing, err
		}
		now, err := c.payer.Ledger.Now(ctx)
		if err != nil {
			return standing, err
		}
		err = c.awaitChannel(ctx, channel, now, freed)
		if errors.Is(err, fault.Unreachable) {
			return standing, c.explainStillRunning(fault.Of(err))
		}
		if err != nil {
			return standing, err
		}
	}
}

func (c *checkout) explainStillRunning(busy *fault.Error) error {
	c.out.Payment = c.lease.Payment
	err := fault.OutcomeUnknown.New("%s: %s", moneyStatus(fault.OutcomeUnknown, *c.out.Payment), busy.Message)
	err.RetryAt = busy.RetryAt
	return err.WithReason(reason.ChannelBusy)
}

// isStillOffered reports whether the server still asks for what a voucher was signed for.
func (c *checkout) isStillOffered(p budget.Payment) bool {
	return slices.ContainsFunc(c.out.Challenge.Accepts, func(raw json.RawMessage) bool {
		q, err := c.quote(raw, time.Now())
		q.Payer = p.Payer
		return err == nil && q.Price == p.Price && c.channel.sent.Serves(q)
	})
}

// explainStranded refuses to pay anew while the seller may claim a voucher of a closed channel, or once it has.
func (c *checkout) explainStranded() error {
	p := c.lease.Payment
	c.out.Payment = p
	code := fault.OutcomeUnknown
	if p.State == budget.Settled {
		code = fault.PaidNoResult
	}
	id := c.channel.sent.ID
	return code.New("%s, but the request brought no result, and its channel %.10s is closed", moneyStatus(code, *p), id).
		WithDetails(fault.Details{Reason: reason.VoucherStranded, ID: id})
}

// explainResync keeps an error from saying that nothing was paid, while a voucher that was refused still counts.
func (c *checkout) explainResync(err, refusal error, refused budget.Payment) error {
	if err == nil || refused.Amount == 0 || fault.Of(err).Code.Exit() == fault.ExitPaid {
		return err
	}
	if p := c.lease.Payment; p.ID == refused.ID && p.State == budget.Released {
		c.out.Payment = p
		return err
	}
	status := moneyStatus(fault.PaymentRejected, refused)
	return fault.PaymentRejected.New("%s, but the request failed: %s, and then: %s", status, refusal, err).
		WithDetails(fault.Of(err).Details)
}

// isAboutChannel reports whether a server has refused a voucher for the state of its channel, and not of the wallet.
func isAboutChannel(challenge *protocol.Challenge) bool {
	return scheme.ParseChannelRefusal(challenge, protocol.Channel{}).Reason == scheme.ExceedsBalance
}
