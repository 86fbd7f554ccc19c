// Package policy holds the owner's rules: which offers may be paid, and whether
// a person must be asked. It is pure: no I/O, and no clock of its own.
package policy

import (
	"fmt"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/protocol"
)

// Effect is what a rule does.
type Effect string

// Effects, in the order in which they apply.
const (
	Deny    Effect = "deny"    // a matching payment is refused
	Require Effect = "require" // a payment that does not match is refused
	Ask     Effect = "ask"     // a person must answer, whatever else says
	Allow   Effect = "allow"   // standing consent
)

// Match says how a rule's scope is compared with a purchase: broadly if it restricts, and narrowly if it permits.
func (e Effect) Match() protocol.Match {
	if e == Allow || e == Require {
		return protocol.Narrowly
	}
	return protocol.Broadly
}

// Rule applies an effect to the payments that meet its conditions.
type Rule struct {
	ID     int64  `json:"id"`
	Effect Effect `json:"effect"`
	Conditions
	// Expires is zero for a rule that stays.
	Expires time.Time `json:"expires,omitzero"`
}

// Conditions must all hold for a payment to match. Those left empty always hold.
type Conditions struct {
	protocol.Scope
	// Exact, in a rule that permits, makes an empty agent mean no agent rather than any.
	// It also keeps a server with no path from covering its whole origin.
	Exact   bool             `json:"exact,omitempty"`
	Network protocol.Network `json:"network,omitempty"`
	// Asset is a symbol or an address.
	Asset     string           `json:"asset,omitempty"`
	Scheme    string           `json:"scheme,omitempty"`
	PayTo     protocol.Address `json:"payTo,omitempty"`
	MaxAmount *protocol.USD    `json:"maxAmount,omitempty"`
	Above     *protocol.USD    `json:"above,omitempty"`
	// MaxShare is the most that a payee may get, where splits or a fee take the rest of the price.
	MaxShare *protocol.USD `json:"maxShare,omitempty"`
	// MaxLock is the longest that an escrow or a channel may keep the funds.
	MaxLock time.Duration `json:"maxLock,omitempty"`
}

// Validate refuses a rule that would match everything or nothing.
func (r Rule) Validate() error {
	switch {
	case r.Effect != Deny && r.Effect != Require && r.Effect != Ask && r.Effect != Allow:
		return fault.Usage.New("%q is not deny, require, ask or allow", r.Effect)
	case r.Conditions == Conditions{Exact: r.Exact}:
		return fault.Usage.New("a rule needs at least one condition").WithReason(reason.EmptyRule)
	case r.Above != nil && r.MaxAmount != nil && *r.Above >= *r.MaxAmount:
		return fault.Usage.New("no price is above %s and at most %s", *r.Above, *r.MaxAmount)
	case r.PayTo != "" && r.Network != "" && r.PayTo.Family() != r.Network.Family():
		return fault.Usage.New("%s is not an address on %s", r.PayTo, r.Network)
	}
	return nil
}

// Live reports whether the rule has not expired.
func (r Rule) Live(now time.Time) bool { return r.Expires.IsZero() || now.Before(r.Expires) }

// Unmet gives the first condition that a payment to payee fails, as a reason. It is empty if they all hold.
func (c Conditions) Unmet(q protocol.Quote, payee protocol.Address, how protocol.Match, now time.Time) string {
	switch {
	case !c.covers(q.Scope, how):
		return fmt.Sprint("it is not for ", c.Scope)
	case c.Network != "" && c.Network != q.Network:
		return "it is not on " + c.Network.String()
	case c.Asset != "" && !q.Asset.Is(c.Asset):
		return "it is not in " + c.Asset
	case c.Scheme != "" && c.Scheme != q.Scheme:
		return "its scheme is not " + c.Scheme
	case c.PayTo != "" && c.PayTo != payee:
		return "it pays " + string(payee)
	case c.MaxAmount != nil && q.Price > *c.MaxAmount && q.Fee != nil:
		return fmt.Sprintf("%s, with a fee of up to %s, exceeds the maximum of %s", q.Price, q.MaxFee(), *c.MaxAmount)
	case c.MaxAmount != nil && q.Price > *c.MaxAmount:
		return q.Price.String() + " exceeds the maximum of " + c.MaxAmount.String()
	case c.MaxShare != nil && q.ShareOf(payee) > *c.MaxShare:
		return fmt.Sprintf("it pays %s to %s, more than the maximum share of %s", q.ShareOf(payee), payee, *c.MaxShare)
	case c.Above != nil && q.Price <= *c.Above:
		return q.Price.String() + " is not above " + c.Above.String()
	case c.MaxLock > 0 && q.Lock(now) > c.MaxLock:
		return "it can lock the funds for longer than " + c.MaxLock.String()
	}
	return ""
}

func (c Conditions) covers(scope protocol.Scope, how protocol.Match) bool {
	if c.Exact && how == protocol.Narrowly {
		return c.Server == scope.Server && c.Tool == scope.Tool && c.Agent == scope.Agent
	}
	return c.Covers(scope, how)
}
