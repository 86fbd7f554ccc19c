package scheme

import (
	"encoding/json"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

// payload is the scheme's part of any EVM payment. It has one kind of authorization.
type payload struct {
	Signature     hexutil.Bytes   `json:"signature"`
	Authorization *authorization  `json:"authorization,omitempty"`
	Permit2       *permitTransfer `json:"permit2Authorization,omitempty"`
	// An escrowed payment has a salt, and with it the nonce from which it was made, if it was.
	Salt      *word `json:"salt,omitempty"`
	SaltNonce *word `json:"saltNonce,omitempty"`
}

// evidence is what the chain is asked about.
type evidence struct {
	Nonce word `json:"nonce"`
	// Hold is kept whole, since the escrow gives nothing back without it.
	Hold *Hold `json:"hold,omitempty"`
}

// deadline is the end of the signature's life, in the whole seconds that contracts count.
func (o Order) deadline() time.Time { return time.Unix(o.Now.Add(o.Validity).Unix(), 0) }

// seal signs the digest of a payload.
func (o Order) seal(p payload, digest word, e evidence, expires time.Time) (s Signed, err error) {
	s = Signed{Extensions: o.Advertised, Expires: expires}
	if p.Signature, err = sign(o.Signer, digest); err != nil {
		return Signed{}, err
	}
	if s.Payload, err = json.Marshal(p); err != nil {
		return Signed{}, err
	}
	s.Evidence, err = json.Marshal(e)
	return s, err
}

const zeroAddress protocol.Address = "0x0000000000000000000000000000000000000000"

// extraAddress reads an address in an offer's extra. One that is not required may be missing or zero.
func extraAddress(offer protocol.Offer, name string, required bool) (protocol.Address, error) {
	text, address := offer.Extra(name).String(), zeroAddress
	if common.IsHexAddress(text) {
		address = protocol.EVMAddress(common.HexToAddress(text))
	} else if text != "" {
		return "", fault.NoOffer.New("its extra.%s is not an address", name)
	}
	if required && address == zeroAddress {
		return "", fault.NoOffer.New("it has no extra.%s", name)
	}
	return address, nil
}
