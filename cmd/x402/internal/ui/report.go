package ui

import (
	"encoding/json"
	"fmt"
	"strings"

	"x402.example/x402/budget"
	"x402.example/x402/cmd/x402/internal/ui/hint"
	"x402.example/x402/consent"
	"x402.example/x402/fault"
	"x402.example/x402/internal/secret"
	"x402.example/x402/internal/text"
	"x402.example/x402/pay"
	"x402.example/x402/policy"
)

// Report is the object that --json prints for a purchase, and for any failure.
type Report struct {
	Result   json.RawMessage `json:"result"`
	SignedIn bool            `json:"signedIn"`
	Replayed bool            `json:"replayed,omitempty"`
	Error    *fault.Error    `json:"error"`
	Payment  *budget.Payment `json:"payment"`
	// Quote is what a dry run would have paid.
	Quote *pay.Summary `json:"quote,omitempty"`
	// Dropped are the offers that a dry run could not have paid.
	Dropped []pay.Dropped `json:"dropped,omitempty"`
}

// NewReport reports what came of a purchase.
func NewReport(outcome pay.Outcome, err error) Report {
	r := Report{
		Result:   outcome.Result,
		SignedIn: outcome.SignedIn,
		Replayed: outcome.Replayed,
		Error:    hint.Explain(err),
		Payment:  outcome.Payment,
	}
	if isQuote(outcome, err) {
		r.Quote, r.Dropped = outcome.Summary(), outcome.Dropped
	}
	return r
}

// isQuote reports whether the outcome is that of a dry run.
func isQuote(out pay.Outcome, err error) bool {
	return err == nil && out.Quote != nil && out.Payment == nil
}

// PrintPurchase prints what came of a purchase, records whether its result was delivered, and returns the command's
// error. printResult is called for any answer but a challenge, and must leave standard output alone under --json.
func (s *Streams) PrintPurchase(out pay.Outcome, err error, printResult func() error) error {
	SurviveClosedPipe()
	answered := err == nil || fault.Of(err).Code == fault.ToolError || fault.Of(err).Code == fault.PaidToolError
	if out.Result != nil && answered {
		printErr := printResult()
		err = undelivered(out, err, printErr)
	}
	if s.JSON {
		printErr := PrintJSON(s, NewReport(out, err))
		err = undelivered(out, err, printErr)
	} else if isQuote(out, err) {
		return s.printQuote(out)
	}

	if err == nil {
		s.acknowledge(out)
	} else {
		out.Nack()
	}
	for _, warning := range out.Warnings {
		s.Warn(hint.Warning(warning))
	}
	if err == nil {
		s.printReceipt(out)
	}
	return err
}

func (s *Streams) acknowledge(out pay.Outcome) {
	if err := out.Ack(); err != nil {
		s.Warn("the same request may be given this result again, since its delivery could not be recorded: " + err.Error())
	}
}

// undelivered keeps a failure to print from claiming that nothing was paid.
func undelivered(out pay.Outcome, err, printErr error) error {
	switch {
	case err != nil:
		return err
	case printErr == nil || out.Payment == nil:
		return printErr
	}
	id, amount := out.Payment.ID, out.Payment.Amount
	failure := fault.PaidNoResult.New("payment %s of %s brought a result, which could not be written: %s",
		id, amount, printErr)
	const lead = "It is saved. Run the same command again, which pays nothing more, or: "
	return failure.WithHintCommand(lead, hint.Command("history", "show", id))
}

func (s *Streams) printReceipt(out pay.Outcome) {
	parts := receipt(out)
	if parts == nil {
		return
	}
	line := text.Line(oneLine(parts, " · ", Width(s.Err)))
	_, _ = fmt.Fprintln(s.Err, Paint(s.Err, Faint, line))
}

// receipt gives the parts of the one line that says what a good result cost.
func receipt(out pay.Outcome) []string {
	p := out.Payment
	switch {
	case p == nil && out.Replayed:
		return []string{"saved result; nothing was paid"}
	case out.SignedIn:
		return []string{"signed in; nothing was paid"}
	case p == nil:
		return nil
	}
	var parts []string
	verb := "paid "
	switch {
	case out.Replayed:
		parts, verb = []string{"saved result, no new payment"}, "earlier paid "
	case p.State == budget.Held:
		verb = "no receipt; signed "
	}
	parts = append(parts, verb+Cost(*p)+" to "+payees(out))
	if !out.Signed && !out.Replayed {
		parts = append(parts, "reused the signature from "+p.Time.Local().Format("Jan 2 15:04"))
	}
	parts = append(parts, p.Network.String()+", "+consent.Money(p.Network))
	if p.Transaction != "" {
		parts = append(parts, "tx "+p.Transaction)
	}
	parts = append(parts, "id "+p.ID)
	if out.Left != nil {
		parts = append(parts, out.Left.String()+" left")
	}
	return parts
}

// Cost says what a payment counts for, and how much of that is a fee.
func Cost(p budget.Payment) string {
	bound := ""
	if p.Metered && !p.Confirmed {
		bound = "up to "
	}
	if p.Fee == 0 {
		return bound + p.Amount.String()
	}
	return fmt.Sprintf("%s%s (with a fee of %s%s)", bound, p.Amount, bound, p.Fee)
}

// payees names the payee, and those of a new payment's splits.
func payees(out pay.Outcome) string {
	names := string(out.Payment.PayTo)
	if out.Signed && out.Quote != nil {
		for _, split := range out.Quote.Splits {
			names += " and " + string(split.PayTo)
		}
	}
	return names
}

func (s *Streams) printQuote(out pay.Outcome) error {
	request := consent.Request{
		Scope: out.Quote.Scope, Quote: out.Quote, Left: out.Left, Last: out.Last, PaidBefore: out.PaidBefore,
	}
	var rows [][]string
	for _, line := range request.Lines() {
		rows = append(rows, []string{line.Label, line.Value})
	}
	for _, dropped := range out.Dropped {
		rows = append(rows, []string{"Dropped", fmt.Sprintf("offer %d: %s", dropped.Offer, dropped.Reason)})
	}
	needs := map[policy.Verdict]string{
		policy.Allowed:      "given by a rule",
		policy.NeedsConsent: "the prompt, or --yes",
		policy.MustAsk:      "the prompt: a rule says to ask",
	}
	rows = append(rows, []string{"Consent", needs[out.Verdict]})
	err := s.PrintTable(rows)
	s.Note("Dry run: nothing was signed.")
	return err
}

// PrintFailure prints the error with which a command ends, with the secrets masked.
func (s *Streams) PrintFailure(failure *fault.Error, secrets []string) {
	set := secret.NewSet(secrets)
	failure.Message = set.MaskText(failure.Message)
	failure.Hint = set.MaskText(failure.Hint)
	if s.JSON && !s.outClaimed {
		_ = PrintJSON(s, Report{Error: failure}) // it goes to standard error as well
	}
	printWrapped(s.Err, Paint(s.Err, Red, "x402:")+" "+text.Block(failure.Message))
	command := set.MaskText(failure.HintCommand)
	lead, hasCommand := strings.CutSuffix(failure.Hint, command)
	switch {
	case command != "" && hasCommand:
		s.NoteCommand(lead, command)
	case failure.Hint != "":
		s.Note("%s", failure.Hint)
	}
}
