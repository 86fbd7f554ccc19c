// Package consent says what a person is asked before anything is signed, and what their answer covers.
package consent

import (
	"context"
	"encoding/json"
	"math/big"

	"x402.example/x402/protocol"
)

// Func asks for consent. An error, like Decline, means that nothing is signed.
type Func func(ctx context.Context, request Request) (Answer, error)

// Answer is what the person chose.
type Answer int

// The zero Answer declines.
const (
	Decline Answer = iota
	Once
	// ForAnHour and Always also leave a rule that allows the same purchase, up to the same price.
	ForAnHour
	Always
)

// Request is everything that a person is shown. It has a Quote, a SignIn, or both.
type Request struct {
	Scope     protocol.Scope  `json:"scope"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Quote     *protocol.Quote `json:"quote,omitempty"`
	SignIn    *SignIn         `json:"signIn,omitempty"`
	// Last is the tool's previous payment, or nil if this is its first.
	Last *Last `json:"last,omitempty"`
	// PaidBefore says that the quote's payee has been paid, for whatever tool.
	PaidBefore bool `json:"paidBefore,omitempty"`
	// Left is the room under the tightest limit before this payment, or nil if there is none.
	Left *protocol.USD `json:"left,omitempty"`
	// Balance is what the payer has of the quote's token, or nil if no node said.
	Balance *big.Int `json:"-"` // a request that waits in a queue would show an old one
	// MustAsk says that an "ask" rule wants a person's answer, so a standing consent would have no effect.
	MustAsk bool `json:"insisted,omitempty"`
	// Run is set when the answer covers a whole batch.
	Run *Run `json:"run,omitempty"`
}

// SignIn is a proof of owning an address, which moves no money.
type SignIn struct {
	Domain    string           `json:"domain"`
	URI       string           `json:"uri"`
	Statement string           `json:"statement,omitempty"`
	Resources []string         `json:"resources,omitempty"`
	Network   protocol.Network `json:"network"`
	Address   protocol.Address `json:"address"`
}

// Last lets a person see whether a payee or a price is new.
type Last struct {
	PayTo protocol.Address `json:"payTo"`
	Price protocol.USD     `json:"price"`
}

// Run describes a batch.
type Run struct {
	// Rows is 0 when the input is a stream of unknown length.
	Rows int `json:"rows,omitempty"`
	// Most is the most that the run can cost, or nil if nothing bounds it.
	Most *protocol.USD `json:"most,omitempty"`
	// Template is the URL, without its query, from which each row's is made. It is empty for a tool's batch.
	Template protocol.Endpoint `json:"template,omitempty"`
}
