package pay_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"x402.example/x402/budget"
	"x402.example/x402/consent"
	"x402.example/x402/fault"
	"x402.example/x402/internal/paytest"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/pay"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
)

// newTempoFixture has a seller who asks a cent on Tempo, and delivers for any payment.
func newTempoFixture(t *testing.T, method paytest.Method, changes ...fields) *fixture {
	f := newFixture(t)
	f.Nodes.URLs[protocol.TempoTestnet] = f.chain.ListenAsTempo(t)
	f.offer(paytest.TempoOffer(method, cent, changes...))
	f.paid = answer(pay.Reply{Result: paidResult}, nil)
	return f
}

func splitTo(payee protocol.Address, amount string) fields {
	return fields{"splits": []fields{{"recipient": payee, "amount": amount}}}
}

func (f *fixture) answerWith(answer consent.Answer) {
	f.Yes = false
	f.Purchase.Consent = func(context.Context, consent.Request) (consent.Answer, error) { return answer, nil }
}

func TestAFeePassesNoBound(t *testing.T) {
	const tooLittle = 3*cent - 1
	atMost := policy.Conditions{MaxAmount: new(tooLittle)}
	run := budget.Run{Key: "run", Total: new(tooLittle)}
	for name, c := range map[string]struct {
		bound func(*fixture)
		want  error
	}{
		"the purchase's maximum": {func(f *fixture) { f.Narrow = atMost }, fault.OverMaximum},
		"a limit":                {func(f *fixture) { f.limit(protocol.Scope{}, day, tooLittle) }, fault.BudgetExceeded},
		"a run's total":          {func(f *fixture) { f.Run = run }, fault.BudgetExceeded},
		"a require rule":         {func(f *fixture) { f.rule(policy.Require, atMost) }, fault.PolicyDenied},
		"an allow rule":          {func(f *fixture) { f.Yes = false; f.rule(policy.Allow, atMost) }, fault.NobodyToAsk},
		"a token's maximum":      {func(f *fixture) { f.Access = f.addAgent("ann") }, fault.NobodyToAsk},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTempoFixture(t, paytest.TempoOwnFee)
			c.bound(f)
			f.buy(c.want)
			f.wantUntouched()

			f.offer(paytest.TempoOffer(paytest.TempoSponsored, cent))
			f.buy(nil)
		})
	}
}

func TestASplitPassesNoRuleOnPayees(t *testing.T) {
	toPayee, toStranger := policy.Conditions{PayTo: paytest.Payee}, policy.Conditions{PayTo: stranger}
	for name, c := range map[string]struct {
		bound func(*fixture)
		want  error
	}{
		"the purchase's payee": {func(f *fixture) { f.Narrow = toPayee }, fault.NoOffer},
		"a require rule":       {func(f *fixture) { f.rule(policy.Require, toPayee) }, fault.PolicyDenied},
		"a deny rule":          {func(f *fixture) { f.rule(policy.Deny, toStranger) }, fault.PolicyDenied},
		"an ask rule":          {func(f *fixture) { f.rule(policy.Ask, toStranger) }, fault.NobodyToAsk},
		"an allow rule":        {func(f *fixture) { f.Yes = false; f.rule(policy.Allow, toPayee) }, fault.NobodyToAsk},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTempoFixture(t, paytest.TempoSponsored, splitTo(stranger, "1"))
			c.bound(f)
			f.buy(c.want)
			f.wantUntouched()

			f.offer(paytest.TempoOffer(paytest.TempoSponsored, cent))
			f.buy(nil)
		})
	}
}

func TestASavedYesCoversNoLaterFeeOrSplit(t *testing.T) {
	f := newTempoFixture(t, paytest.TempoSponsored)
	f.answerWith(consent.Always)
	f.buy(nil)
	f.Purchase.Consent = nil
	f.buy(nil)
	for _, offer := range []json.RawMessage{
		paytest.TempoOffer(paytest.TempoOwnFee, cent),
		paytest.TempoOffer(paytest.TempoSponsored, cent, splitTo(stranger, "1")),
	} {
		f.offer(offer)
		f.buy(fault.NobodyToAsk)
	}
	f.wantSignatures(2)
}

func TestATokenNeedsApprovalForASplitNamedInASentence(t *testing.T) {
	f := newTempoFixture(t, paytest.TempoSponsored)
	f.Access = f.addAgent("ann")
	f.buy(nil)
	f.offer(paytest.TempoOffer(paytest.TempoSponsored, cent, splitTo(stranger, "9999")))
	f.challenge.InSentence = true
	f.buy(fault.NobodyToAsk)
	f.wantSignatures(1)
}

func TestAReceiptThatRepeatsTheTransactionIsMasked(t *testing.T) {
	f := newTempoFixture(t, paytest.TempoSponsored)
	var signed string
	f.paid = func(context.Context, paytest.Authorization) (pay.Reply, error) {
		signed = gjson.GetBytes(f.attempts[1].Payment, "payload.signature").Str
		return pay.Reply{Result: paidResult, Receipt: &protocol.Receipt{Success: true, Transaction: signed}}, nil
	}
	out := f.buy(nil)
	must(t, f.Ledger.View(t.Context(), func(v budget.View) error {
		details, _ := v.Details(out.Payment.ID)
		if shown := string(rawjson.Encode([]any{details, out.Receipt})); strings.Contains(shown, signed) {
			t.Errorf("the signed transaction is in %s", shown)
		}
		return nil
	}))
}

func TestARenewedChallengeIsShownAgainIfASplitHasGrown(t *testing.T) {
	for later, wantAsked := range map[string]int{"100": 1, "99": 1, "9999": 2} {
		f := newTempoFixture(t, paytest.TempoSponsored)
		share := "100"
		f.unpaid = func(pay.Attempt) pay.Reply {
			var offer struct{ MPP paytest.Fields }
			must(t, json.Unmarshal(paytest.TempoOffer(paytest.TempoSponsored, cent, splitTo(stranger, share)), &offer))
			offer.MPP["expires"] = f.chain.Now().Add(time.Minute).Format(time.RFC3339)
			share = later
			return pay.Reply{Challenge: paytest.MPPCharge(offer.MPP).Challenge()}
		}
		shown := f.answerSlowly(time.Hour)
		f.buy(nil)
		if len(*shown) != wantAsked {
			t.Errorf("from 100 to %s: the person was asked %d times, want %d", later, len(*shown), wantAsked)
		}
	}
}

func TestARefusalOfACashedChargeSaysThatItWasPaid(t *testing.T) {
	f := newTempoFixture(t, paytest.TempoSponsored)
	f.paid = answer(pay.Reply{Failure: errors.New("HTTP 500"), Receipt: &protocol.Receipt{Success: true}}, nil)
	f.buy(fault.PaidToolError)
	f.paid = answer(pay.Reply{Failure: errors.New("HTTP 403"), Receipt: &protocol.Receipt{ErrorReason: "used"}}, nil)
	f.buy(fault.PaymentRejected, "you paid $0.01", "took the payment earlier, and has kept no result for it (used)")
	f.wantSignatures(1)
}

func TestASavedYesGivesNoPayeeMoreThanItWasShownToGet(t *testing.T) {
	sponsored := func(price protocol.USD, changes ...fields) json.RawMessage {
		return paytest.TempoOffer(paytest.TempoSponsored, price, changes...)
	}
	part := fields{"recipient": stranger, "amount": "2000"}
	split, ownFee := sponsored(cent, splitTo(stranger, "2000")), paytest.TempoOffer(paytest.TempoOwnFee, cent)
	inTwoParts := sponsored(cent, fields{"splits": []fields{part, part}})
	for name, c := range map[string]struct {
		shown, later json.RawMessage
		want         error
	}{
		"the same split":            {split, split, nil},
		"the same in two parts":     {inTwoParts, inTwoParts, nil},
		"the same fee":              {ownFee, ownFee, nil},
		"less for each":             {split, sponsored(cent/2, splitTo(stranger, "1000")), nil},
		"a larger split":            {split, sponsored(cent, splitTo(stranger, "2001")), fault.NobodyToAsk},
		"the split twice":           {split, inTwoParts, fault.NobodyToAsk},
		"all for the split's payee": {split, sponsored(cent, fields{"recipient": stranger}), fault.NobodyToAsk},
		"all for the first payee":   {split, sponsored(cent), fault.NobodyToAsk},
		"the fee for the payee":     {ownFee, sponsored(3 * cent), fault.NobodyToAsk},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTempoFixture(t, paytest.TempoSponsored)
			f.offer(c.shown)
			f.answerWith(consent.Always)
			f.buy(nil)
			f.Purchase.Consent = nil
			f.offer(c.later)
			f.buy(c.want)
		})
	}
}
