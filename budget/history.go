package budget

import (
	"context"
	"iter"
	"strconv"
	"strings"
	"time"

	"x402.example/x402/protocol"
)

// Filter selects payments. Its zero value selects them all.
type Filter struct {
	// Scope selects what a limit with that scope would count.
	protocol.Scope
	// Access, if set, selects only what was paid with that agent's tokens.
	Access *Access
	// Since is included and Until is not.
	Since, Until time.Time
	State        State
	// Test, if set, selects test money or real.
	Test *bool
	// Failed selects payments that brought no good result.
	Failed bool
	// Unconfirmed selects those on which the chain has yet to give its last word.
	Unconfirmed bool
	// Unresolved selects those whose amount the chain might lower: held ones, and metered ones.
	Unresolved bool
}

// conditions leaves out the scope, which SQL cannot judge.
func (f Filter) conditions() *conditions {
	c := &conditions{}
	c.add(`TRUE`)
	if f.Access != nil {
		c.add(`with_token AND agent = ?`, f.Access.Name)
	}
	if !f.Since.IsZero() {
		c.add(`created >= ?`, millis(f.Since))
	}
	if !f.Until.IsZero() {
		c.add(`created < ?`, millis(f.Until))
	}
	if f.State != "" {
		c.add(`state = ?`, f.State)
	}
	if f.Test != nil {
		c.add(`test = ?`, *f.Test)
	}
	if f.Failed {
		c.add(`NOT delivered`)
	}
	if f.Unconfirmed {
		c.add(`NOT confirmed AND state <> 'released'`)
	}
	if f.Unresolved {
		c.add(unresolved)
	}
	return c
}

// Payments yields the selected payments a page at a time, oldest first. No
// transaction stays open between pages, so a slow reader holds nobody up.
func (l *Ledger) Payments(ctx context.Context, f Filter) iter.Seq2[[]Payment, error] {
	const pageSize = 1000
	return func(yield func([]Payment, error) bool) {
		var last Payment
		for {
			c := f.conditions()
			c.add(`(created, id) > (?, ?)`, millis(last.Time), last.ID)
			page, err := read(ctx, l, func(v View) []Payment { return v.paymentsIn(f.Scope, c, `created, id`, pageSize) })
			if err != nil {
				yield(nil, err)
				return
			}
			if len(page) == 0 {
				return
			}
			last = page[len(page)-1]
			if !yield(page, nil) {
				return
			}
			f.Since = time.Time{} // the cursor is later, and one bound lets the planner start there
		}
	}
}

// HasPaid reports whether any of the selected payments went to a quote's payee in its kind of money, and settled or
// bought a result. The filter's scope is ignored, and so are the owner's own transactions.
// No index is kept for this, so it looks at the newest first: a batch's row finds the one before it.
func (v View) HasPaid(quote protocol.Quote, f Filter) bool {
	f.Test = new(quote.Network.Test())
	c := f.conditions()
	c.add(`pay_to = ? AND scheme <> ?`, quote.PayTo, transactionScheme)
	c.add(`(state = 'settled' OR state = 'held' AND delivered)`)
	_, found := v.firstPayment(c.where+` ORDER BY created DESC`, c.args...)
	return found
}

// RecentScopes lists, once each, the scopes of the last 1,000 payments.
func (v View) RecentScopes() (scopes []protocol.Scope) {
	const recent = `SELECT ` + scopeColumns + ` FROM payments ORDER BY created DESC LIMIT 1000`
	for scan := range v.tx.Query(`SELECT DISTINCT * FROM (` + recent + `) AS recent`) {
		var scope protocol.Scope
		scan(scopeFields(&scope)...)
		scopes = append(scopes, scope)
	}
	return scopes
}

// Grouping is what totals are given by.
type Grouping string

// The groupings. Days and months are UTC's. A purchase is an id, or the run of a batch with all its rows.
const (
	ByServer   Grouping = "server"
	ByTool     Grouping = "tool"
	ByAgent    Grouping = "agent"
	ByDay      Grouping = "day"
	ByMonth    Grouping = "month"
	ByPayee    Grouping = "payee"
	ByPurchase Grouping = "purchase"
)

// Subtotal sums a group of payments in one kind of money.
type Subtotal struct {
	Group    string       `json:"group"`
	Test     bool         `json:"test"`
	Payments int64        `json:"payments"`
	Settled  protocol.USD `json:"settled"`
	Held     protocol.USD `json:"held"`
}

// Subtotals sums the selected payments by group, without the owner's own transactions.
func (v View) Subtotals(f Filter, by Grouping) (totals []Subtotal) {
	group := map[Grouping]string{
		ByServer:   `server || ''`, // has the table read in its own order, which is quicker than through an index
		ByTool:     `tool`,
		ByAgent:    `agent`,
		ByDay:      `created / 86400000`,
		ByMonth:    `created / 86400000`, // the days of a month come together, and are then added up
		ByPayee:    `pay_to`,
		ByPurchase: purchaseGroup,
	}[by]
	c := f.conditions()
	c.add(`scheme <> ?`, transactionScheme)
	scope := scopeColumns
	if f.Scope == (protocol.Scope{}) {
		scope = strings.Repeat(`'' || '', `, 4) + `'' || ''` // PostgreSQL does not group by a bare constant
	}
	query := `SELECT ` + scope + `, ` + group + `, test, count(*), ` + sumsByState + ` FROM payments` + c.where +
		` GROUP BY 7, 6, 1, 2, 3, 4, 5 ORDER BY 7, 6`
	covered := coveredBy(f.Scope)
	for scan := range v.tx.Query(query, c.args...) {
		var payments protocol.Scope
		var t Subtotal
		scan(scopeFields(&payments, &t.Group, &t.Test, &t.Payments, &t.Held, &t.Settled)...)
		if !covered(payments) {
			continue
		}
		t.Group = by.label(t.Group, f.Access)
		totals = addSubtotal(totals, t)
	}
	return totals
}

// purchaseGroup keeps apart the ids of agents with tokens, in the way that the keys of their runs are.
const purchaseGroup = `CASE WHEN run <> '' THEN run
	WHEN with_token AND purchase <> '' THEN agent || '` + "\n" + `' || purchase ELSE purchase END`

// label names a group by what the query gave for it.
func (by Grouping) label(group string, access *Access) string {
	switch by {
	case ByDay:
		return dayOf(group).Format(time.DateOnly)
	case ByMonth:
		return dayOf(group).Format("2006-01")
	case ByPurchase:
		agent, id, withToken := strings.Cut(group, "\n")
		switch {
		case !withToken:
			return group
		case access != nil:
			return id
		}
		return id + " (" + agent + ")"
	default:
		return group
	}
}

func dayOf(number string) time.Time {
	day, _ := strconv.ParseInt(number, 10, 64) // the query gave a number
	return time.Unix(day*86400, 0).UTC()
}

// addSubtotal appends t, or adds it to the last one if that is of the same group.
func addSubtotal(totals []Subtotal, t Subtotal) []Subtotal {
	if len(totals) == 0 {
		return []Subtotal{t}
	}
	last := &totals[len(totals)-1]
	if last.Group != t.Group || last.Test != t.Test {
		return append(totals, t)
	}
	last.Payments += t.Payments
	last.Held += t.Held
	last.Settled += t.Settled
	return totals
}
