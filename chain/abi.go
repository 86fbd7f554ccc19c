package chain

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"x402.example/x402/protocol"
)

// Word is the EVM's unit of data. Every argument and result that we use is a
// fixed number of words, so no general ABI codec is needed.
type Word = common.Hash

// Uint is the word for a number.
func Uint(n *big.Int) Word { return common.BigToHash(n) }

// Int is the word for a small number that is not negative.
func Int(n int64) Word { return Uint(big.NewInt(n)) }

// Addr is the word for an address.
func Addr(a protocol.Address) Word { return common.BytesToHash(a.EVM().Bytes()) }

// Keccak hashes text, such as the signature of an event or a type.
func Keccak(text string) Word { return crypto.Keccak256Hash([]byte(text)) }

// Pack joins words, as Solidity's abi.encode does.
func Pack(words ...Word) []byte {
	data := make([]byte, 0, len(words)*common.HashLength)
	for _, word := range words {
		data = append(data, word[:]...)
	}
	return data
}

// Unpack undoes Pack. It drops a last word that is incomplete.
func Unpack(data []byte) []Word {
	words := make([]Word, len(data)/common.HashLength)
	for i := range words {
		words[i] = Word(data[i*common.HashLength:])
	}
	return words
}

// Call is a call of a contract's function.
type Call struct {
	To protocol.Address
	// Function is a signature, such as "balanceOf(address)".
	Function string
	Args     []Word
}

// Data is the call as a transaction's input.
func (c Call) Data() []byte { return append(Keccak(c.Function).Bytes()[:4], Pack(c.Args...)...) }
