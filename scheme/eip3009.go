package scheme

import (
	"context"
	"encoding/json"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"x402.example/x402/chain"
	"x402.example/x402/protocol"
)

// authorization is an EIP-3009 message.
type authorization struct {
	From        protocol.Address `json:"from"`
	To          protocol.Address `json:"to"`
	Value       decimal          `json:"value"`
	ValidAfter  decimal          `json:"validAfter"`
	ValidBefore decimal          `json:"validBefore"`
	Nonce       word             `json:"nonce"`
}

// The two kinds of authorization. Anybody can cash a transfer; only its payee can cash a receive.
const (
	transferWithAuthorization = "TransferWithAuthorization"
	receiveWithAuthorization  = "ReceiveWithAuthorization"
)

// newAuthorization is valid from time 0, so that a clock that runs fast does no harm.
func newAuthorization(q protocol.Quote, to protocol.Address, deadline time.Time, nonce word) *authorization {
	return &authorization{From: q.Payer, To: to, Value: decimal(chain.Uint(q.Amount)), ValidBefore: decimal(chain.Int(deadline.Unix())), Nonce: nonce}
}

func (a *authorization) digest(kind string, asset protocol.Asset) word {
	return digest(tokenDomain(asset), hashStruct(kind+"(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)",
		chain.Addr(a.From), chain.Addr(a.To), word(a.Value), word(a.ValidAfter), word(a.ValidBefore), a.Nonce))
}

// payload is the scheme's part of any EVM payment. It has one kind of authorization.
type payload struct {
	Signature     hexutil.Bytes  `json:"signature"`
	Authorization *authorization `json:"authorization,omitempty"`
}

// evidence is what the chain is asked about.
type evidence struct {
	Nonce word `json:"nonce"`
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

// exactEIP3009 pays a fixed amount with a transfer that the token itself checks.
type exactEIP3009 struct{}

func (exactEIP3009) Terms(_ protocol.Offer, asset protocol.Asset, _ time.Time) (protocol.Terms, error) {
	return protocol.Terms{}, checkTokenDomain(asset)
}

func (exactEIP3009) Prepare(context.Context, *chain.Nodes, *protocol.Quote, protocol.Extensions) error {
	return nil
}

func (exactEIP3009) Sign(_ context.Context, _ *chain.Nodes, o Order) (Signed, error) {
	a := newAuthorization(o.Quote, o.Quote.PayTo, o.deadline(), randomWord())
	return o.seal(payload{Authorization: a}, a.digest(transferWithAuthorization, o.Quote.Asset), evidence{Nonce: a.Nonce}, o.deadline())
}

func (exactEIP3009) Check(_ context.Context, _ *chain.Nodes, claims []Claim) ([]Finding, error) {
	return make([]Finding, len(claims)), nil
}
