package scheme

import (
	"context"
	"errors"

	"x402.example/x402/chain"
)

// OwnTransaction is the Terms.Method of a transaction that the owner sent, such as a transfer.
const OwnTransaction = "transaction"

// ownTransaction only has a Check. It belongs to no family, so no offer leads to its other methods.
type ownTransaction struct{ Method }

func (ownTransaction) Check(ctx context.Context, nodes *chain.Nodes, claims []Claim) ([]Finding, error) {
	findings := make([]Finding, len(claims))
	for i, claim := range claims {
		switch included, err := nodes.Included(ctx, claim.Quote.Network, claim.Transaction); {
		case errors.Is(err, chain.ErrFailed):
			findings[i].Fate = Cancelled
		case err != nil:
			return findings, err
		case included:
			findings[i] = Finding{Fate: Used, Transaction: claim.Transaction}
		}
	}
	return findings, nil
}
