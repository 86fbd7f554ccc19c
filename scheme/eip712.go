package scheme

import (
	"crypto/rand"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"x402.example/x402/chain"
	"x402.example/x402/fault"
	"x402.example/x402/protocol"
	"x402.example/x402/wallet"
)

type word = chain.Word

// hashStruct is EIP-712's function of that name, for fields that are already words.
func hashStruct(typ string, fields ...word) word {
	return crypto.Keccak256Hash(chain.Keccak(typ).Bytes(), chain.Pack(fields...))
}

// digest is what gets signed for a message in a domain.
func digest(domain, message word) word {
	return crypto.Keccak256Hash([]byte{0x19, 0x01}, domain[:], message[:])
}

// Domain is an EIP-712 domain with all the usual fields.
type Domain struct {
	Name, Version string
	Network       protocol.Network
	Contract      protocol.Address
}

func (d Domain) separator() word {
	return hashStruct("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)",
		chain.Keccak(d.Name), chain.Keccak(d.Version), chain.Int(d.Network.ChainID()), chain.Addr(d.Contract))
}

// Digest is what gets signed for a message of a type, such as "Void(bytes32 paymentInfoHash)".
func (d Domain) Digest(typ string, fields ...chain.Word) chain.Word {
	return digest(d.separator(), hashStruct(typ, fields...))
}

// tokenDomain takes the name and version from what we know of the token. Servers get them wrong.
func tokenDomain(asset protocol.Asset) Domain {
	return Domain{asset.Name, asset.Version, asset.Network, asset.Address}
}

func checkTokenDomain(asset protocol.Asset) error {
	if asset.Name == "" || asset.Version == "" {
		return fault.NoOffer.New("the EIP-712 name and version of %s on %s are not known", asset.Symbol, asset.Network).
			WithHint("Add the token again with both: see `x402 asset add --help`.")
	}
	return nil
}

func sign(signer wallet.Signer, digest word) (hexutil.Bytes, error) { return signer.Sign(digest[:]) }

func randomWord() (w word) {
	_, _ = rand.Read(w[:]) // it never fails
	return w
}

// decimal is a uint256 that travels as a string of digits.
type decimal word

func (d decimal) MarshalText() ([]byte, error) { return word(d).Big().MarshalText() }

func (d *decimal) UnmarshalText(text []byte) error {
	const maxDigits = 78
	if len(text) <= maxDigits {
		if n, ok := new(big.Int).SetString(string(text), 10); ok && n.Sign() >= 0 && n.BitLen() <= 256 {
			*d = decimal(chain.Uint(n))
			return nil
		}
	}
	return fmt.Errorf("%.80q is not a decimal number of up to 256 bits", text)
}
