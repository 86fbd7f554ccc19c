package protocol

import (
	"math/big"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
)

// Quote is an offer, valued in dollars, for one purchase. It is the one value
// that is checked against the rules, shown, held against the limits and signed.
type Quote struct {
	Scope
	Offer
	Asset Asset `json:"asset"`
	// Price is the most that the payment can cost: the offer's amount and any fee.
	Price USD     `json:"price"`
	Payer Address `json:"payer"`
	Terms
}

// Quote values an offer in dollars. It refuses a token that is not known, and an amount above MaxUSD.
// Of the Terms it sets only UpTo: package scheme knows the rest.
func (added Assets) Quote(offer Offer) (Quote, error) {
	q := Quote{Offer: offer, Terms: Terms{UpTo: offer.IsCeiling()}}
	var known bool
	q.Asset, known = added.Find(offer.Network, offer.Token)
	if !known {
		details := fault.Details{Reason: reason.UnknownToken, Network: string(q.Network), Asset: string(q.Token)}
		return q, fault.NoOffer.New("token %s on %s is not a known stablecoin", q.Token, q.Network).WithDetails(details)
	}
	return q.WithTerms(q.Terms)
}

// WithTerms gives the quote under these terms, with their fee in its price. It refuses a price above MaxUSD.
func (q Quote) WithTerms(terms Terms) (Quote, error) {
	q.Terms = terms
	var bounded bool
	q.Price, bounded = q.Asset.Value(q.Total())
	if !bounded {
		return q, fault.NoOffer.New("%s exceeds the largest payment, %s", q.Asset.Format(q.Total()), MaxUSD)
	}
	return q, nil
}

// Total is the price in the token's units.
func (q Quote) Total() *big.Int {
	if q.Fee == nil {
		return q.Amount
	}
	return new(big.Int).Add(q.Amount, q.Fee)
}

// MaxFee is the part of the price that is the network's fee.
func (q Quote) MaxFee() USD {
	if q.Fee == nil {
		return 0
	}
	fee, _ := q.Asset.Value(q.Fee) // less than a price that was in range
	return fee
}

// IsCeiling reports whether the offer's amount is only the most that may be charged.
func (o Offer) IsCeiling() bool {
	return o.Scheme == "upto" || o.Scheme == "auth-capture" || o.Scheme == ChannelScheme
}

// Terms is what a scheme finds in an offer that rules and people must know.
type Terms struct {
	// Method names the piece of package scheme that signs the offer and reads its status from the chain.
	Method string `json:"method"`
	// UpTo says that the price is a ceiling, and the charge may be lower.
	UpTo bool `json:"upTo,omitempty"`
	// Upfront says that the server charges before it runs the tool, so a failed call is paid for.
	Upfront bool `json:"upfront,omitempty"`
	// NeedsAllowance says that the token moves through Permit2.
	NeedsAllowance bool `json:"needsAllowance,omitempty"`
	// Permit says that a permit, which lets Permit2 move exactly this amount, is signed too.
	Permit bool `json:"permit,omitempty"`
	// LockedUntil is how long an escrow can keep the funds.
	LockedUntil time.Time `json:"lockedUntil,omitzero"`
	// Splits are parts of the amount that go to others than PayTo.
	Splits []Split `json:"splits,omitempty"`
	// Channel is set for a payment through a channel.
	Channel *ChannelTerms `json:"channel,omitempty"`
	// Fee is the most that the network can charge the payer besides the amount, in the same token. Nil means nothing.
	Fee *big.Int `json:"feeAtomic,omitempty"`
}

// Split is part of a payment, with its own payee.
type Split struct {
	PayTo  Address  `json:"payTo"`
	Amount *big.Int `json:"amount"`
}

// Payees lists everybody whom the payment pays.
func (q Quote) Payees() []Address {
	payees := []Address{q.PayTo}
	for _, split := range q.Splits {
		payees = append(payees, split.PayTo)
	}
	return payees
}

// Shares gives what each payee gets, PayTo first.
func (q Quote) Shares() []Split {
	rest := new(big.Int).Set(q.Amount)
	for _, split := range q.Splits {
		rest.Sub(rest, split.Amount)
	}
	return append([]Split{{q.PayTo, rest}}, q.Splits...)
}

// ShareOf is what a payee gets in all, since several splits may name it.
func (q Quote) ShareOf(payee Address) USD {
	sum := new(big.Int)
	for _, share := range q.Shares() {
		if share.PayTo == payee {
			sum.Add(sum, share.Amount)
		}
	}
	value, _ := q.Asset.Value(sum) // no more than a price that was in range
	return value
}

// LockSlack is by how much an escrow's lock may pass one that was agreed to.
// A server works out the deadline anew for each challenge, so it differs by some seconds.
const LockSlack = time.Minute

// Lock is for how much longer an escrow or a channel could keep the funds, or zero if there is neither.
func (t Terms) Lock(now time.Time) time.Duration {
	if t.Channel != nil {
		return t.Channel.WithdrawDelay
	}
	if t.LockedUntil.IsZero() {
		return 0
	}
	return t.LockedUntil.Sub(now)
}
