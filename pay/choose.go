package pay

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/internal/text"
	"x402.example/x402/protocol"
	"x402.example/x402/scheme"
)

// chooseOffer picks the offer to pay, and puts it in the outcome.
func (c *checkout) chooseOffer(ctx context.Context) error {
	if err := c.checkEncrypted(); err != nil {
		return err
	}
	all, err := c.permittedOffers(ctx)
	if err != nil {
		return err
	}
	started := time.Now()
	all.check(c.findPayer)
	all.check(func(offer *candidate) error { return c.checkBalance(ctx, offer.Quote, started) })

	payable := all.remaining()
	c.payer.rank(ctx, payable)
	for _, offer := range payable {
		offer.refusal = c.prepare(ctx, offer)
		if offer.refusal == nil {
			c.out.Quote, c.out.Verdict, c.out.Left = &offer.Quote, offer.verdict, offer.left
			c.reportDropped(ctx, all)
			return nil
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.DryRun {
		c.out.Quote = all.overLimit()
	}
	return all.explain(c.out.Challenge)
}

// quoteOnly ends a dry run, with all that the prompt would have shown of the ledger.
func (c *checkout) quoteOnly(ctx context.Context) error {
	refusal := c.chooseOffer(ctx)
	if c.out.Quote == nil {
		return refusal
	}
	return c.payer.Ledger.View(ctx, func(v budget.View) error {
		c.out.Last = lastSeenBy(v, c.Access, c.Scope)
		c.out.PaidBefore = v.HasPaid(*c.out.Quote, budget.Filter{Access: c.Access})
		c.out.Limits = v.Headroom(c.Scope, c.Run, c.out.Quote.Network.Test()).SeenBy(c.Access).Remainders()
		return refusal
	})
}

func (c *checkout) checkEncrypted() error {
	cleartext := c.Server.Cleartext() || c.URL != nil && protocol.URLEndpoint(c.URL).Cleartext()
	if cleartext && !c.AllowHTTP {
		return fault.Insecure.New("%s is not encrypted: anybody on the way could take the payment", c.Server).
			WithReason(reason.Cleartext)
	}
	return nil
}

// permittedOffers is checkOffers. If a full limit leaves none, it asks the chain what can be freed and checks again.
func (c *checkout) permittedOffers(ctx context.Context) (candidates, error) {
	for {
		all, err := c.checkOffers(ctx)
		if err != nil || len(all.remaining()) > 0 {
			return all, err
		}
		var refusals []error
		for _, offer := range all {
			refusals = append(refusals, offer.refusal)
		}
		limit, found := c.unreconciledLimit(refusals...)
		if !found {
			return all, nil
		}
		c.reconcileLimit(ctx, limit)
	}
}

// checkOffers reads each offer on its own, and checks it against the purchase, the rules, the limits and the policies.
func (c *checkout) checkOffers(ctx context.Context) (all candidates, err error) {
	for _, raw := range c.out.Challenge.Accepts {
		all = append(all, &candidate{Quote: protocol.Quote{Offer: protocol.Offer{Raw: raw}}})
	}
	ledger := c.payer.privileged()
	now := ledger.Now()
	all.check(func(offer *candidate) (err error) {
		offer.Quote, err = c.quote(offer.Raw, now)
		return err
	})
	all.check(func(offer *candidate) error { return c.checkNarrow(offer.Quote, now) })
	var quotes []protocol.Quote
	for _, offer := range all.remaining() {
		quotes = append(quotes, offer.Quote)
	}
	err = ledger.ViewOffers(ctx, quotes, c.Run, c.Access, func(v budget.View) error {
		if err := c.checkNotStopped(v); err != nil {
			return err
		}
		c.refusedAccounts = v.RefusedAccounts()
		c.offersChecked = v.Now()
		all.check(func(offer *candidate) (err error) {
			offer.verdict, err = v.Decide(offer.Quote)
			return err
		})
		all.check(func(offer *candidate) error {
			headroom := v.Headroom(c.Scope, c.Run, offer.Network.Test()).SeenBy(c.Access)
			offer.left = headroom.Left()
			if offer.Channel != nil {
				return nil // its cost depends on the payer's channels: see checkChannel
			}
			return v.CheckFits(headroom, offer.Price)
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A caller's code never runs inside a transaction.
	all.check(func(offer *candidate) error { return c.checkCaller(offer.Quote) })
	all.check(func(offer *candidate) error { return c.checkChannel(ctx, offer) })
	return all, nil
}

// quote reads an offer, values it, and finds the scheme that can pay it.
func (c *checkout) quote(raw json.RawMessage, now time.Time) (protocol.Quote, error) {
	offer, err := c.out.Challenge.ParseOffer(raw)
	if err != nil {
		return protocol.Quote{}, err
	}
	if err := checkNotExpired(offer, now); err != nil {
		return protocol.Quote{}, err
	}
	q, err := c.payer.Assets.Quote(offer)
	if err != nil {
		return q, err
	}
	q.Scope = c.Scope
	if q.Asset.Name == "" {
		// The owner added the token without its domain. The signature binds the
		// contract and chain all the same, so a wrong name only makes it worthless.
		q.Asset.Name, q.Asset.Version = q.Extra("name").String(), q.Extra("version").String()
	}
	terms, err := scheme.For(q.Offer, q.Asset, now)
	if err != nil {
		return q, err
	}
	return q.WithTerms(terms)
}

// checkNarrow applies the purchase's own conditions.
func (c *checkout) checkNarrow(q protocol.Quote, now time.Time) error {
	for _, payee := range q.Payees() {
		unmet := c.Narrow.Unmet(q, payee, protocol.Narrowly, now)
		if unmet == "" {
			continue
		}
		if ceiling := c.Narrow.MaxAmount; ceiling != nil && q.Price > *ceiling {
			return fault.OverMaximum.New("%s", unmet)
		}
		return fault.NoOffer.New("%s", unmet)
	}
	return nil
}

// checkCaller asks the caller's own guards: the purchase's Stop, and the payer's Policies.
func (c *checkout) checkCaller(q protocol.Quote) error {
	select {
	case <-c.Stop:
		return errStopped()
	default:
	}
	for _, accept := range c.payer.Policies {
		if err := accept(q); err != nil {
			return fault.PolicyDenied.New("%w", err)
		}
	}
	return nil
}

// findPayer lets a dry run go on without a wallet, so that a newcomer can see a price.
func (c *checkout) findPayer(offer *candidate) error {
	account, err := c.payer.account(offer.Network)
	if c.DryRun && errors.Is(err, fault.NoWallet) {
		return nil
	}
	if err != nil {
		return err
	}
	offer.Payer = account.Address()
	return nil
}

// prepare has the scheme ask the chain whatever must be known before consent, such as an allowance.
func (c *checkout) prepare(ctx context.Context, offer *candidate) error {
	if offer.Payer == "" {
		return nil
	}
	if offer.Channel != nil {
		return c.prepareChannel(ctx, offer)
	}
	method, _ := scheme.Named(offer.Method) // scheme.For named it
	return method.Prepare(ctx, &c.payer.Nodes, &offer.Quote, c.out.Challenge.Extensions)
}

// reportDropped names the offers that could not be paid, when another can.
func (c *checkout) reportDropped(ctx context.Context, all candidates) {
	for i, offer := range all {
		if offer.refusal == nil {
			continue
		}
		dropped := Dropped{Offer: i + 1, Reason: text.Line(offer.refusal.Error())}
		c.out.Dropped = append(c.out.Dropped, dropped)
		c.log(ctx, "x402.offer.dropped", slog.Int("offer", dropped.Offer), slog.String("reason", dropped.Reason))
	}
}
