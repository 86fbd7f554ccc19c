package budget_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

func (b *fixture) tokenOf(name string) string {
	agent := budget.Agent{Name: name, Servers: protocol.Servers{"shop": search.Server}}
	token, err := b.AddAgent(b.t.Context(), agent, budget.Allowance{Amount: cent, Period: day, Lifetime: time.Hour})
	b.must(err)
	return token.Secret
}

// Checks that overlap share a view, which must not be older than any of them, nor give one another's agent.
func TestARevokedTokenFailsAtOnceAmongOtherChecks(t *testing.T) {
	each(t, func(t *testing.T, b *fixture) {
		tokens := map[string]string{"ann": b.tokenOf("ann"), "bob": b.tokenOf("bob")}
		var annIsRevoked atomic.Bool
		var started, checking sync.WaitGroup
		check := func(name string) (wasRevoked bool) {
			wasRevoked = annIsRevoked.Load()
			access, err := b.Authenticate(t.Context(), tokens[name])
			switch {
			case name == "ann" && errors.Is(err, fault.Unauthorized):
			case err != nil || access.Name != name || name == "ann" && wasRevoked:
				t.Errorf("%s's token gave %v, %v (after ann's revocation: %t)", name, access, err, wasRevoked)
			}
			return wasRevoked
		}
		for i := range 16 {
			name := []string{"ann", "bob"}[i%2]
			started.Add(1)
			checking.Go(func() {
				done := check(name)
				started.Done()
				for !done && t.Context().Err() == nil {
					done = check(name)
				}
			})
		}
		started.Wait()
		_, err := b.process().Revoke(t.Context(), "ann")
		annIsRevoked.Store(true)
		checking.Wait()
		b.must(err)

		b.pass(time.Hour)
		_, err = b.Authenticate(t.Context(), tokens["bob"])
		b.want(err, fault.Unauthorized)
	})
}
