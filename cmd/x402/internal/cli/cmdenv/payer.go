package cmdenv

import (
	"context"
	"time"

	"x402.example/x402/chain"
	"x402.example/x402/cmd/x402/internal/config"
	"x402.example/x402/cmd/x402/internal/remote"
	"x402.example/x402/cmd/x402/internal/transact"
	"x402.example/x402/cmd/x402/internal/ui/prompt"
	"x402.example/x402/cmd/x402/internal/wallets"
	"x402.example/x402/consent"
	"x402.example/x402/pay"
	"x402.example/x402/wallet"
)

// WarmUp starts what a payment will need, so that it overlaps the work that comes before one.
// Every command that pays calls it first.
func (e *Env) WarmUp(ctx context.Context) {
	if IsRemote() {
		go remote.Warm()
		return
	}
	e.warming.Go(func() {
		ledger, err := e.Ledger(ctx)
		if err == nil { // whoever asks for it next gets the error
			ledger.WarmUp(ctx)
		}
	})
	go wallet.Warm()
}

// Payer puts together the owner's ledger, wallets, hooks and prompt.
func (e *Env) Payer(ctx context.Context) (*pay.Payer, error) {
	manager, err := e.Wallets()
	if err != nil {
		return nil, err
	}
	return e.newPayer(ctx, manager, prompt.Consent)
}

// UnattendedPayer is Payer for a command that must never open the terminal.
func (e *Env) UnattendedPayer(ctx context.Context) (*pay.Payer, error) {
	manager, err := e.Wallets()
	if err != nil {
		return nil, err
	}
	manager.Passphrase.Ask = nil
	// A wallet that is misspelt is better found now than at the first payment, which nobody watches.
	if _, err := manager.Selected(); err != nil {
		return nil, err
	}
	return e.newPayer(ctx, manager, nil)
}

// UnlockedPayers unlocks the keys now, and gives a function that makes a payer with them for any version of the config.
// The passphrase is read from a file, if one is named.
func (e *Env) UnlockedPayers(
	ctx context.Context, passphraseFile string,
) (func(*config.Config) (*pay.Payer, error), error) {
	manager, err := e.Wallets()
	if err != nil {
		return nil, err
	}
	if passphraseFile != "" {
		manager.Passphrase = wallets.PassphraseInFile(passphraseFile)
	}
	accounts, err := manager.Unlocked(ctx)
	if err != nil {
		return nil, err
	}
	return func(c *config.Config) (*pay.Payer, error) {
		payer, err := e.newPayer(ctx, wallets.Manager{Home: manager.Home, Config: c}, nil)
		if err != nil {
			return nil, err
		}
		payer.Accounts = accounts
		return payer, nil
	}, nil
}

func (e *Env) newPayer(ctx context.Context, manager wallets.Manager, ask consent.Func) (*pay.Payer, error) {
	c := manager.Config
	urls, err := c.Nodes()
	if err != nil {
		return nil, err
	}
	ledger, err := e.Ledger(ctx)
	if err != nil {
		return nil, err
	}
	return &pay.Payer{
		Ledger:       ledger,
		Accounts:     manager.ByNetwork(),
		Consent:      ask,
		Hooks:        c.Hooks.Funcs(manager.Home),
		Servers:      c.Endpoints(),
		Assets:       c.Assets,
		Nodes:        chain.Nodes{URLs: urls},
		BuilderCodes: c.BuilderCodes,
		Log:          e.Logger(),
		Sending:      e.markSent,
		OnBusy:       e.explainBackoff,
	}, nil
}

// Sender makes the owner's own transactions.
func (e *Env) Sender() (transact.Sender, error) {
	manager, err := e.Wallets()
	if err != nil {
		return transact.Sender{}, err
	}
	nodes, err := e.Nodes()
	if err != nil {
		return transact.Sender{}, err
	}
	return transact.Sender{
		Wallets:  manager,
		Nodes:    nodes,
		Ledger:   e.Ledger,
		Confirm:  prompt.Require,
		Sending:  e.markSent,
		Notifier: e.IO,
	}, nil
}

// HasSent reports whether a payment or a transaction has left this process, or a purchase for a remote wallet.
func (e *Env) HasSent() bool { return e.sent.Load() }

func (e *Env) markSent() { e.sent.Store(true) }

// explainBackoff says why nothing happens, if a busy server's pause is long enough to wonder at.
func (e *Env) explainBackoff(until time.Time) {
	pause := time.Until(until).Round(time.Second)
	if pause >= 3*time.Second && !e.Verbose { // which logs it
		e.IO.Note("The server is busy. Trying again in %s.", pause)
	}
}
