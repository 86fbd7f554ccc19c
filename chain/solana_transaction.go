package chain

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gagliardetto/solana-go"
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
func (p SolanaPlan) Compile(version int, blockhash solana.Hash) (*SolanaTransaction, error) {
	instructions, maxSize := p.Instructions, maxSizeV1
	if version == 0 {
		maxSize, instructions = maxSizeV0, slices.Concat([]solana.Instruction{
			solana.NewInstruction(solana.ComputeBudget, nil, binary.LittleEndian.AppendUint32([]byte{opSetComputeUnitLimit}, p.Units)),
			solana.NewInstruction(solana.ComputeBudget, nil, binary.LittleEndian.AppendUint64([]byte{opSetComputeUnitPrice}, p.UnitPrice)),
		}, instructions)
	}
	compiled, err := solana.NewTransaction(append([]solana.Instruction{roster(instructions)}, instructions...), blockhash, solana.TransactionPayer(p.FeePayer))
	if err != nil {
		return nil, err
	}
	compiled.Message.Instructions = compiled.Message.Instructions[1:]
	tx := &SolanaTransaction{Signers: compiled.Message.Signers(), signatures: make([]byte, solana.SignatureLength*int(compiled.Message.Header.NumRequiredSignatures))}
	if version == 1 {
		tx.Message = p.messageV1(compiled.Message)
	} else {
		// A program that imports this may have a newer solana-go, in which SetVersion has other results.
		compiled.Message.SetVersion(solana.MessageVersionV0)
		if tx.Message, err = compiled.Message.MarshalBinary(); err != nil {
			return nil, err
		}
	}
	if size := len(tx.Wire()); size > maxSize {
		return nil, fmt.Errorf("the transaction would have %d bytes, above Solana's limit of %d", size, maxSize)
	}
	return tx, nil
}

// roster is a throwaway instruction that names every account, sorted. solana-go keeps
// accounts in the order in which it meets them, and other clients sort theirs.
func roster(instructions []solana.Instruction) solana.Instruction {
	var all solana.AccountMetaSlice
	for _, instruction := range instructions {
		all = append(append(all, instruction.Accounts()...), solana.Meta(instruction.ProgramID()))
	}
	slices.SortFunc(all, func(a, b *solana.AccountMeta) int { return bytes.Compare(a.PublicKey[:], b.PublicKey[:]) })
	return solana.NewInstruction(instructions[0].ProgramID(), all, nil)
}
