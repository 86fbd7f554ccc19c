package consent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"time"

	"x402.example/x402/internal/text"
	"x402.example/x402/protocol"
)

// How many characters of somebody else's text are shown. An endpoint has room for the longest host name.
const (
	nameLength      = 64
	textLength      = 130
	argumentsLength = 190
	endpointLength  = 280
)

// Line is one fact that a person is shown. Its value is a single line, with no control characters.
type Line struct {
	Label, Value string
	// Warn marks what deserves a second look.
	Warn bool
}

// Question sums the request up in one sentence.
func (r Request) Question() string {
	switch {
	case r.Quote == nil && r.SignIn != nil:
		return "Sign in to " + text.Short(r.SignIn.Domain, endpointLength) + "? This moves no money."
	case r.Quote == nil:
		return "Go ahead?"
	}
	verb, each := "Pay", ""
	if r.SignIn != nil {
		verb = "Sign in and pay"
	}
	if r.Run != nil {
		each = " for each row"
	}
	if r.Run != nil && r.Run.Most != nil && r.Run.Rows > 1 {
		return fmt.Sprintf("%s up to %s of %s for %d rows, at %s%s?",
			verb, *r.Run.Most, Money(r.Quote.Network), r.Run.Rows, price(r.Quote), each)
	}
	return fmt.Sprintf("%s %s of %s%s%s?", verb, price(r.Quote), Money(r.Quote.Network), each, fromDeposit(r.Quote))
}

// CanBeSaved reports whether ForAnHour and Always are possible answers.
func (r Request) CanBeSaved() bool { return r.Quote != nil && r.Run == nil && !r.MustAsk }

// Lines is everything that a person must see before answering. The payee and the
// price come last, beside the question, where no long value can push them out of sight.
func (r Request) Lines() []Line {
	var lines facts
	lines.add("Server", text.Short(string(r.Scope.Server), endpointLength))
	lines.add("Tool", text.Short(r.Scope.Tool, textLength))
	if r.Run == nil {
		lines.add("Arguments", arguments(r.Arguments))
	} else {
		lines.add("This row", arguments(r.Arguments))
	}
	lines.add("Agent", text.Short(r.Scope.Agent, nameLength))
	if r.MustAsk {
		lines.add("Rule", `an "ask" rule wants your answer every time`)
	}
	if r.SignIn != nil {
		lines.signIn(r.SignIn)
	}
	if r.Run != nil {
		lines.run(r.Run)
	}
	if q := r.Quote; q != nil {
		lines.add("From", string(q.Payer))
		lines.flag(!q.Network.Test(), "Network", fmt.Sprintf("%s (%s)", q.Network, Money(q.Network)))
		lines.terms(q)
		lines.channel(q, r.Run)
		lines.balance(q, r.Balance)
		lines.budget(q, r.Left, r.Run)
		lines.payees(q, r.Last, r.PaidBefore)
		lines.price(q, r.Last)
	}
	return lines
}

// Money says what kind of money moves on a network.
func Money(network protocol.Network) string {
	switch {
	case network == protocol.Demo:
		return "play money"
	case network.Test():
		return "test money"
	}
	return "REAL money"
}

type facts []Line

func (f *facts) add(label, value string) { f.flag(false, label, value) }

func (f *facts) flag(warn bool, label, value string) {
	if value != "" {
		*f = append(*f, Line{Label: label, Value: text.Line(value), Warn: warn})
	}
}

func (f *facts) signIn(s *SignIn) {
	f.add("Statement", text.Short(s.Statement, textLength))
	resources := text.Short(strings.Join(s.Resources, " "), textLength)
	if len(s.Resources) > 1 {
		resources += fmt.Sprintf(" (%d in all)", len(s.Resources))
	}
	f.add("Resources", resources)
	f.add("Sign in at", text.Short(s.URI, textLength))
	f.add("Sign in to", text.Short(s.Domain, endpointLength))
	f.add("Sign in as", fmt.Sprintf("%s on %s", s.Address, s.Network))
}

func (f *facts) run(r *Run) {
	f.add("Every row", text.Short(string(r.Template), endpointLength))
	rows := fmt.Sprintf("%d rows", r.Rows)
	switch r.Rows {
	case 0:
		rows = "every row that arrives"
	case 1:
		rows = "1 row"
	}
	if r.Most == nil {
		f.flag(true, "Batch", rows+", with no bound on the total")
	} else {
		f.flag(true, "Batch", fmt.Sprintf("%s, at most %s in all", rows, *r.Most))
	}
}

func (f *facts) terms(q *protocol.Quote) {
	scheme := text.Short(q.Scheme, nameLength)
	if q.UpTo {
		f.add("Metered", fmt.Sprintf("the seller may charge up to %s (%s)", q.Price, scheme))
	} else if q.Scheme != "exact" {
		f.add("Scheme", scheme)
	}
	if q.Permit {
		f.flag(true, "Permit", "also signs a permit that lets Permit2 move exactly "+q.Asset.Format(drawn(q)))
	} else if q.NeedsAllowance && drawn(q).Sign() > 0 {
		f.add("Permit2", "draws on the allowance that you gave Permit2")
	}
	if !q.LockedUntil.IsZero() {
		f.flag(true, "Escrow", fmt.Sprintf("the funds can be locked for %s, until %s",
			roughly(time.Until(q.LockedUntil)), q.LockedUntil.Local().Format("2006-01-02 15:04 MST")))
	}
	if q.Upfront {
		f.flag(true, "Upfront", "charged before the tool runs, even if it then fails")
	}
}

func (f *facts) balance(q *protocol.Quote, balance *big.Int) {
	switch {
	case balance == nil:
	case balance.Cmp(drawn(q)) < 0:
		f.flag(true, "Balance", q.Asset.Format(balance)+" (not enough for this payment)")
	default:
		f.add("Balance", q.Asset.Format(balance))
	}
}

func (f *facts) budget(q *protocol.Quote, left *protocol.USD, run *Run) {
	switch {
	case left == nil:
		f.flag(true, "Budget", "no limit is set")
	case run != nil:
		f.add("Budget", fmt.Sprintf("%s left; the batch stops when that is spent", *left))
	default:
		f.add("Budget", fmt.Sprintf("%s left, %s after this payment", *left, max(0, *left-q.Price)))
	}
}

func (f *facts) payees(q *protocol.Quote, last *Last, paidBefore bool) {
	for _, split := range q.Splits {
		f.flag(true, "Split", fmt.Sprintf("%s of it to %s", q.Asset.Format(split.Amount), split.PayTo))
	}
	known := "new payee"
	if paidBefore {
		known = "paid before"
	}
	switch {
	case last == nil:
		f.add("Pay to", fmt.Sprintf("%s (%s)", q.PayTo, known))
	case last.PayTo != q.PayTo:
		f.add("Last paid", string(last.PayTo))
		f.flag(true, "Pay to", fmt.Sprintf("%s (CHANGED: %s)", q.PayTo, known))
	default:
		f.add("Pay to", fmt.Sprintf("%s (as last time)", q.PayTo))
	}
}

func (f *facts) price(q *protocol.Quote, last *Last) {
	value := fmt.Sprintf("%s = %s", price(q), q.Asset.Format(q.Amount))
	if q.Fee != nil {
		f.add("Fee", fmt.Sprintf("up to %s to the network; you pay only what is used", q.Asset.Format(q.Fee)))
		value += " + fee"
	}
	switch {
	case last == nil:
		f.add("Price", value+" (first payment for this tool)")
	case last.Price != q.Price:
		f.flag(q.Price > last.Price, "Price", fmt.Sprintf("%s (CHANGED: was %s)", value, last.Price))
	default:
		f.add("Price", value+" (as last time)")
	}
}

func price(q *protocol.Quote) string {
	if q.UpTo || q.Fee != nil {
		return "up to " + q.Price.String()
	}
	return q.Price.String()
}

func arguments(raw json.RawMessage) string {
	var compact bytes.Buffer
	if json.Compact(&compact, raw) == nil {
		raw = compact.Bytes()
	}
	shown := text.Short(string(raw), argumentsLength)
	if strings.HasSuffix(shown, "…") {
		shown += fmt.Sprintf(" (%d bytes in all)", len(raw))
	}
	return shown
}

// roughly rounds up, so that a lock never looks shorter than it is.
func roughly(d time.Duration) string {
	unit, name := time.Minute, "minute"
	if d > 2*protocol.Day {
		unit, name = protocol.Day, "day"
	} else if d > 2*time.Hour {
		unit, name = time.Hour, "hour"
	}
	if n := (d-1)/unit + 1; n > 1 {
		return fmt.Sprintf("%d %ss", n, name)
	}
	return "1 " + name
}
