package pay

import (
	"context"
	"errors"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/consent"
	"x402.example/x402/fault"
	"x402.example/x402/internal/reason"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

// getConsent asks a person, unless the verdict is satisfied without. It returns the consent
// that is then in hand, since the rules may change before the payment is recorded.
func (c *checkout) getConsent(ctx context.Context, verdict policy.Verdict, r consent.Request) (policy.Consent, error) {
	inHand := policy.NoConsent
	if c.Yes {
		inHand = policy.Beforehand
	}
	if verdict.SatisfiedBy(inHand) {
		return inHand, nil
	}
	r.MustAsk = verdict == policy.MustAsk
	r.Scope, r.Arguments = c.Scope, c.Arguments
	grant := r.Grant(c.offersChecked)
	if c.granted != nil && c.granted.Covers(grant) && !depositsMore(r.Quote, c.grantedQuote) {
		return policy.Answered, nil
	}
	if err := c.ask(ctx, r); err != nil {
		return policy.NoConsent, err
	}
	c.granted, c.grantedQuote = &grant, r.Quote
	return policy.Answered, nil
}

// ask puts a request to a person, and saves the standing consent that they may give.
func (c *checkout) ask(ctx context.Context, request consent.Request) error {
	ask := c.Consent
	if ask == nil {
		ask = c.payer.Consent
	}
	if ask == nil {
		return nobodyToAsk(request, "there is nobody to ask")
	}
	shown, err := c.withHistory(ctx, request)
	if err != nil {
		return err
	}

	answer, err := ask(ctx, shown)
	switch {
	case errors.Is(err, fault.NobodyToAsk):
		return nobodyToAsk(request, err.Error())
	case hasCode(err) || errors.Is(err, context.Canceled):
		return err
	case err != nil:
		return fault.Declined.New("consent was refused: %w", err)
	case answer != consent.Once && answer != consent.ForAnHour && answer != consent.Always:
		return fault.Declined.New("declined: nothing was paid")
	}
	return SaveConsent(ctx, c.payer.Ledger, request, answer)
}

// withHistory adds what helps a person judge a payment. It copies the quote, which the asker must not change.
func (c *checkout) withHistory(ctx context.Context, request consent.Request) (consent.Request, error) {
	if request.Quote == nil {
		return request, nil
	}
	err := c.payer.Ledger.View(ctx, func(v budget.View) error {
		request.Last = lastSeenBy(v, nil, c.Scope)
		request.PaidBefore = v.HasPaid(*request.Quote, budget.Filter{})
		return nil
	})
	if err != nil {
		return request, err
	}
	request.Quote = new(*request.Quote)
	request.Left = c.out.Left
	request.Balance = c.payer.balance(ctx, *request.Quote, promptBalanceWait, time.Time{})
	return request, nil
}

func (c *checkout) lastPayment(ctx context.Context) (last *budget.Payment, err error) {
	err = c.payer.Ledger.View(ctx, func(v budget.View) error {
		if payment, found := v.LastPayment(c.Scope, nil); found {
			last = &payment
		}
		return nil
	})
	return last, err
}

// lastSeenBy gives a tool's previous payment, or nil. A token's holder is not told what others have paid.
func lastSeenBy(v budget.View, access *budget.Access, scope protocol.Scope) *consent.Last {
	last, found := v.LastPayment(scope, access)
	if !found {
		return nil
	}
	return &consent.Last{PayTo: last.PayTo, Price: last.Price}
}

// SaveConsent stores the allow rules that an answer of consent.ForAnHour or consent.Always stands for.
func SaveConsent(ctx context.Context, ledger *budget.Ledger, request consent.Request, answer consent.Answer) error {
	if answer == consent.Once {
		return nil
	}
	now, err := ledger.Now(ctx)
	if err != nil {
		return err
	}
	for _, rule := range request.Grant(now).Rules(answer, now) {
		if _, err := ledger.AddRule(ctx, rule); err != nil {
			return err
		}
	}
	return nil
}

func nobodyToAsk(request consent.Request, why string) error {
	what := "signing in"
	scope := request.Scope
	details := fault.Details{Reason: reason.NoConsent, Server: string(scope.Server), Tool: scope.Tool, Agent: scope.Agent}
	if q := request.Quote; q != nil {
		what = "paying " + q.Price.String()
		details.Network, details.Amount = string(q.Network), q.Price.Decimal()
		if len(q.Splits) == 0 {
			details.Address = string(q.PayTo)
		}
	}
	if request.MustAsk {
		return fault.NobodyToAsk.New("a rule says that %s needs a person's answer, and %s", what, why).
			WithReason(reason.AskRule)
	}
	return fault.NobodyToAsk.New("%s needs consent, and %s", what, why).WithDetails(details)
}
