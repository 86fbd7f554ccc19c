package paywall

import (
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/tidwall/gjson"

	"x402.example/x402/chain"
	"x402.example/x402/protocol"
	"x402.example/x402/scheme"
)

// escrowOrder tells a facilitator to capture from an escrow, or to void what is in it.
// One with no signatures asks the facilitator to sign for us.
type escrowOrder struct {
	Type        string             `json:"type"`
	PaymentInfo scheme.PaymentInfo `json:"paymentInfo"`
	SaltNonce   string             `json:"saltNonce"`
	Signature   hexutil.Bytes      `json:"authorizerSignature,omitempty"`

	Amount      string           `json:"amount,omitempty"`
	Fee         string           `json:"feeAmount,omitempty"`
	FeeReceiver protocol.Address `json:"feeReceiver,omitempty"`
	// These make a capture that is sent twice fail the second time.
	Capturable string `json:"expectedCapturableAmount,omitempty"`
	Refundable string `json:"expectedRefundableAmount,omitempty"`
	// Either of these returns what a capture leaves.
	VoidSignature hexutil.Bytes `json:"voidAuthorizerSignature,omitempty"`
	VoidRemainder bool          `json:"voidRemainder,omitempty"`
}

const (
	voidType    = "Void(bytes32 paymentInfoHash)"
	captureType = "Capture(bytes32 paymentInfoHash,uint256 amount,uint256 feeAmount,address feeReceiver," +
		"uint256 expectedCapturableAmount,uint256 expectedRefundableAmount)"
)

// order makes the debt that captures an amount from escrow and returns the rest. It is
// signed already, so whoever settles it later needs no key.
func (s *sale) order(amount *big.Int) (Debt, error) {
	o := s.offer
	hold, err := scheme.HoldOf(o.Offer, s.payload)
	if err != nil {
		return Debt{}, err
	}
	hash := hold.Hash(o.Network)
	domain := scheme.Domain{Name: "x402 Auth Capture Operator", Version: "1", Network: o.Network, Contract: hold.Operator}
	sign := func(typ string, fields ...chain.Word) (signature []byte) {
		if o.authorizer != nil && err == nil {
			signature, err = o.authorizer.Sign(domain.Digest(typ, fields...).Bytes())
		}
		return signature
	}
	debt := func(order escrowOrder) Debt {
		order.PaymentInfo, order.SaltNonce = hold.PaymentInfo, gjson.GetBytes(s.payload, "saltNonce").Str
		request := s.tool.request(&s.payment, encode(order))
		return Debt{Request: request, Amount: amount.String(), Expires: time.Unix(hold.AuthorizationExpiry, 0)}
	}
	voidSignature := sign(voidType, hash)
	void := debt(escrowOrder{Type: "void", Signature: voidSignature})
	if amount.Sign() == 0 {
		return void, err
	}
	fee := new(big.Int).Mul(amount, big.NewInt(hold.MinFeeBps))
	fee.Div(fee, big.NewInt(10_000))
	order := escrowOrder{
		Type: "capture", Amount: amount.String(), Fee: fee.String(), FeeReceiver: hold.FeeReceiver, Capturable: o.wire.Amount, Refundable: "0",
		Signature: sign(captureType, hash, chain.Uint(amount), chain.Uint(fee), chain.Addr(hold.FeeReceiver), chain.Uint(o.Amount), chain.Int(0)),
	}
	if amount.Cmp(o.Amount) == 0 {
		return debt(order), err
	}
	order.VoidSignature, order.VoidRemainder = voidSignature, o.authorizer == nil
	capture := debt(order)
	capture.Remainder = &void.Request
	return capture, err
}
