package wallet

import (
	"context"
	"sync"

	"github.com/ethereum/go-ethereum/crypto"

	"x402.example/x402/protocol"
)

// Play is the account that pays on protocol.Demo. Its key is public, so it
// must never be used on another network.
func Play() Account { return play{} }

type play struct{}

func (play) Address() protocol.Address { return "0xf31227d6Dba96a44eba4BA0d6d9d5afF5F5880fA" }

func (play) Unlock(context.Context) (Signer, error) { return playKey() }

var playKey = sync.OnceValues(func() (*Key, error) {
	return newKey(protocol.EVM, crypto.Keccak256([]byte("x402 play money")))
})

// Warm unpacks the table that the first use of any EVM key needs. Call it in a
// goroutine while waiting for a server. It touches no stored key.
func Warm() { _, _ = playKey() }
