package scheme

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/crypto"

	"x402.example/x402/chain"
	"x402.example/x402/protocol"
)

// Hold is a payment in an escrow.
type Hold struct {
	Escrow      protocol.Address `json:"escrow"`
	PaymentInfo `json:"paymentInfo"`
}

// PaymentInfo is the terms by which an escrow knows a payment. Its JSON is what facilitators take.
type PaymentInfo struct {
	Operator            protocol.Address `json:"operator"`
	Payer               protocol.Address `json:"payer"`
	Receiver            protocol.Address `json:"receiver"`
	Token               protocol.Address `json:"token"`
	MaxAmount           decimal          `json:"maxAmount"`
	PreApprovalExpiry   int64            `json:"preApprovalExpiry"`
	AuthorizationExpiry int64            `json:"authorizationExpiry"`
	RefundExpiry        int64            `json:"refundExpiry"`
	MinFeeBps           int64            `json:"minFeeBps"`
	MaxFeeBps           int64            `json:"maxFeeBps"`
	FeeReceiver         protocol.Address `json:"feeReceiver"`
	Salt                chain.Word       `json:"salt"`
}

func (d PaymentInfo) words() []word {
	return []word{
		chain.Addr(d.Operator), chain.Addr(d.Payer), chain.Addr(d.Receiver), chain.Addr(d.Token), word(d.MaxAmount),
		chain.Int(d.PreApprovalExpiry), chain.Int(d.AuthorizationExpiry), chain.Int(d.RefundExpiry),
		chain.Int(d.MinFeeBps), chain.Int(d.MaxFeeBps), chain.Addr(d.FeeReceiver), d.Salt,
	}
}

// Hash names the payment in the escrow.
func (d Hold) Hash(network protocol.Network) chain.Word {
	info := hashStruct("PaymentInfo(address operator,address payer,address receiver,address token,uint120 maxAmount,"+
		"uint48 preApprovalExpiry,uint48 authorizationExpiry,uint48 refundExpiry,uint16 minFeeBps,uint16 maxFeeBps,"+
		"address feeReceiver,uint256 salt)", d.words()...)
	return crypto.Keccak256Hash(chain.Pack(chain.Int(network.ChainID()), chain.Addr(d.Escrow), info))
}

// nonce is how a signature that names only a collector binds all the terms.
func (d Hold) nonce(network protocol.Network) word {
	d.Payer = zeroAddress
	return d.Hash(network)
}

// HoldOf gives a seller the hold that an auth-capture payment makes. The offer
// must have the deadlines that the payer accepted. Nothing is verified.
func HoldOf(offer protocol.Offer, raw json.RawMessage) (Hold, error) {
	e, err := readEscrowOffer(offer)
	if err != nil {
		return Hold{}, err
	}
	id, err := Identify(offer, raw)
	if err != nil {
		return Hold{}, err
	}
	var p payload
	if err := json.Unmarshal(raw, &p); err != nil {
		return Hold{}, fmt.Errorf("the payment is malformed: %w", err)
	}
	if p.Salt == nil {
		return Hold{}, errors.New("the payment has no salt")
	}
	e.hold.Payer, e.hold.Salt, e.hold.PreApprovalExpiry = id.Payer, *p.Salt, id.Expires.Unix()
	if p.Permit2 != nil {
		e.hold.PreApprovalExpiry = unix(p.Permit2.Deadline).Unix()
	}
	return e.hold, nil
}
