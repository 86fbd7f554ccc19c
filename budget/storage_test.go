package budget_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

// Two of these results fill an agent's storage, as smallStorage has it.
var longResult = bytes.Repeat([]byte("1"), 50<<10)

const smallStorage = 100 << 10

func requestOf(holder, text string) budget.Digest {
	digest := request(text)
	digest.Holder = holder
	return digest
}

func (b *fixture) namedBy(holder, name string) *budget.Lease {
	b.t.Helper()
	lease, err := privileged(b.Ledger).AcquireNamed(b.t.Context(), name, requestOf(holder, name), false)
	b.must(err)
	b.t.Cleanup(lease.End)
	return lease
}

func TestAnAgentsNamedResultsAreBounded(t *testing.T) {
	budget.LimitStorage(t, smallStorage)
	each(t, func(t *testing.T, b *fixture) {
		for _, holder := range []string{"ann", "bob", ""} {
			b.must(b.namedBy(holder, "a").RecordFree(longResult))
			b.must(b.namedBy(holder, "b").RecordFree(longResult))
		}
		b.must(b.namedBy("", "c").RecordFree(longResult))
		b.want(b.namedBy("ann", "c").RecordFree(longResult), fault.PolicyDenied)
		paid := b.namedBy("ann", "paid")
		_, err := paid.Reserve(t.Context(), b.signed(cent).Intent)
		b.want(err, fault.PolicyDenied)
		paid.End()
		if rows := view(b, budget.View.CountPurchases); rows != 7 {
			t.Errorf("seven results have %d purchases", rows)
		}
		if b.namedBy("ann", "a").Result == nil {
			t.Error("a result with a name was dropped")
		}

		b.pass(time.Hour)
		_, err = b.Prune(t.Context(), b.now())
		b.must(err)
		b.must(b.namedBy("ann", "c").RecordFree(longResult))
	})
}

func TestOnlyDeliveredResultsMakeRoom(t *testing.T) {
	budget.LimitStorage(t, smallStorage)
	each(t, func(t *testing.T, b *fixture) {
		buy := func(text string, awaitsAck bool) string {
			lease, err := privileged(b.Ledger).AcquireUnnamed(t.Context(), requestOf("ann", text), anybody)
			b.must(err)
			defer lease.End()
			payment := b.signed(cent)
			_, err = b.reserve(lease, payment).Commit(t.Context(), payment.Signature)
			b.must(err)
			b.must(lease.Record(budget.Attempt{Result: longResult, AwaitsAck: awaitsAck}))
			b.pass(time.Second)
			return lease.Payment.ID
		}
		undelivered, older, newest := buy("a", true), buy("b", false), buy("c", false)
		for id, want := range map[string]bool{undelivered: true, older: false, newest: true} {
			details := view(b, func(v budget.View) budget.Details {
				details, _ := v.Details(id)
				return details
			})
			if kept := details.Result != nil; kept != want {
				t.Errorf("the result of %s: kept is %v", details.Payment.Time, kept)
			}
		}
	})
}

func TestAnAgentsSchemasAreItsOwnAndBounded(t *testing.T) {
	each(t, func(t *testing.T, b *fixture) {
		owners := budget.SchemaKey{Server: search.Server, Tool: search.Tool}
		anns := budget.SchemaKey{Holder: "ann", Server: search.Server, Tool: search.Tool}
		b.must(b.SaveToolSchema(t.Context(), owners, []byte(`{}`)))
		b.must(b.SaveToolSchema(t.Context(), anns, make([]byte, 33<<20)))
		for key, want := range map[budget.SchemaKey]int{owners: 2, anns: 0} {
			schema, err := b.ToolSchema(t.Context(), key)
			b.must(err)
			if len(schema) != want {
				t.Errorf("%q has a schema of %d bytes", key.Holder, len(schema))
			}
		}
	})
}

func TestResendsLeaveOnlySoManyEvents(t *testing.T) {
	each(t, func(t *testing.T, b *fixture) {
		lease, payment := b.named(b.Ledger, "x"), b.signed(cent)
		_, err := b.reserve(lease, payment).Commit(t.Context(), payment.Signature)
		b.must(err)
		for range 110 {
			b.must(lease.RecordResend(t.Context(), search, nil))
		}
		b.must(lease.Record(delivered))
		events := view(b, func(v budget.View) []budget.Event {
			details, _ := v.Details("x")
			return details.Events
		})
		if len(events) != 101 || events[100].Kind != "delivered" {
			t.Errorf("%d events, ending with %+v", len(events), events[len(events)-1])
		}
	})
}

func TestAnAgentsPaymentsAreBounded(t *testing.T) {
	budget.LimitStorage(t, smallStorage)
	each(t, func(t *testing.T, b *fixture) {
		buy := func(holder string) error {
			lease, err := privileged(b.Ledger).AcquireUnnamed(t.Context(), requestOf(holder, "a"), anybody)
			b.must(err)
			defer lease.End()
			payment := b.signed(cent)
			payment.Arguments = longResult
			reservation, err := lease.Reserve(t.Context(), payment.Intent)
			if err != nil {
				return err
			}
			_, err = reservation.Commit(t.Context(), payment.Signature)
			b.must(err)
			return lease.Record(budget.Attempt{Result: []byte(`{}`), Receipt: &protocol.Receipt{Success: true}})
		}
		for _, holder := range []string{"ann", "ann", "bob", "", "", ""} {
			b.must(buy(holder))
		}
		b.want(buy("ann"), fault.PolicyDenied)

		b.pass(time.Hour)
		_, err := b.Prune(t.Context(), b.now())
		b.must(err)
		b.must(buy("ann"))
	})
}

// buyFor gives the error of a payment that is refused.
func (b *fixture) buyFor(lease *budget.Lease, result []byte) error {
	defer lease.End()
	payment := b.signed(cent)
	payment.Arguments = []byte(`{}`)
	reservation, err := lease.Reserve(b.t.Context(), payment.Intent)
	if err != nil {
		return err
	}
	_, err = reservation.Commit(b.t.Context(), payment.Signature)
	b.must(err)
	b.must(lease.Record(budget.Attempt{Result: result, Receipt: &protocol.Receipt{Success: true}}))
	return nil
}

func (b *fixture) unnamedBy(holder string) *budget.Lease {
	lease, err := privileged(b.Ledger).AcquireUnnamed(b.t.Context(), requestOf(holder, "a"), anybody)
	b.must(err)
	return lease
}

func (b *fixture) storageOf(holder string) (total, sum int64) {
	b.must(b.View(b.t.Context(), func(v budget.View) error {
		total, sum = v.Storage(holder)
		return nil
	}))
	return total, sum
}

// With a total that is exact, no call has to sum an agent's rows under the lock.
func TestAnAgentsStorageTotalIsAlwaysTheSumOfItsRows(t *testing.T) {
	budget.LimitStorage(t, smallStorage)
	each(t, func(t *testing.T, b *fixture) {
		random := rand.New(rand.NewPCG(1, 2))
		for step := range 200 {
			holder, result := []string{"ann", "bob"}[random.IntN(2)], longResult[:1+random.IntN(20<<10)]
			var err error
			switch action := random.IntN(12); action {
			case 0:
				b.pass(31 * 24 * time.Hour)
			case 1:
				b.pass(2 * time.Hour)
				_, err = b.Prune(t.Context(), b.now())
			case 2, 3:
				err = b.SaveToolSchema(t.Context(), budget.SchemaKey{Holder: holder, Tool: "search"}, result)
			case 4, 5:
				lease, acquireErr := privileged(b.Ledger).AcquireNamed(t.Context(), "x", requestOf(holder, "x"), true)
				b.must(acquireErr)
				err = lease.RecordFree(result)
			default:
				err = b.buyFor(b.unnamedBy(holder), result)
			}
			if !errors.Is(err, fault.PolicyDenied) {
				b.must(err)
			}
			for _, holder := range []string{"ann", "bob"} {
				if total, sum := b.storageOf(holder); total != sum {
					t.Fatalf("after step %d, %s has a total of %d for rows of %d", step, holder, total, sum)
				}
			}
		}
	})
}

// If the refusal brought them back, every later call would drop them again.
func TestResultsStayDroppedWhenTheyMakeTooLittleRoom(t *testing.T) {
	budget.LimitStorage(t, smallStorage)
	each(t, func(t *testing.T, b *fixture) {
		b.must(b.buyFor(b.unnamedBy("ann"), longResult))
		b.must(b.buyFor(b.namedBy("ann", "large"), bytes.Repeat(longResult, 3)))
		_, before := b.storageOf("ann")
		b.want(b.buyFor(b.unnamedBy("ann"), longResult), fault.PolicyDenied)
		if _, after := b.storageOf("ann"); after > before-int64(len(longResult)) {
			t.Errorf("its rows went from %d to %d bytes", before, after)
		}
	})
}
