package siwx

import (
	"crypto/ed25519"
	"fmt"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/mr-tron/base58"

	"x402.example/x402/protocol"
	"x402.example/x402/wallet"
)

// maxSignatureChars is the length of 65 bytes in 0x-hex. It keeps long input from base58's quadratic decoder.
const maxSignatureChars = 132

func signatureType(network protocol.Network) string {
	if network.Family() == protocol.Solana {
		return "ed25519"
	}
	return "eip191"
}

// personalDigest is EIP-191's, whose prefix keeps a message from ever being a transaction or a payment.
func personalDigest(message string) []byte {
	return crypto.Keccak256(fmt.Appendf(nil, "\x19Ethereum Signed Message:\n%d%s", len(message), message))
}

func sign(signer wallet.Signer, message string) (string, error) {
	if signer.Address().Family() == protocol.Solana {
		signature, err := signer.Sign([]byte(message))
		return base58.Encode(signature), err
	}
	signature, err := signer.Sign(personalDigest(message))
	return hexutil.Encode(signature), err
}

func signedBy(address protocol.Address, message, signature string) bool {
	if len(signature) > maxSignatureChars {
		return false
	}
	if address.Family() == protocol.Solana {
		key, _ := base58.Decode(string(address)) // what fails to decode has the wrong length
		raw, _ := base58.Decode(signature)
		return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, []byte(message), raw)
	}
	raw, err := hexutil.Decode(signature)
	if err != nil || len(raw) != crypto.SignatureLength {
		return false
	}
	if raw[crypto.RecoveryIDOffset] >= 27 {
		raw[crypto.RecoveryIDOffset] -= 27
	}
	key, err := crypto.SigToPub(personalDigest(message), raw)
	return err == nil && crypto.PubkeyToAddress(*key) == address.EVM()
}
