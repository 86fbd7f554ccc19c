package protocol

import (
	"math/big"
	"time"
)

// Quote is an offer, valued in dollars, for one purchase. It is the one value
// that is checked against the rules, shown, held against the limits and signed.
type Quote struct {
	Scope
	Offer
	Asset Asset   `json:"asset"`
	Price USD     `json:"price"`
	Payer Address `json:"payer"`
	Terms
}

// Terms is what a scheme finds in an offer that rules and people must know.
type Terms struct {
	// Method names the piece of package scheme that signs the offer and reads its fate from the chain.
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
