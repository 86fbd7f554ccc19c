package pay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math/big"
	"slices"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/fault"
	"x402.example/x402/internal/privilege"
	"x402.example/x402/internal/reason"
	"x402.example/x402/internal/text"
	"x402.example/x402/internal/throttle"
	"x402.example/x402/protocol"
	"x402.example/x402/scheme"
	"x402.example/x402/wallet"
)

const (
	// refundLeaseWait is how long a refund waits for a call on its channel to end.
	refundLeaseWait = 30 * time.Second
	// refundBlockWait is how long the chain may take to show a refund that the seller says it has made.
	refundBlockWait = 30 * time.Second
	refundPoll      = 250 * time.Millisecond
)

// errRefundUnanswered says that a request for a refund has left, and that the seller may be acting on it.
var errRefundUnanswered = errors.New("the seller's answer was lost")

// Refund asks a seller to keep what it has charged of a channel, and to return the rest.
type Refund struct {
	// Channel is the id of one in the ledger. Once the seller is asked, nothing more is paid through it.
	Channel string
	// Account is the channel's payer, which need not be among the Payer's.
	Account wallet.Account
}

// refund is the run of a purchase that has a Refund. Its voucher is never above one that the ledger has recorded,
// so it puts nothing new at risk, and passes no limit, rule or consent.
func (c *checkout) refund(ctx context.Context) error {
	if c.Access != nil || c.DryRun {
		return fault.Usage.New("only the wallet's owner can ask for a refund, and it has no dry run")
	}
	channel, err := c.updateRefundChannel(ctx)
	if err != nil || channel.Refundable().Sign() == 0 {
		return err
	}
	offer, err := c.findRefundOffer(ctx, channel)
	if err != nil {
		return err
	}
	signer, err := c.Refund.Account.Unlock(ctx)
	if err != nil {
		return err
	}

	// Closing comes first, so that a running batch lets go of the channel.
	if _, err := c.payer.Ledger.CloseChannel(ctx, channel.ID); err != nil {
		return err
	}
	lease, err := c.awaitChannelLease(ctx, channel.ID)
	if err != nil {
		return err
	}
	defer lease.End()
	refusal := c.requestRefund(ctx, lease, offer, signer)
	return c.confirmRefund(ctx, refusal)
}

// updateRefundChannel gives the channel as the chain now has it.
func (c *checkout) updateRefundChannel(ctx context.Context) (channel budget.Channel, err error) {
	err = c.payer.Ledger.View(ctx, func(v budget.View) error {
		var found bool
		channel, found = v.Channel(c.Refund.Channel)
		if !found {
			return fault.Usage.New("there is no channel %.70q", c.Refund.Channel)
		}
		return nil
	})
	if err != nil {
		return channel, err
	}
	update, err := c.payer.UpdateChannel(ctx, channel)
	return update.Channel, err
}

// findRefundOffer makes the unpaid attempt, and picks the offer that is for the channel.
func (c *checkout) findRefundOffer(ctx context.Context, channel budget.Channel) (protocol.Offer, error) {
	free, err := c.sendWithoutPaying(ctx, Attempt{})
	if err != nil {
		return protocol.Offer{}, err
	}
	if free {
		return protocol.Offer{}, fault.NoOffer.New("%s no longer asks for payment, so it can take no refund", c.Server)
	}
	if err := c.checkEncrypted(); err != nil {
		return protocol.Offer{}, err
	}
	for _, raw := range c.out.Challenge.Accepts {
		quote, err := c.quote(raw, time.Now())
		quote.Payer = channel.Config.Payer
		if err == nil && channel.Serves(quote) {
			return quote.Offer, nil
		}
	}
	return protocol.Offer{}, fault.NoOffer.New("%s no longer offers this channel's terms", c.Server)
}

func (c *checkout) awaitChannelLease(ctx context.Context, id string) (*budget.ChannelLease, error) {
	deadline := time.Now().Add(refundLeaseWait)
	for {
		lease, err := c.payer.privileged().LeaseChannel(ctx, id)
		if err == nil {
			return lease, nil
		}
		failure := fault.Of(err)
		tooLate := time.Now().After(deadline) || failure.RetryAt.After(deadline)
		if failure.Details.Reason != reason.ChannelBusy || tooLate {
			return nil, err
		}
		if err := throttle.Sleep(ctx, refundPoll); err != nil {
			return nil, err
		}
	}
}

// requestRefund asks once, and again if the server has charged another total than the ledger knew of.
func (c *checkout) requestRefund(
	ctx context.Context, lease *budget.ChannelLease, offer protocol.Offer, signer wallet.Signer,
) error {
	reply, err := c.sendRefund(ctx, lease.Channel, offer, signer)
	if err != nil {
		return err
	}
	refusal := scheme.ParseChannelRefusal(reply.Challenge, lease.Channel.Channel)
	if refusal.Reason != scheme.WrongTotal {
		return refundRefusal(reply)
	}
	// A server that has lost its records names no total, and starts from what it has claimed.
	refusal.Charged = cmp.Or(refusal.Charged, lease.Channel.Chain.Claimed)
	adopted, err := lease.AdoptCharged(ctx, refusal.Charged)
	if err != nil {
		return err
	}
	if !adopted {
		asset := lease.Channel.Asset
		return fault.BadReply.New("the seller says that it has charged %s, but %s was signed for and %s claimed",
			asset.Format(refusal.Charged), asset.Format(lease.Channel.Signed), asset.Format(lease.Channel.Chain.Claimed))
	}
	reply, err = c.sendRefund(ctx, lease.Channel, offer, signer)
	if err != nil {
		return err
	}
	return refundRefusal(reply)
}

func (c *checkout) sendRefund(
	ctx context.Context, channel budget.Channel, offer protocol.Offer, signer wallet.Signer,
) (Reply, error) {
	total := slices.MinFunc([]*big.Int{channel.Charged, channel.Signed}, (*big.Int).Cmp)
	payload, err := scheme.SignRefund(ctx, signer, channel.Channel, total)
	if err != nil {
		return Reply{}, err
	}
	challenge := c.out.Challenge
	payment, err := challenge.EncodePayment(protocol.Signed{
		Offer: offer, Payload: payload, Extensions: challenge.Extensions, ID: "pay_" + rand.Text(),
	})
	if err != nil {
		return Reply{}, err
	}
	reply, err := c.send(ctx, Attempt{Challenge: challenge, Payment: payment})
	c.out.Result, c.out.Receipt = reply.Result, reply.Receipt
	if errors.Is(err, fault.Unreachable) && !errors.Is(err, privilege.ErrNotSent) || gatewayGaveUp(reply) {
		return reply, fault.Unreachable.New("%w (%s)", errRefundUnanswered, cmp.Or(err, reply.Failure))
	}
	return reply, err
}

// refundRefusal gives nil unless the server has said no.
func refundRefusal(reply Reply) error {
	var why string
	switch {
	case reply.Receipt != nil && reply.Receipt.Success:
		return nil
	case reply.Receipt != nil:
		why = cmp.Or(reply.Receipt.ErrorReason, reply.Receipt.ErrorMessage)
	case reply.Challenge != nil:
		why = reply.Challenge.Error
	case reply.Failure != nil:
		why = reply.Failure.Error()
	default:
		return nil
	}
	const longest = 300
	return fault.BadReply.New("the seller refused: %s", text.Short(cmp.Or(why, "it gave no reason"), longest))
}

// confirmRefund lets the chain decide, whatever the server said. One that agreed, or may have, is given time.
func (c *checkout) confirmRefund(ctx context.Context, refusal error) error {
	deadline := time.Now().Add(min(refundBlockWait, cmp.Or(c.Timeout, refundBlockWait)))
	for wait := refundPoll; ; wait = min(2*wait, 2*time.Second) {
		channel, err := c.updateRefundChannel(ctx)
		switch {
		case err == nil && channel.Refundable().Sign() == 0:
			return nil
		case refusal != nil && !errors.Is(refusal, errRefundUnanswered):
			return refusal
		case time.Now().After(deadline):
			notShown := fault.BadReply.New("the seller agreed, but the chain does not show the whole refund")
			return cmp.Or[error](refusal, err, notShown)
		}
		if err := throttle.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}
