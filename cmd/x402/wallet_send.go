package main

import (
	"cmp"
	"context"
	"math/big"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"x402.example/x402/fault"
	"x402.example/x402/protocol"
	"x402.example/x402/wallet"
)

func init() { walletCommands = append(walletCommands, walletSendCommand) }

func walletSendCommand(a *app) *cobra.Command {
	var tokens tokenFlags
	cmd := &cobra.Command{
		Use:   "send USD|all ADDRESS",
		Short: "Send money out of the wallet",
		Long: `Send tokens to an address. It always asks first, and is recorded in the history,
outside the limits. Unlike paying, it needs a little of the network's own coin for
the fee. Without --network, it sends the one token that the wallet holds.`,
		Example: `  x402 wallet send 5 0x209693Bc6afc0C5328bA36FaF03C514EF312287C --network base
  x402 wallet send all 0x209693Bc6afc0C5328bA36FaF03C514EF312287C`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error { return a.send(cmd.Context(), tokens, args[0], args[1]) },
	}
	a.walletFlag(cmd)
	tokens.add(cmd)
	return cmd
}

func (a *app) send(ctx context.Context, tokens tokenFlags, amount, recipient string) error {
	usd, err := parseSendAmount(amount)
	if err != nil {
		return err
	}
	to, err := protocol.ParseAddress(recipient)
	if err != nil {
		return err
	}
	h, err := a.holder(cmp.Or(tokens.family(), to.Family()))
	if err != nil {
		return err
	}
	from, err := a.source(ctx, h, tokens)
	if err != nil {
		return err
	}
	atomic, err := from.portion(usd)
	if err = cmp.Or(a.checkRecipient(from, to), err); err != nil {
		return err
	}
	nodes, err := a.nodes()
	if err != nil {
		return err
	}
	draft, err := nodes.Transfer(ctx, from.asset, h.Address(), to, atomic)
	if err != nil {
		return err
	}
	tokensSent := from.asset.Format(atomic)
	payment, err := a.transact(ctx, transaction{
		kind: "send", draft: draft, account: h, asset: from.asset, to: to, leaves: atomic,
		title:   "Send " + tokensSent + "? This cannot be undone.",
		details: []string{"To\t" + string(to), "Amount\t" + tokensSent + " of " + from.asset.Format(from.atomic)},
	})
	return a.concludeTransaction(payment, err, "Sent "+tokensSent+" to "+string(to))
}

// parseSendAmount gives nil for "all".
func parseSendAmount(s string) (*protocol.USD, error) {
	if strings.EqualFold(strings.TrimSpace(s), "all") {
		return nil, nil
	}
	usd, err := protocol.ParseUSD(s)
	if err == nil && usd == 0 {
		err = fault.Usage.New("the amount is zero")
	}
	return &usd, err
}

// source finds the balance to send from, and never guesses between two.
func (a *app) source(ctx context.Context, h holder, tokens tokenFlags) (balance, error) {
	balances, err := a.balances(ctx, holders{h}, tokens)
	if err != nil {
		return balance{}, err
	}
	var funded []string
	for _, b := range balances {
		if b.funded() {
			funded = append(funded, b.String())
		}
	}
	switch silent := slices.IndexFunc(balances, func(b balance) bool { return b.Error != nil }); {
	case len(funded) == 1:
		return balances[slices.IndexFunc(balances, balance.funded)], nil
	case len(funded) > 1:
		return balance{}, fault.Usage.New("the wallet holds %s", strings.Join(funded, ", ")).WithHint("Choose one with --network and --asset.")
	case silent >= 0:
		return balance{}, balances[silent].Error
	}
	return balance{}, fault.InsufficientFunds.New("%s has nothing to send", h.Address()).
		WithHint("`x402 wallet balance` shows what it has on each network.")
}

// portion is the part of the balance that is worth usd, or all of it for nil.
func (b balance) portion(usd *protocol.USD) (*big.Int, error) {
	if usd == nil {
		return b.atomic, nil
	}
	atomic, exact := b.asset.Atomic(*usd)
	if atomic.Sign() == 0 || !exact && b.asset.Rate == protocol.Dollar {
		return nil, fault.Usage.New("%s cannot be sent exactly: %s has %d decimal places", usd, b.Symbol, b.asset.Decimals)
	}
	return atomic, nil
}

func (a *app) checkRecipient(from balance, to protocol.Address) error {
	_, err := from.Network.ParseAddress(string(to))
	switch {
	case err != nil:
		return err
	case to == from.Address:
		return fault.Usage.New("%s is this wallet's own address", to)
	case to == wallet.Play().Address():
		return fault.Usage.New("%s is the demo's address, whose key everybody knows", to)
	case slices.ContainsFunc(a.loaded.value.Assets.All(), func(asset protocol.Asset) bool { return asset.Address == to }):
		return fault.Usage.New("%s is a token's own address, and money sent there is lost", to)
	}
	return nil
}
