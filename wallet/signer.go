// Package wallet keeps keys and signs with them.
package wallet

import (
	"context"

	"x402.example/x402/protocol"
)

// Signer is an unlocked key.
type Signer interface {
	Address() protocol.Address
	// Sign takes a 32-byte digest on EVM chains, and returns r‖s‖v with v 27 or 28.
	// On Solana it takes the message itself, and returns its Ed25519 signature.
	Sign(message []byte) ([]byte, error)
}

// Account is an address whose key is not touched until something is to be signed.
type Account interface {
	Address() protocol.Address
	// Unlock loads the key, which may wait for a person. It is safe for
	// concurrent use, and quick once it has succeeded.
	Unlock(ctx context.Context) (Signer, error)
}
