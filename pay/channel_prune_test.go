package pay_test

import (
	"slices"
	"testing"

	"x402.example/x402/budget"
	"x402.example/x402/fault"
	"x402.example/x402/internal/paytest"
	"x402.example/x402/pay"
)

func TestPruningKeepsTheLiveDepositOfAReleasedPayment(t *testing.T) {
	f := newChannelFixture(t)
	f.call(fault.PaidToolError, toolFails)
	f.chain.Pass(callTime) // its deposit expires
	// The next voucher has a new deposit. It costs nothing, and so is released when another takes its place.
	f.call(fault.PaidToolError, toolFails)
	f.ask(2 * cent)
	f.endings = []ending{toolFails}
	f.again(fault.PaidToolError)
	if !slices.ContainsFunc(f.allPayments(), func(p budget.Payment) bool { return p.State == budget.Released }) {
		t.Fatal("no payment was released")
	}

	f.prune()
	f.call(nil)
	f.wantDeposits(10*cent, 10*cent)
}

func TestPruningKeepsALiveDepositThatTheServerSaidItHadMade(t *testing.T) {
	f := newChannelFixture(t)
	f.intercept = func(paytest.Voucher) *pay.Reply { return &pay.Reply{Result: paidResult} }
	first := f.call(nil).Outcome
	f.chain.Pass(callTime / 10)
	f.call(nil)
	f.prune()

	f.intercept = nil // the server now finds that the channel is empty
	f.call(nil)
	f.wantDeposits(10 * cent)

	f.chain.Pass(callTime)
	f.prune()
	f.wantKept(first, "")
}
