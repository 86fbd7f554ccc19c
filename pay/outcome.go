package pay

import (
	"encoding/json"

	"x402.example/x402/budget"
	"x402.example/x402/consent"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

// Outcome is what came of a purchase. It is filled in as far as things got, also when there is an error.
type Outcome struct {
	// Result is the server's last answer, good or bad.
	Result json.RawMessage
	// Payment is nil if there was none.
	Payment *budget.Payment
	// Signed says that Payment is new in this call. Otherwise an earlier one was reused.
	Signed bool
	// PaidFirst says that the Known challenge was answered, with no unpaid attempt.
	PaidFirst bool
	// Replayed says that Result is the saved one, and nothing was sent to buy it.
	Replayed bool
	// SignedIn says that a sign-in proof brought the result, with no payment.
	SignedIn bool
	// Receipt is the server's, if it gave one in this call.
	Receipt *protocol.Receipt
	// Challenge is the last that the server sent, or nil if it sent none.
	Challenge *protocol.Challenge
	// Quote is the offer that was chosen, and Verdict whose consent it needed.
	// A dry run that fails because a limit is full has the Quote that did not fit.
	Quote   *protocol.Quote
	Verdict policy.Verdict
	// Dropped are the offers beside Quote that could not be paid.
	Dropped []Dropped
	// Left is the room under the tightest limit that spans calls, if there is one and an offer was chosen.
	Left *protocol.USD
	// Limits are all those that span calls. Last and PaidBefore are as in consent.Request. Only a dry run sets them.
	Limits     []budget.Remainder
	Last       *consent.Last
	PaidBefore bool
	// Warnings are things that the owner should hear of, though they did not stop the purchase.
	Warnings []error

	// ack and nack are set while the purchase waits for Ack or Nack.
	ack  func() error
	nack func()
}

// WithAck gives the outcome with its own Ack and Nack, for a purchase that another process has made and keeps open.
func (o Outcome) WithAck(ack func() error, nack func()) Outcome {
	o.ack, o.nack = ack, nack
	return o
}

// Ack says that the result of a Purchase with ManualAck has reached whoever asked for it.
// The same request, if it has no ID, is from now on a new purchase.
func (o Outcome) Ack() error {
	if o.ack == nil {
		return nil
	}
	return o.ack()
}

// Nack says that the result did not arrive. For an hour, the same request is given it and pays nothing.
func (o Outcome) Nack() {
	if o.nack != nil {
		o.nack()
	}
}

// Dropped is an offer that could not be paid.
type Dropped struct {
	// Offer is its place in the challenge, from 1.
	Offer  int    `json:"offer"`
	Reason string `json:"reason"`
}

// Summary is a quote, under the names that a recorded payment uses.
type Summary struct {
	Amount  protocol.USD     `json:"amount"`
	Atomic  string           `json:"atomic"`
	Asset   protocol.Address `json:"asset"`
	Symbol  string           `json:"symbol"`
	Network protocol.Network `json:"network"`
	Test    bool             `json:"test"`
	Scheme  string           `json:"scheme"`
	Payer   protocol.Address `json:"payer"`
	PayTo   protocol.Address `json:"payTo"`
	// MaxFee is the part of Amount that the network may charge.
	MaxFee protocol.USD `json:"fee,omitempty"`
	protocol.Terms
}

// Summary describes the chosen offer, or is nil if none was.
func (o Outcome) Summary() *Summary {
	q := o.Quote
	if q == nil {
		return nil
	}
	return &Summary{
		Amount: q.Price, Atomic: q.Total().String(), MaxFee: q.MaxFee(), Asset: q.Token, Symbol: q.Asset.Symbol,
		Network: q.Network, Test: q.Network.Test(), Scheme: q.Scheme, Payer: q.Payer, PayTo: q.PayTo, Terms: q.Terms,
	}
}
