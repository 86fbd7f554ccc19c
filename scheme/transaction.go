package scheme

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"x402.example/x402/chain"
)

// OwnTransaction is the Terms.Method of a transaction that the owner sent, such as a transfer.
// Its claim has the transaction's id, and its chain.Lifespan as the evidence.
const OwnTransaction = "transaction"

// ownTransaction only has a Check. It belongs to no family, so no offer leads to its other methods.
type ownTransaction struct{ Method }

func (ownTransaction) Check(ctx context.Context, nodes *chain.Nodes, claims []Claim) (findings []Finding, first error) {
	for _, claim := range claims {
		finding, err := checkTransaction(ctx, nodes, claim)
		findings, first = append(findings, finding), cmp.Or(first, err)
	}
	return findings, first
}

func checkTransaction(ctx context.Context, nodes *chain.Nodes, claim Claim) (Finding, error) {
	network := claim.Quote.Network
	var life *chain.Lifespan
	switch included, err := nodes.Included(ctx, network, claim.Transaction); {
	case errors.Is(err, chain.ErrFailed):
		return Finding{Fate: Cancelled}, nil
	case included:
		return Finding{Fate: Used, Transaction: claim.Transaction}, nil
	case err != nil || json.Unmarshal(claim.Evidence, &life) != nil || life == nil:
		return Finding{}, err
	}
	if lapsed, err := nodes.Lapsed(ctx, network, claim.Quote.Payer, claim.Transaction, *life); !lapsed {
		return Finding{}, err
	}
	return Finding{Fate: Expired}, nil
}
