package main

import (
	"context"

	"github.com/spf13/cobra"

	"x402.example/x402/fault"
	"x402.example/x402/protocol"
	"x402.example/x402/scheme"
)

func init() { walletCommands = append(walletCommands, walletApproveCommand) }

func walletApproveCommand(a *app) *cobra.Command {
	var tokens tokenFlags
	cmd := &cobra.Command{
		Use:   "approve USD --network NETWORK",
		Short: "Set how much of a token Permit2 may move",
		Long: `Some offers are paid through the Permit2 contract, which can move a token only up
to its allowance, and only with your signature for each payment. This replaces the
allowance, and 0 revokes it. It always asks first, and needs a little of the
network's own coin for the fee. A call that needs it says so.`,
		Example: `  x402 wallet approve 5 --network base --asset USDC
  x402 wallet approve 0 --network base`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			usd, err := protocol.ParseUSD(args[0])
			if err != nil {
				return err
			}
			asset, err := a.permit2Token(tokens)
			if err != nil {
				return err
			}
			return a.setAllowance(cmd.Context(), asset, usd)
		},
	}
	a.walletFlag(cmd)
	tokens.add(cmd)
	return cmd
}

func (a *app) permit2Token(tokens tokenFlags) (protocol.Asset, error) {
	switch tokens.family() {
	case "":
		return protocol.Asset{}, fault.Usage.New("an allowance is for one network, and none was named").WithHint("Name it, as in --network base.")
	case protocol.Solana:
		return protocol.Asset{}, fault.Usage.New("paying on %s needs no allowance", tokens.network)
	case protocol.EVM:
	}
	c, err := a.config()
	if err != nil {
		return protocol.Asset{}, err
	}
	return tokens.find(c)
}

func (a *app) setAllowance(ctx context.Context, asset protocol.Asset, usd protocol.USD) error {
	amount, _ := asset.Atomic(usd) // the prompt shows what it was rounded down to
	if amount.Sign() == 0 && usd > 0 {
		return fault.Usage.New("%s is less than the smallest amount of %s", usd, asset.Symbol)
	}
	h, err := a.holder(protocol.EVM)
	if err != nil {
		return err
	}
	nodes, err := a.nodes()
	if err != nil {
		return err
	}
	current, err := scheme.Allowance(ctx, nodes, asset, h.Address())
	if err != nil {
		return err
	}
	draft, err := scheme.Approve(ctx, nodes, asset, h.Address(), amount)
	if err != nil {
		return err
	}
	title, done := "Let Permit2 move up to "+asset.Format(amount)+"?", "Permit2 may move up to "+asset.Format(amount)
	if usd == 0 {
		title, done = "Stop Permit2 from moving "+asset.Symbol+"?", "Permit2 may no longer move "+asset.Symbol
	}
	payment, err := a.transact(ctx, transaction{
		kind: "approve", draft: draft, account: h, asset: asset, to: scheme.Permit2, title: title,
		details: []string{
			"Permit2\t" + string(scheme.Permit2),
			"Allowance\t" + asset.Format(amount) + ", in place of " + asset.Format(current),
			"Each payment still needs your signature, and counts against your limits.",
		},
	})
	return a.concludeTransaction(payment, err, done)
}
