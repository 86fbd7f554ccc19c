package chain

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/gagliardetto/solana-go"

	"x402.example/x402/wallet"
)

// Version 1 of the transaction format is written here, because the releases of solana-go
// that know it index nine word lists as they load, which would cost every payment 3 ms.
const (
	markV1               = 0x81
	maxSizeV0, maxSizeV1 = 1232, 4096
	// keysAtV1 is the length of what comes before the accounts: the mark, three counts
	// of accounts, a mask of settings, the blockhash, and the numbers of instructions and accounts.
	keysAtV1 = 1 + 3 + 4 + 32 + 2
)

// SolanaTransaction is a transaction of any version, signed or not.
type SolanaTransaction struct {
	// Message is what is signed. Signers must sign it, the fee payer first.
	Message []byte
	Signers []solana.PublicKey

	signatures []byte
}

// Sign puts the signer's signature in its place, and returns it.
func (tx *SolanaTransaction) Sign(signer wallet.Signer) (solana.Signature, error) {
	place := slices.Index(tx.Signers, SolanaKey(signer.Address()))
	if place < 0 {
		return solana.Signature{}, fmt.Errorf("the transaction is not for %s to sign", signer.Address())
	}
	signature, err := signer.Sign(tx.Message)
	copy(tx.signatures[place*solana.SignatureLength:], signature)
	return solana.SignatureFromBytes(signature), err
}

// Wire is the transaction as it is sent.
func (tx *SolanaTransaction) Wire() []byte {
	if tx.Message[0] == markV1 {
		return slices.Concat(tx.Message, tx.signatures)
	}
	return slices.Concat([]byte{byte(len(tx.Signers))}, tx.signatures, tx.Message)
}

// ParseSolana reads a transaction's message and signers. Its error completes the words "the transaction".
func ParseSolana(wire []byte) (*SolanaTransaction, error) {
	unreadable := errors.New("cannot be read")
	if len(wire) > maxSizeV1 {
		return nil, errors.New("is larger than Solana allows")
	}
	if len(wire) < keysAtV1 || wire[0] != markV1 {
		older, err := solana.TransactionFromBytes(wire)
		if err != nil {
			return nil, unreadable
		}
		message, err := older.Message.MarshalBinary()
		return &SolanaTransaction{Message: message, Signers: older.Message.Signers()}, err
	}
	signers := int(wire[1])
	end := len(wire) - signers*solana.SignatureLength
	if end < keysAtV1+signers*solana.PublicKeyLength || end != lengthV1(wire) {
		return nil, unreadable
	}
	tx := &SolanaTransaction{Message: wire[:end]}
	for key := range slices.Chunk(wire[keysAtV1:][:signers*solana.PublicKeyLength], solana.PublicKeyLength) {
		tx.Signers = append(tx.Signers, solana.PublicKey(key))
	}
	return tx, nil
}

// lengthV1 is how long a message says that it is, so that bytes added after it cannot make it pass for another.
func lengthV1(wire []byte) int {
	instructions, accounts := int(wire[keysAtV1-2]), int(wire[keysAtV1-1])
	at := keysAtV1 + accounts*solana.PublicKeyLength + 4*bits.OnesCount32(binary.LittleEndian.Uint32(wire[4:]))
	length := at + 4*instructions
	if length > len(wire) {
		return 0
	}
	for header := range slices.Chunk(wire[at:length], 4) {
		length += int(header[1]) + int(binary.LittleEndian.Uint16(header[2:]))
	}
	return length
}

// messageV1 carries the limits as settings, four bytes to a bit of the mask, where version 0 has instructions for them.
func (p SolanaPlan) messageV1(m solana.Message) []byte {
	const feeUnitsAndLoad, maxLoadedBytes = 0b1111, 4 << 20
	le := binary.LittleEndian
	out := le.AppendUint32([]byte{markV1, m.Header.NumRequiredSignatures, m.Header.NumReadonlySignedAccounts, m.Header.NumReadonlyUnsignedAccounts}, feeUnitsAndLoad)
	out = append(append(out, m.RecentBlockhash[:]...), byte(len(m.Instructions)), byte(len(m.AccountKeys)))
	for _, key := range m.AccountKeys {
		out = append(out, key[:]...)
	}
	out = le.AppendUint32(le.AppendUint32(le.AppendUint64(out, p.priorityFee()), p.Units), maxLoadedBytes)
	var bodies []byte
	for _, instruction := range m.Instructions {
		out = le.AppendUint16(append(out, byte(instruction.ProgramIDIndex), byte(len(instruction.Accounts))), uint16(len(instruction.Data)))
		for _, account := range instruction.Accounts {
			bodies = append(bodies, byte(account))
		}
		bodies = append(bodies, instruction.Data...)
	}
	return append(out, bodies...)
}
