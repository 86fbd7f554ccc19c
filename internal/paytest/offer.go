package paytest

import (
	"encoding/json"
	"maps"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/tidwall/gjson"

	"x402.example/x402/chain"
	"x402.example/x402/protocol"
)

// Payee is whom offers pay, and Validity how long they want a signature to live.
const (
	Payee    protocol.Address = "0x1111111111111111111111111111111111111111"
	Validity                  = 5 * time.Minute
)

// Fields replace those of an offer. A nil one is null.
type Fields map[string]any

func usdc(network protocol.Network) protocol.Asset {
	asset, _ := protocol.Assets{}.Named(network, "")
	return asset
}

// On moves an offer to a network's usual token.
func On(network protocol.Network) Fields {
	return Fields{"network": string(network), "asset": usdc(network).Address}
}

// Offer asks an exact price in USDC on Base Sepolia.
func Offer(price protocol.USD, changes ...Fields) json.RawMessage {
	amount, _ := usdc(protocol.BaseSepolia).Atomic(price)
	offer := Fields{"scheme": "exact", "amount": amount.String(), "payTo": Payee, "maxTimeoutSeconds": Validity.Seconds()}
	for _, change := range append([]Fields{On(protocol.BaseSepolia)}, changes...) {
		maps.Copy(offer, change)
	}
	raw, err := json.Marshal(offer)
	if err != nil {
		panic(err)
	}
	return raw
}

// Cheque is what an EIP-3009 signature for USDC allows, as its holder reads it.
type Cheque struct {
	From    protocol.Address
	Nonce   chain.Word
	Amount  protocol.USD
	Expires time.Time
}

// Read reads an encoded protocol.Payment.
func Read(payment json.RawMessage) Cheque {
	a := gjson.GetBytes(payment, "payload.authorization")
	return Cheque{
		From: protocol.Address(a.Get("from").Str), Nonce: common.HexToHash(a.Get("nonce").Str),
		Amount: protocol.USD(a.Get("value").Int()) * (protocol.Dollar / 1e6), Expires: time.Unix(a.Get("validBefore").Int(), 0),
	}
}
