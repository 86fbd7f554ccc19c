package scheme

import (
	"cmp"
	"context"
	"math"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/tidwall/gjson"

	"x402.example/x402/chain"
	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

// deployment is one version of the auth-capture escrow, with the collectors that fill it.
type deployment struct{ escrow, eip3009Collector, permit2Collector protocol.Address }

// deployments are versions 1.1, which is the default, and 1.0.
var deployments = []deployment{
	{"0xf96815976523E00e65Be8f34cA5e64b4f41EB19c", "0x8612dfdc421f80336cd14E8EF9cb1E765dB5ab88", "0xD69831Aed5bfe262067ec4c751f4F830EcdD446e"},
	{"0xBdEA0D1bcC5966192B070Fdf62aB4EF5b4420cff", "0x0E3dF9510de65469C4518D7843919c0b8C7A7757", "0x992476B9Ee81d52a5BdA0622C333938D0Af0aB26"},
}

const (
	wholeInBps = 10_000
	maxUint48  = 1<<48 - 1
	// forGood is a lock that no payer will see the end of.
	forGood = 100 * 365 * protocol.Day
)

// deposit is an escrow and the PaymentInfo by which it knows a payment.
type deposit struct {
	Escrow protocol.Address `json:"escrow"`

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
	Salt                word             `json:"salt"`
}

func (d deposit) words() []word {
	return []word{
		chain.Addr(d.Operator), chain.Addr(d.Payer), chain.Addr(d.Receiver), chain.Addr(d.Token), word(d.MaxAmount),
		chain.Int(d.PreApprovalExpiry), chain.Int(d.AuthorizationExpiry), chain.Int(d.RefundExpiry),
		chain.Int(d.MinFeeBps), chain.Int(d.MaxFeeBps), chain.Addr(d.FeeReceiver), d.Salt,
	}
}

// hash names the payment in the escrow.
func (d deposit) hash(network protocol.Network) word {
	info := hashStruct("PaymentInfo(address operator,address payer,address receiver,address token,uint120 maxAmount,"+
		"uint48 preApprovalExpiry,uint48 authorizationExpiry,uint48 refundExpiry,uint16 minFeeBps,uint16 maxFeeBps,"+
		"address feeReceiver,uint256 salt)", d.words()...)
	return crypto.Keccak256Hash(chain.Pack(chain.Int(network.ChainID()), chain.Addr(d.Escrow), info))
}

// nonce is how a signature that names only a collector binds all the terms.
func (d deposit) nonce(network protocol.Network) word {
	d.Payer = zeroAddress
	return d.hash(network)
}

// escrowOffer is an auth-capture offer, read and checked.
type escrowOffer struct {
	deployment
	// deposit still lacks its payer, its signature's deadline and its salt.
	deposit                    deposit
	receiverAuthorizer, policy protocol.Address
}

func readEscrowOffer(offer protocol.Offer, now time.Time) (e escrowOffer, err error) {
	address := func(name string, required bool) protocol.Address {
		a, bad := extraAddress(offer, name, required)
		err = cmp.Or(err, bad)
		return a
	}
	number := func(name string, most float64) int64 {
		field := offer.Extra(name)
		if field.Type != gjson.Number || field.Num != math.Trunc(field.Num) || field.Num < 0 || field.Num > most {
			err = cmp.Or[error](err, fault.NoOffer.New("its extra.%s is not a whole number from 0 to %.0f", name, most))
		}
		return int64(field.Num)
	}
	named := address("authCaptureEscrow", false)
	for _, known := range deployments {
		if e.deployment = known; named == known.escrow || named == zeroAddress {
			break
		}
	}
	e.receiverAuthorizer, e.policy = address("receiverAuthorizer", false), address("policy", false)
	e.deposit = deposit{
		Escrow: e.escrow, Receiver: offer.PayTo, Token: offer.Token, MaxAmount: decimal(chain.Uint(offer.Amount)),
		Operator: address("captureAuthorizer", true), FeeReceiver: address("feeRecipient", false),
		AuthorizationExpiry: number("captureDeadline", maxUint48), RefundExpiry: number("refundDeadline", maxUint48),
		MinFeeBps: number("minFeeBps", wholeInBps), MaxFeeBps: number("maxFeeBps", wholeInBps),
	}
	switch {
	case err != nil:
		return e, err
	case named != e.escrow && named != zeroAddress:
		return e, fault.NoOffer.New("its escrow %s is not one that we know", named)
	case offer.Extra("autoCapture").Bool():
		return e, fault.NoOffer.New("it asks for autoCapture, which the auth-capture scheme no longer has")
	}
	return e, e.deposit.check(now)
}

func (d deposit) check(now time.Time) error {
	switch {
	case d.AuthorizationExpiry <= now.Unix():
		return fault.NoOffer.New("its capture deadline has passed")
	case d.AuthorizationExpiry > now.Add(forGood).Unix():
		return fault.NoOffer.New("its capture deadline would lock the funds for more than a century")
	case d.RefundExpiry < d.AuthorizationExpiry:
		return fault.NoOffer.New("its refund deadline is before its capture deadline")
	case d.MinFeeBps > d.MaxFeeBps:
		return fault.NoOffer.New("its least fee is above its greatest")
	case word(d.MaxAmount).Big().BitLen() > 120:
		return fault.NoOffer.New("its amount is more than the escrow can hold")
	}
	return nil
}

// salt makes the deposit's salt from random bytes, binding in whoever else has a say over the funds.
func (e escrowOffer) salt(random word) (salt word, saltNonce *word) {
	if e.receiverAuthorizer == zeroAddress && e.policy == zeroAddress {
		return random, nil
	}
	return hashStruct("x402AuthCaptureSaltBinding(address receiverAuthorizer,address policy,uint256 saltNonce)",
		chain.Addr(e.receiverAuthorizer), chain.Addr(e.policy), random), &random
}

// escrowed pays auth-capture: the most is locked in an escrow, from which the seller captures its charge.
type escrowed struct{ permit2 bool }

func (m escrowed) Terms(offer protocol.Offer, asset protocol.Asset, now time.Time) (protocol.Terms, error) {
	e, err := readEscrowOffer(offer, now)
	if err == nil && !m.permit2 {
		err = checkTokenDomain(asset)
	}
	if err != nil {
		return protocol.Terms{}, err
	}
	d := e.deposit
	terms := protocol.Terms{UpTo: true, NeedsAllowance: m.permit2, LockedUntil: time.Unix(d.AuthorizationExpiry, 0)}
	// A fee can be the whole amount, so whoever gets it must pass the rules as a payee does.
	taker := d.FeeReceiver
	if taker == zeroAddress {
		taker = d.Operator // who may then send it anywhere
	}
	fee := new(big.Int).Mul(offer.Amount, big.NewInt(d.MaxFeeBps))
	if fee.Div(fee, big.NewInt(wholeInBps)).Sign() > 0 && taker != offer.PayTo {
		terms.Splits = []protocol.Split{{PayTo: taker, Amount: fee}}
	}
	return terms, nil
}

// Prepare offers no permit, as the escrow's collectors cannot submit one.
func (m escrowed) Prepare(ctx context.Context, nodes *chain.Nodes, quote *protocol.Quote, _ protocol.Extensions) error {
	if !m.permit2 {
		return nil
	}
	return prepareAllowance(ctx, nodes, quote, false)
}

func (m escrowed) Sign(_ context.Context, _ *chain.Nodes, o Order) (Signed, error) {
	q := o.Quote
	e, err := readEscrowOffer(q.Offer, o.Now)
	if err != nil {
		return Signed{}, err
	}
	d := &e.deposit
	p := payload{Salt: &d.Salt}
	d.Payer, d.PreApprovalExpiry = q.Payer, min(o.deadline().Unix(), d.AuthorizationExpiry)
	d.Salt, p.SaltNonce = e.salt(randomWord())
	deadline, record := time.Unix(d.PreApprovalExpiry, 0), evidence{Nonce: d.nonce(q.Network), Deposit: d}
	if m.permit2 {
		p.Permit2 = newPermitTransfer(q, e.permit2Collector, deadline, record.Nonce)
		return o.seal(p, p.Permit2.digest(q.Network), record, p.Permit2.expires())
	}
	p.Authorization = newAuthorization(q, e.eip3009Collector, deadline, record.Nonce)
	return o.seal(p, p.Authorization.digest(receiveWithAuthorization, q.Asset), record, deadline)
}
