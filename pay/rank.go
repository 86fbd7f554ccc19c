package pay

import (
	"cmp"
	"context"
	"math/big"
	"slices"
	"sync"
	"time"

	"x402.example/x402/protocol"
)

// funds says whether an account can cover an offer, from best to worst.
type funds int

const (
	funded funds = iota - 1
	fundsUnknown
	unfunded
)

// A balance only ranks offers, so it is not worth a long wait, and need not be fresh.
const (
	balanceWait = 2 * time.Second
	balanceAge  = 10 * time.Second
)

// rank sorts offers, best first: test money, a funded account, the lowest price, no approval or deposit, the server's order.
func (p *Payer) rank(ctx context.Context, offers candidates) {
	if slices.ContainsFunc(offers, func(c *candidate) bool { return c.Network != offers[0].Network || c.Token != offers[0].Token }) {
		var asking sync.WaitGroup
		for _, c := range offers {
			asking.Go(func() { c.funds = p.funds(ctx, c.Quote) })
		}
		asking.Wait()
	}
	slices.SortStableFunc(offers, func(a, b *candidate) int {
		return cmp.Or(
			first(a.Network.Test(), b.Network.Test()),
			cmp.Compare(a.funds, b.funds),
			cmp.Compare(a.Price, b.Price),
			first(simple(a.Terms), simple(b.Terms)),
		)
	})
}

func simple(t protocol.Terms) bool { return !t.NeedsAllowance && t.LockedUntil.IsZero() }

// first sorts true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

type holding struct {
	asset protocol.Asset
	owner protocol.Address
}

type balance struct {
	sync.Mutex
	amount *big.Int // nil if the node did not say
	asked  time.Time
}

func (p *Payer) funds(ctx context.Context, q protocol.Quote) funds {
	if q.Payer == "" || !p.Nodes.Has(q.Network) {
		return fundsUnknown
	}
	entry, _ := p.balances.LoadOrStore(holding{q.Asset, q.Payer}, &balance{})
	b := entry.(*balance)
	b.Lock()
	defer b.Unlock()
	if time.Since(b.asked) > balanceAge {
		ctx, cancel := context.WithTimeout(ctx, balanceWait)
		defer cancel()
		b.amount, _ = p.Nodes.Balance(ctx, q.Asset, q.Payer)
		b.asked = time.Now()
	}
	switch {
	case b.amount == nil:
		return fundsUnknown
	case b.amount.Cmp(q.Amount) < 0:
		return unfunded
	}
	return funded
}
