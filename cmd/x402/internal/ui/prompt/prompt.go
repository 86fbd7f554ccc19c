// Package prompt asks the person at the controlling terminal: for consent, a confirmation, a secret, or a form.
package prompt

import (
	"context"
	"errors"
	"strings"

	"charm.land/huh/v2"
	"github.com/charmbracelet/x/ansi"

	"x402.example/x402/cmd/x402/internal/ui"
	"x402.example/x402/consent"
	"x402.example/x402/fault"
)

// Consent is the Func that asks on the controlling terminal, one question at a
// time across goroutines and processes. Standard input is never read. With no
// terminal, or in the background, it fails at once with fault.NobodyToAsk.
func Consent(ctx context.Context, request consent.Request) (consent.Answer, error) {
	question, choices := consentCard(request)
	return ask(ctx, question, choices)
}

// Review is Consent for a request that can be left for later. Esc or Ctrl-C is then no answer, and gives ErrDismissed.
func Review(ctx context.Context, id string, request consent.Request) (consent.Answer, error) {
	question, choices := consentCard(request)
	question.heading += " " + id
	return askUnlessDismissed(ctx, question, choices, "Not answered here.")
}

// CheckTerminal fails as Consent would, if there is no terminal on which to ask.
func CheckTerminal(ctx context.Context) error {
	return withTerminal(ctx, func(*terminal) error { return nil })
}

func consentCard(request consent.Request) (card, menu) {
	heading, choices := "Payment request", menu{{consent.Once, "yes", "pay once", "Approved, this once."}}
	switch {
	case request.Quote == nil:
		heading, choices = "Sign-in request", menu{{consent.Once, "yes", "sign in", "Approved."}}
	case request.Run != nil:
		choices = menu{{consent.Once, "yes", "pay for this batch", "Approved, for this batch."}}
	case request.CanBeSaved():
		payees := "payee"
		if len(request.Quote.Splits) > 0 {
			payees = "each payee's share"
		}
		bounds := ": this tool and " + payees + ", up to " + request.Quote.Price.String() + " a call."
		choices = append(choices,
			choice{consent.ForAnHour, "hour", "allow for an hour", "Allowed for an hour" + bounds},
			choice{consent.Always, "always", "always allow", "Always allowed" + bounds})
	}
	return card{heading, request.Lines(), request.Question()}, choices
}

// Confirm asks a question to which only y says yes. A detail is a sentence, or
// a short label, a tab and a value. It fails as Consent does.
func Confirm(ctx context.Context, title string, details ...string) (bool, error) {
	question := card{heading: title, lines: detailLines(details)}
	answer, err := ask(ctx, question, menu{{consent.Once, "yes", "go ahead", "Confirmed."}})
	return answer == consent.Once, err
}

// Require is Confirm for a question that no flag or rule can answer. Its error is nil only for a yes.
func Require(ctx context.Context, title string, details ...string) error {
	yes, err := Confirm(ctx, title, details...)
	switch {
	case errors.Is(err, fault.NobodyToAsk):
		return fault.Of(err).WithHint("This command always asks. Run it in a terminal.")
	case err == nil && !yes:
		return fault.Declined.New("declined; nothing was done")
	}
	return err
}

func ask(ctx context.Context, c card, choices menu) (consent.Answer, error) {
	answer, err := askUnlessDismissed(ctx, c, choices, "Declined.")
	if errors.Is(err, ErrDismissed) {
		return consent.Decline, nil
	}
	return answer, err
}

// askUnlessDismissed leaves the verdict unanswered on the screen, if the question ends with no choice.
func askUnlessDismissed(ctx context.Context, c card, choices menu, unanswered string) (consent.Answer, error) {
	choices = append(choices, choice{consent.Decline, "no", "decline", "Declined."})
	var chosen choice
	err := withTerminal(ctx, func(t *terminal) error {
		err := t.present(ctx, c)
		if err == nil {
			chosen, err = t.choose(ctx, choices)
		}
		if err != nil {
			chosen = choice{answer: consent.Decline, verdict: unanswered}
		}
		t.conclude(chosen)
		return err
	})
	return chosen.answer, err
}

// present shows a card once the keyboard is still, so that a key can only be an answer to it,
// and the first key after it counts.
func (t *terminal) present(ctx context.Context, c card) error {
	if err := t.discard(ctx, settleTime); err != nil {
		return err
	}
	return t.print(t.render(c))
}

func (t *terminal) choose(ctx context.Context, choices menu) (choice, error) {
	if !t.plain {
		field := &keyField{
			Confirm: huh.NewConfirm(),
			menu:    choices,
			margin:  t.margin(),
			width:   t.width,
			chosen:  choices.decline(),
		}
		err := t.run(ctx, bare(field))
		return field.chosen, err
	}
	if err := t.print(t.margin() + choices.String() + "\n" + t.margin() + "Type a letter, then Enter: "); err != nil {
		return choices.decline(), err
	}
	line, err := t.readLine(ctx, t.out)
	chosen, _ := choices.find(strings.TrimSpace(line)) // anything else declines
	return chosen, err
}

// conclude puts the answer where the keys were.
func (t *terminal) conclude(chosen choice) {
	style := ui.Green.Bold(true)
	if chosen.answer == consent.Decline {
		style = ui.Red.Bold(true)
	}
	line := t.margin() + style.Render(chosen.verdict) + "\n\n"
	if !t.plain {
		line = "\r" + ansi.EraseScreenBelow + line
	}
	_ = t.print(line) // the answer stands, even if the terminal has gone
}
