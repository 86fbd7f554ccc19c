package pay_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"x402.example/x402/consent"
	"x402.example/x402/fault"
	"x402.example/x402/internal/paytest"
	"x402.example/x402/internal/privilege"
	"x402.example/x402/internal/reason"
	"x402.example/x402/internal/sqldb/dbtest"
	"x402.example/x402/pay"
	"x402.example/x402/policy"
	"x402.example/x402/protocol"
	"x402.example/x402/siwx"
	"x402.example/x402/wallet"
)

// person answers in place of --yes, and keeps what they were shown.
func (f *fixture) answerPrompts(answer consent.Answer, err error) *[]consent.Request {
	shown := new([]consent.Request)
	f.Yes, f.Payer.Consent = false, func(_ context.Context, r consent.Request) (consent.Answer, error) {
		*shown = append(*shown, r)
		return answer, err
	}
	return shown
}

func TestDoubtNeverConsents(t *testing.T) {
	f := newFixture(t)
	f.Yes = false
	f.buy(fault.NobodyToAsk, string(reason.NoConsent))
	f.answerPrompts(consent.Decline, nil)
	f.buy(fault.Declined)
	f.answerPrompts(consent.Answer(99), nil)
	f.buy(fault.Declined)
	f.answerPrompts(consent.Always, errors.New("broken"))
	f.buy(fault.Declined, "broken")
	f.Payer.Consent, f.Yes = nil, true
	f.rule(policy.Ask, policy.Conditions{PayTo: paytest.Payee})
	f.buy(fault.NobodyToAsk, string(reason.AskRule))
	f.wantUntouched()
}

func TestWhatIsShownIsSignedAndItsClockStartsAfterwards(t *testing.T) {
	f := newFixture(t)
	f.offer(paytest.Offer(cent, fields{"scheme": "barter"}), paytest.Offer(5*cent, fields{"maxTimeoutSeconds": 60}))
	var shown protocol.Quote
	f.Yes, f.Payer.Consent = false, func(_ context.Context, r consent.Request) (consent.Answer, error) {
		f.wantUntouched()
		shown = *r.Quote
		f.offer(paytest.Offer(50 * cent))
		f.chain.Pass(70 * time.Second)
		return consent.Once, nil
	}
	f.account.onUnlock = func() { f.chain.Pass(70 * time.Second) }
	f.buy(nil)
	q := paytest.Read(f.wantSignatures(1)[0])
	validFor := q.Expires.Sub(f.chain.Now())
	if shown.Price != 5*cent || q.Amount != shown.Price || q.From != shown.Payer || validFor != time.Minute {
		t.Errorf("showed %+v and signed %+v", shown, q)
	}
}

func TestChangeAfterConsentIsSeenUnderTheLock(t *testing.T) {
	payee := policy.Conditions{PayTo: paytest.Payee}
	for name, c := range map[string]struct {
		change func(*fixture)
		want   fault.Code
	}{
		"pause":             {func(f *fixture) { must(f.t, f.Ledger.SetPaused(f.t.Context(), true)) }, fault.Paused},
		"limit":             {func(f *fixture) { f.limit(protocol.Scope{}, day, 0) }, fault.BudgetExceeded},
		"deny":              {func(f *fixture) { f.rule(policy.Deny, payee) }, fault.PolicyDenied},
		"ask":               {func(f *fixture) { f.rule(policy.Ask, payee) }, fault.NobodyToAsk},
		"consent withdrawn": {func(f *fixture) { _, _ = f.Ledger.RemoveRule(f.t.Context(), 1) }, fault.NobodyToAsk},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.rule(policy.Allow, payee)
			f.Yes, f.account.onUnlock = false, func() { c.change(f) }
			f.buy(c.want)
			f.wantSignatures(0)
			f.wantToday(0, 0)
		})
	}
}

func TestKeyThatIsNotTheOneShownSignsNothing(t *testing.T) {
	f := newFixture(t)
	f.account.onUnlock = func() { f.account.Key = newKey(t) }
	f.buy(fault.KeyStore)
	f.wantSignatures(0)
}

func TestStandingConsentCoversOnlyTheSamePurchase(t *testing.T) {
	for answer, afterAnHour := range map[consent.Answer]error{consent.ForAnHour: fault.Declined, consent.Always: nil} {
		f := newFixture(t)
		f.offer(paytest.Offer(2 * cent))
		f.answerPrompts(answer, nil)
		f.buy(nil)
		shown, same := f.answerPrompts(consent.Decline, nil), f.Purchase
		for _, change := range []func(){
			func() { f.offer(paytest.Offer(3 * cent)) },
			func() { f.offer(paytest.Offer(cent, fields{"payTo": stranger})) },
			func() { f.offer(paytest.Offer(cent, paytest.On(protocol.Base))) },
			func() { f.Tool = "other" },
			func() { f.Agent = "ann" },
			func() { f.Server += "/2" },
		} {
			change()
			f.buy(fault.Declined)
			f.Purchase = same
			f.offer(paytest.Offer(cent))
		}
		if last := (*shown)[0].Last; last == nil || last.Price != 2*cent {
			t.Errorf("the previous payment was shown as %+v", last)
		}
		f.buy(nil)
		f.chain.Pass(time.Hour)
		f.buy(afterAnHour)
	}
}

func (f *fixture) offerSignIn() {
	f.SignIn = &pay.SignIn{}
	invitation := siwx.NewChallenge(f.URL, "", []protocol.Network{protocol.BaseSepolia}, time.Now())
	f.challenge.Extensions = protocol.Extensions{protocol.ExtSignIn: invitation.Extension()}
}

func TestSignInComesBeforePayingAndNeedsConsent(t *testing.T) {
	f := newFixture(t)
	f.offerSignIn()
	f.answerPrompts(consent.Decline, nil)
	f.buy(fault.Declined)
	f.URL.Host = "elsewhere.example"
	f.buy(fault.SignInRefused, string(reason.BadSignIn))
	f.wantUntouched()

	f.URL.Host = "shop.example"
	shown := f.answerPrompts(consent.Once, nil)
	f.buy(nil)
	if len(*shown) != 2 || (*shown)[0].Quote != nil || (*shown)[1].Quote == nil || (*shown)[1].SignIn == nil {
		t.Errorf("showed %+v, want a sign-in and then both", *shown)
	}
	f.unpaid = func(a pay.Attempt) pay.Reply {
		if proof, err := siwx.Decode(a.Proof); err == nil && proof.Verify(f.URL, time.Now()) == nil {
			return pay.Reply{Result: paidResult}
		}
		return pay.Reply{Challenge: &f.challenge}
	}
	if out := f.buy(nil); !out.SignedIn || out.Payment != nil {
		t.Errorf("got %+v", out)
	}
	f.wantSignatures(1)
}

func TestDemoIsPaidByThePlayKeyAlone(t *testing.T) {
	f := newFixture(t)
	f.offer(paytest.Offer(cent, paytest.On(protocol.Demo)))
	if out := f.buy(nil); out.Payment.Payer != wallet.Play().Address() || f.account.unlocked.Load() > 0 {
		t.Errorf("paid by %s", out.Payment.Payer)
	}
}

func TestAPayeeIsNewUntilItHasBeenPaidInThatKindOfMoney(t *testing.T) {
	f := newFixture(t)
	f.buy(nil)
	f.Tool = "other"
	shown := f.answerPrompts(consent.Decline, nil)
	for i, c := range []struct {
		changes fields
		want    bool
	}{{fields{}, true}, {fields{"payTo": stranger}, false}, {paytest.On(protocol.Base), false}} {
		f.offer(paytest.Offer(cent, c.changes))
		f.buy(fault.Declined)
		if got := (*shown)[i].PaidBefore; got != c.want {
			t.Errorf("with %v, PaidBefore is %t", c.changes, got)
		}
	}
}

func TestATokenIsNotToldWhomOthersHavePaid(t *testing.T) {
	f := newFixture(t)
	f.buy(nil)
	f.Access = f.addAgent("ann")
	for _, want := range []bool{false, true} {
		f.DryRun = true
		if got := f.buy(nil).PaidBefore; got != want {
			t.Errorf("PaidBefore is %t, want %t", got, want)
		}
		f.DryRun = false
		f.buy(nil)
	}
}

func TestAReleasedPaymentIsNotShownAsTheLast(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		shownAfterRelease := func() consent.Request {
			f.Yes, f.paid = true, answer(pay.Reply{}, fault.Unreachable.New("no route: %w", privilege.ErrNotSent))
			f.offer(paytest.Offer(2*cent, fields{"payTo": stranger}))
			f.buy(fault.Unreachable)
			shown := f.answerPrompts(consent.Decline, nil)
			f.buy(fault.Declined)
			return (*shown)[0]
		}
		if got := shownAfterRelease(); got.Last != nil || got.PaidBefore {
			f.t.Errorf("with nothing paid, Last is %+v and PaidBefore %t", got.Last, got.PaidBefore)
		}

		f.Yes, f.paid = true, f.settleAndDeliver
		f.offer(paytest.Offer(cent))
		want := consent.Last{PayTo: f.buy(nil).Payment.PayTo, Price: cent}
		f.chain.Pass(time.Second)
		if got := shownAfterRelease().Last; got == nil || *got != want {
			f.t.Errorf("Last is %+v, want %+v", got, want)
		}
	})
}

func TestWhatOthersPayDoesNotChangeATokensLastPayment(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		ann := f.addAgent("ann")
		f.Access = ann
		want := consent.Last{PayTo: f.buy(nil).Payment.PayTo, Price: cent}
		f.chain.Pass(time.Second)
		f.Access = nil
		f.offer(paytest.Offer(cent/2, fields{"payTo": stranger}))
		f.buy(nil)

		f.Access, f.DryRun = ann, true
		if out := f.buy(nil); out.Last == nil || *out.Last != want || out.PaidBefore {
			f.t.Errorf("Last is %+v, want %+v; PaidBefore is %t", out.Last, want, out.PaidBefore)
		}
	})
}

func TestWhatCountsAsPayingAPayee(t *testing.T) {
	const mixedCase = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
	for name, c := range map[string]struct {
		earlier func(*fixture)
		want    bool
	}{
		"its address in small letters": {func(f *fixture) {
			f.offer(paytest.Offer(cent, fields{"payTo": strings.ToLower(mixedCase)}))
			f.buy(nil)
		}, true},
		"a result with no receipt": {func(f *fixture) {
			f.paid = f.settleAnd(answer(pay.Reply{Result: paidResult}, nil))
			f.buy(nil)
		}, true},
		"a refusal": {func(f *fixture) {
			f.paid = f.refuse
			f.buy(fault.PaymentRejected)
		}, false},
		"a transaction of the owner's": {func(f *fixture) {
			f.DryRun = true
			ledger := f.Ledger.Privileged(privilege.Granted)
			_, err := ledger.RecordTransaction(f.t.Context(), *f.buy(nil).Quote, "0xFeed", nil)
			must(f.t, err)
			dbtest.Exec(f.t, dbtest.Raw(f.t, f.source), `UPDATE payments SET state = 'settled'`)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			onEachDatabase(t, func(f *fixture) {
				offer := paytest.Offer(cent, fields{"payTo": mixedCase})
				f.offer(offer)
				c.earlier(f)
				f.offer(offer)
				f.Tool, f.DryRun = "other", true
				if got := f.buy(nil).PaidBefore; got != c.want {
					f.t.Errorf("PaidBefore is %t", got)
				}
			})
		})
	}
}
