package budget

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"x402.example/x402/protocol"
)

// State says what has become of a payment's money.
type State string

// Held and Settled count against the limits.
const (
	Held     State = "held"     // signed, and not known to be either of the others
	Settled  State = "settled"  // paid, by the server's receipt or by the chain
	Released State = "released" // never paid, and now it cannot be
)

// Payment is the ledger's record of one signature. It holds nothing that could be cashed.
type Payment struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	protocol.Scope
	State State `json:"state"`
	// Confirmed says that the chain agrees with State, which is then final.
	Confirmed bool `json:"confirmed"`
	// Amount, and Atomic in the token's units, is what the payment counts for. Price is what was signed.
	// A voucher counts for less than its price where earlier ones have signed for the same money.
	Amount      protocol.USD     `json:"amount"`
	Atomic      string           `json:"atomic"`
	Price       protocol.USD     `json:"price"`
	Asset       protocol.Address `json:"asset"`
	Symbol      string           `json:"symbol"`
	Network     protocol.Network `json:"network"`
	Test        bool             `json:"test"`
	Scheme      string           `json:"scheme"`
	Payer       protocol.Address `json:"payer"`
	PayTo       protocol.Address `json:"payTo"`
	Transaction string           `json:"transaction"`
	// Fee is the part of Amount that goes to the network: the most that it can be, until the chain says less.
	Fee protocol.USD `json:"fee,omitempty"`
	// Expires is when the signature can no longer be cashed. It is zero for a voucher, which always can be.
	Expires time.Time `json:"expires,omitzero"`
	// Metered says that the charge may turn out lower than Price, as it may with an escrow or a fee.
	Metered bool `json:"metered,omitempty"`
	// Escrowed says that the chain last showed the funds in an escrow, which may keep them until LockedUntil.
	Escrowed    bool      `json:"escrowed,omitempty"`
	LockedUntil time.Time `json:"lockedUntil,omitzero"`
	// Delivered says that the payment brought a good result. Failure is why its last attempt did not.
	Delivered bool   `json:"delivered"`
	Failure   string `json:"failure,omitempty"`
	// Purchase is the name that was given to the purchase, if any.
	Purchase string `json:"purchase,omitempty"`
	Kind     Kind   `json:"kind"`
	// WithToken says that it was made with one of the agent's tokens, and so is that agent's to see.
	WithToken bool `json:"withToken,omitempty"`

	// run is the Key of its Run, and exclusive is as in Signature.
	run, exclusive string
	// countsFrom starts its stay in a rolling period: the last moment at which its money can move.
	countsFrom int64
	// sends counts its attempts, and answeredAt is when the last one ended, or 0.
	sends, answeredAt int64
}

func newPayment(q protocol.Quote, now time.Time) Payment {
	return Payment{
		ID:          newID(),
		Time:        asStored(now),
		Scope:       q.Scope,
		State:       Held,
		Amount:      q.Price,
		Atomic:      q.Total().String(),
		Fee:         q.MaxFee(),
		Price:       q.Price,
		Asset:       q.Token,
		Symbol:      q.Asset.Symbol,
		Network:     q.Network,
		Test:        q.Network.Test(),
		Scheme:      q.Scheme,
		Payer:       q.Payer,
		PayTo:       q.PayTo,
		Metered:     q.UpTo || !q.LockedUntil.IsZero() || q.Fee != nil,
		LockedUntil: asStored(q.LockedUntil),
		Kind:        kindOf(q.Scheme, q.Tool),
		sends:       1,
	}
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// In is the payment's amount if it is in that state, and else zero.
func (p Payment) In(state State) protocol.USD {
	if p.State == state {
		return p.Amount
	}
	return 0
}

// Reclaimable reports whether an escrow still holds funds that the payer may now take back.
func (p Payment) Reclaimable(now time.Time) bool { return p.Escrowed && !now.Before(p.LockedUntil) }

func (p *Payment) release() {
	p.State = Released
	p.Amount, p.Atomic, p.Fee = 0, "0", 0
	p.Transaction = ""
}

// Payment looks a payment up by its id.
func (v View) Payment(id string) (Payment, bool) { return v.firstPayment(` WHERE id = $1`, id) }

// LastPayment is the latest payment for a tool that has been made, or still may be.
// With an access, it is the latest of those that were paid with that agent's tokens.
func (v View) LastPayment(scope protocol.Scope, access *Access) (Payment, bool) {
	c := Filter{Access: access}.conditions()
	c.add(`server = ? AND tool = ? AND state <> 'released'`, scope.Server, scope.Tool)
	return v.firstPayment(c.where+` ORDER BY created DESC`, c.args...)
}

// Credit finds the latest good payment to a server by one agent, for servers that treat a payment as prepaid credit.
func (v View) Credit(scope protocol.Scope, withToken bool) (Payment, bool) {
	// || '' keeps the planner on the index of times, where the latest comes first.
	const where = ` WHERE server || '' = $1 AND agent = $2 AND delivered AND NOT metered AND state <> 'released'`
	return v.firstPayment(where+` AND with_token = $3 ORDER BY created DESC`, scope.Server, scope.Agent, withToken)
}

// Quote reads what a payment was signed for, and its scheme's note of what to ask the chain.
func (v View) Quote(payment string) (quote protocol.Quote, evidence json.RawMessage) {
	var encoded []byte
	v.tx.QueryRow(`SELECT quote, evidence FROM signatures WHERE payment = $1`, payment).
		Scan(&encoded, (*[]byte)(&evidence))
	v.tx.Fail(json.Unmarshal(encoded, &quote))
	return quote, evidence
}
