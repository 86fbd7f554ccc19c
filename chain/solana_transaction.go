package chain

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gagliardetto/solana-go"

	"x402.example/x402/wallet"
)

// The few instructions that we need are encoded here, because solana-go's
// package for the token program brings in its RPC client, which would slow every start.
const (
	opCreateIdempotent    = 1
	opSetComputeUnitLimit = 2
	opSetComputeUnitPrice = 3
	opTransferChecked     = 12
)

// Transfer is the instruction that moves tokens from a to another account of the same token.
func (a TokenAccount) Transfer(to TokenAccount, amount uint64) solana.Instruction {
	return solana.NewInstruction(a.program, solana.AccountMetaSlice{
		solana.Meta(a.Address).WRITE(), solana.Meta(a.mint), solana.Meta(to.Address).WRITE(), solana.Meta(a.Owner).SIGNER(),
	}, append(binary.LittleEndian.AppendUint64([]byte{opTransferChecked}, amount), a.decimals))
}

// Create is the instruction that makes the account, if it does not exist, with its rent paid by funder.
func (a TokenAccount) Create(funder solana.PublicKey) solana.Instruction {
	return solana.NewInstruction(solana.SPLAssociatedTokenAccountProgramID, solana.AccountMetaSlice{
		solana.Meta(funder).WRITE().SIGNER(), solana.Meta(a.Address).WRITE(), solana.Meta(a.Owner),
		solana.Meta(a.mint), solana.Meta(solana.SystemProgramID), solana.Meta(a.program),
	}, []byte{opCreateIdempotent})
}

// SolanaPlan is a transaction that lacks only a format, a blockhash and signatures.
type SolanaPlan struct {
	FeePayer     solana.PublicKey
	Instructions []solana.Instruction
	// Units is the most computation that it may use, and UnitPrice what it offers for each, in millionths of a lamport.
	Units     uint32
	UnitPrice uint64
}

// priorityFee is what the transaction pays, in lamports, on top of the fee for its signatures.
func (p SolanaPlan) priorityFee() uint64 { return (uint64(p.Units)*p.UnitPrice + 999_999) / 1_000_000 }

// Compile makes the unsigned transaction, of version 0 or 1. It refuses one that is too large for its version.
func (p SolanaPlan) Compile(version int, blockhash solana.Hash) (*solana.Transaction, error) {
	const maxSizeV0, maxLoadedBytes = 1232, 4 << 20
	instructions, maxSize := p.Instructions, solana.MaxTransactionSizeV1
	format := solana.TransactionV1Config(solana.TransactionConfig{}.
		WithComputeUnitLimit(p.Units).WithPriorityFee(p.priorityFee()).WithLoadedAccountsDataSizeLimit(maxLoadedBytes))
	if version == 0 {
		format, maxSize = solana.TransactionMessageVersion(solana.MessageVersionV0), maxSizeV0
		instructions = slices.Concat([]solana.Instruction{
			solana.NewInstruction(solana.ComputeBudget, nil, binary.LittleEndian.AppendUint32([]byte{opSetComputeUnitLimit}, p.Units)),
			solana.NewInstruction(solana.ComputeBudget, nil, binary.LittleEndian.AppendUint64([]byte{opSetComputeUnitPrice}, p.UnitPrice)),
		}, instructions)
	}
	tx, err := solana.NewTransaction(instructions, blockhash, solana.TransactionPayer(p.FeePayer), format)
	if err != nil {
		return nil, err
	}
	tx.Signatures = make([]solana.Signature, tx.Message.Header.NumRequiredSignatures)
	wire, err := tx.MarshalBinary()
	if err == nil && len(wire) > maxSize {
		err = fmt.Errorf("the transaction would have %d bytes, above Solana's limit of %d", len(wire), maxSize)
	}
	return tx, err
}

// SignSolana puts the signer's signature in its place in a compiled transaction, and returns it.
func SignSolana(tx *solana.Transaction, signer wallet.Signer) (solana.Signature, error) {
	place := slices.Index(tx.Message.Signers(), SolanaKey(signer.Address()))
	if place < 0 {
		return solana.Signature{}, fmt.Errorf("the transaction is not for %s to sign", signer.Address())
	}
	message, err := tx.Message.MarshalBinary()
	if err != nil {
		return solana.Signature{}, err
	}
	signature, err := signer.Sign(message)
	if err != nil {
		return solana.Signature{}, err
	}
	tx.Signatures[place] = solana.SignatureFromBytes(signature)
	return tx.Signatures[place], nil
}
