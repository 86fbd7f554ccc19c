package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"x402.example/x402/budget"
	"x402.example/x402/protocol"
)

func init() {
	register(groupControl, func(a *app) *cobra.Command {
		return &cobra.Command{
			Use: "pause", Short: "Stop every payment now, in running batches and proxies too", Example: "  x402 pause", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return setPaused(cmd.Context(), a, true) },
		}
	})
	register(groupControl, func(a *app) *cobra.Command {
		return &cobra.Command{
			Use: "resume", Short: "Allow payments again after a pause", Example: "  x402 resume", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return setPaused(cmd.Context(), a, false) },
		}
	})
}

// exposure is what servers can still take, in one kind of money.
type exposure struct {
	Payments int          `json:"payments"`
	Amount   protocol.USD `json:"amount"`
	Until    time.Time    `json:"until,omitzero"`
}

type pauseState struct {
	Paused   bool     `json:"paused"`
	Cashable exposure `json:"cashable"`
	Test     exposure `json:"testCashable"`
}

func setPaused(ctx context.Context, a *app, paused bool) error {
	ledger, err := a.ledger(ctx)
	if err != nil {
		return err
	}
	if err := ledger.SetPaused(ctx, paused); err != nil {
		return err
	}
	state := pauseState{Paused: paused}
	err = ledger.Look(ctx, func(v budget.View) error {
		for _, p := range v.Open() {
			until, e := p.Expires, &state.Cashable
			if p.LockedUntil.After(until) {
				until = p.LockedUntil
			}
			if p.Test {
				e = &state.Test
			}
			if until.After(v.Now()) {
				e.Payments, e.Amount = e.Payments+1, e.Amount+p.Amount
				if until.After(e.Until) {
					e.Until = until
				}
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a, state)
	case !paused:
		a.say("Resumed: payments are allowed again.")
		return nil
	}
	a.say("Paused: nothing is signed or sent again until `x402 resume`.")
	a.sayExposure("real", state.Cashable)
	a.sayExposure("test", state.Test)
	if state.Cashable.Payments+state.Test.Payments == 0 {
		a.say("No signature is waiting to be cashed.")
	}
	return nil
}

func (a *app) sayExposure(money string, e exposure) {
	if e.Payments > 0 {
		a.say("%s of %s money, in %s, can still be cashed until %s.", e.Amount, money, count(e.Payments, "payment"), utc(e.Until))
	}
}
