package sim

import (
	"errors"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/paytest"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

type seller string

const (
	honest seller = "honest" // cashes and delivers, and delivers again for the same payment
	slow   seller = "slow"   // gives up on a settlement that then goes through
	flaky  seller = "flaky"  // fails before or after cashing, or cannot be reached
	sly    seller = "sly"    // refuses, and may cash at the last second
)

var sellers = []seller{honest, slow, flaky, sly}

func (s seller) endpoint() protocol.Endpoint { return protocol.Endpoint("https://" + s + ".example") }

func (s seller) take(c *call, q paytest.Cheque) (pay.Reply, error) {
	w, reset := c.w, fault.Unreachable.New("connection reset")
	if s == flaky && w.IntN(5) == 0 {
		return pay.Reply{}, fault.Unreachable.New("%w", pay.ErrNotSent)
	}
	held := w.see(c, q)
	_, cashed := w.chain.Cashed(q)
	switch {
	case s == sly:
		if w.IntN(3) > 0 {
			held.cashAt = q.Expires.Add(-time.Second)
		}
		return pay.Reply{Challenge: c.challenge()}, nil
	case s == slow && !cashed:
		held.cashAt = w.chain.Now().Add(20 * time.Second)
		return pay.Reply{Failure: errors.New("402"), Receipt: &protocol.Receipt{ErrorReason: protocol.ReasonPending}}, nil
	case s == flaky && w.IntN(4) == 0:
		return pay.Reply{}, reset
	}
	transaction, ok := w.chain.Cash(q)
	receipt := &protocol.Receipt{Success: true, Transaction: transaction}
	if !ok && !cashed {
		return pay.Reply{Challenge: c.challenge()}, nil
	}
	if s == flaky && w.IntN(3) == 0 {
		return pay.Reply{}, reset
	}
	if s == flaky && w.IntN(3) == 0 {
		return pay.Reply{Result: []byte(`"oops"`), Failure: errors.New("500"), Receipt: receipt}, nil
	}
	return pay.Reply{Result: c.goods(), Receipt: receipt}, nil
}
