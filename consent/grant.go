package consent

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"reflect"
	"time"

	"x402.example/x402/internal/rawjson"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

// Grant is what a yes to a Request covers: all that was shown and would be signed, but for what differs from one
// challenge to the next (nonces, blockhashes and deadlines). It is the one definition of that, for
//
//   - a batch, whose answer Covers its later rows;
//   - a queued request, which a repeated call finds by its Fingerprint;
//   - a standing consent, which is stored as Rules.
//
// It is made by taking fields out of the quote, so a new field is part of it unless it is named here.
type Grant struct {
	// Lock is how long an escrow or a channel could keep the funds.
	Lock time.Duration

	scope    protocol.Scope
	signIn   *SignIn
	quote    *protocol.Quote // nil for a sign-in alone
	escrowed bool
	mustAsk  bool
}

// Grant gives what a yes to the request would cover.
func (r Request) Grant(now time.Time) Grant {
	g := Grant{scope: endpointOnly(r.Scope), signIn: r.SignIn, mustAsk: r.MustAsk}
	if r.Quote == nil {
		return g
	}
	q := *r.Quote
	g.Lock = q.Lock(now)
	g.escrowed = !q.LockedUntil.IsZero()
	q.Scope = endpointOnly(q.Scope)
	q.Raw, q.Timeout = nil, 0
	q.Expires, q.LockedUntil = time.Time{}, time.Time{}
	g.quote = &q
	return g
}

// endpointOnly drops what changes when a server is renamed, or its token replaced.
func endpointOnly(scope protocol.Scope) protocol.Scope {
	scope.SavedAs, scope.PathDigest = "", ""
	return scope
}

// Across widens the grant from its own URL to those that a template makes. It is for comparing the rows of
// that template, whose paths differ. What is on another origin than the template's stays as it is.
func (g Grant) Across(template protocol.Endpoint) Grant {
	if template == "" || g.scope.Server.Origin() != template.Origin() {
		return g
	}
	own := g.scope.Server
	g.scope.Server = template
	if g.quote != nil {
		g.quote = new(*g.quote)
		g.quote.Server = template
	}
	if g.signIn == nil {
		return g
	}
	widen := func(address string) string {
		u, err := url.Parse(address)
		if err != nil || protocol.URLEndpoint(u) != own {
			return address
		}
		return string(template)
	}
	signIn := *g.signIn
	signIn.URI, signIn.Resources = widen(signIn.URI), nil
	for _, resource := range g.signIn.Resources {
		signIn.Resources = append(signIn.Resources, widen(resource))
	}
	g.signIn = &signIn
	return g
}

// Price is zero for a sign-in alone.
func (g Grant) Price() protocol.USD {
	if g.quote == nil {
		return 0
	}
	return g.quote.Price
}

// Covers reports whether a later request is the same, but for a price, splits and a lock that are no greater.
// Deposits may differ: a batch's prompt says that it makes them as it needs, within the locked budget.
func (g Grant) Covers(later Grant) bool {
	within := later.Price() <= g.Price() && later.Lock <= g.Lock+protocol.LockSlack
	return within && reflect.DeepEqual(g.withoutBounds(), later.withoutBounds()) && !g.splitsLessThan(later)
}

// splitsLessThan reports whether a later grant, with the same payees, gives more to one of its splits.
func (g Grant) splitsLessThan(later Grant) bool {
	if g.quote == nil {
		return false
	}
	for i, split := range g.quote.Splits {
		if split.Amount.Cmp(later.quote.Splits[i].Amount) < 0 {
			return true
		}
	}
	return false
}

func (g Grant) withoutBounds() Grant {
	g.Lock = 0
	if g.quote == nil {
		return g
	}
	q := *g.quote
	if q.Channel != nil {
		q = q.WithDeposit(nil)
		q.Permit, q.Channel.MinDeposit = false, nil
	}
	q.Price, q.Amount, q.Splits = 0, nil, nil
	for _, split := range g.quote.Splits {
		q.Splits = append(q.Splits, protocol.Split{PayTo: split.PayTo})
	}
	g.quote = &q
	return g
}

// Fingerprint identifies the grant for one call, at just this price. It leaves out the Lock, which is a bound.
// The URL is nil for a server that has none.
func (g Grant) Fingerprint(arguments json.RawMessage, dialled *url.URL) string {
	parts := []any{g.scope, rawjson.Canonical(arguments), g.signIn}
	if dialled != nil {
		parts = append(parts, dialled.RawQuery) // the scope has the rest
	}
	if g.quote != nil {
		parts = append(parts, g.quote, g.escrowed)
	}
	sum := sha256.Sum256(rawjson.Encode(parts))
	return hex.EncodeToString(sum[:])
}

// Rules gives the standing consent of an answer: none if it was for once, or else an allow rule for each payee,
// up to the share that it was shown to get.
// A rule keeps as much of the grant as the owner can read and write in one: not the wallet, nor how the token moves.
func (g Grant) Rules(answer Answer, now time.Time) (rules []policy.Rule) {
	if g.quote == nil || answer != ForAnHour && answer != Always {
		return nil
	}
	q := g.quote
	rule := policy.Rule{Effect: policy.Allow, Conditions: policy.Conditions{
		Scope: q.Scope, Exact: true, Network: q.Network, Asset: string(q.Token), Scheme: q.Scheme, MaxAmount: &q.Price,
	}}
	if g.escrowed {
		rule.MaxLock = g.Lock.Round(time.Minute) + protocol.LockSlack
	}
	if q.Channel != nil {
		rule.MaxLock = g.Lock
	}
	if answer == ForAnHour {
		rule.Expires = now.Add(time.Hour)
	}
	for _, payee := range q.Payees() {
		rule.PayTo, rule.MaxShare = payee, nil
		if share := q.ShareOf(payee); share < q.Price {
			rule.MaxShare = &share
		}
		rules = append(rules, rule)
	}
	return rules
}
