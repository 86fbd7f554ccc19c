package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	x402 "github.com/x402-foundation/x402/go/v2"
	"github.com/x402-foundation/x402/go/v2/mechanisms/evm"
)

// Instant is a [Facilitator] for benchmarks: it accepts everything at once, with
// no chain, and keeps what it settled for [Instant.Audit] to check afterwards.
type Instant struct {
	mu      sync.Mutex
	settled [][]byte
}

// GetSupported lists what [Seller] offers.
func (*Instant) GetSupported() x402.SupportedResponse {
	return x402.SupportedResponse{Kinds: []x402.SupportedKind{
		{X402Version: 2, Scheme: "exact", Network: Network},
		{X402Version: 2, Scheme: "upto", Network: Network, Extra: map[string]any{"facilitatorAddress": NewAddress()}},
	}}
}

// Verify finds every payment valid.
func (*Instant) Verify(context.Context, []byte, []byte) (*x402.VerifyResponse, error) {
	return &x402.VerifyResponse{IsValid: true}, nil
}

// Settle keeps the payment and reports a made-up transaction.
func (f *Instant) Settle(_ context.Context, payload, _ []byte) (*x402.SettleResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settled = append(f.settled, payload)
	return &x402.SettleResponse{Success: true, Network: Network, Transaction: fmt.Sprintf("0x%064x", len(f.settled))}, nil
}

// Audit checks that since the last audit exactly n payments were settled, each
// a distinct, well-signed EIP-3009 transfer of a cent to payTo.
func (f *Instant) Audit(n int, payTo string) error {
	f.mu.Lock()
	settled := f.settled
	f.settled = nil
	f.mu.Unlock()

	nonces := map[string]bool{}
	for _, raw := range settled {
		var payment struct{ Payload evm.ExactEIP3009Payload }
		if err := json.Unmarshal(raw, &payment); err != nil {
			return err
		}
		auth := payment.Payload.Authorization
		digest, err := evm.HashEIP3009Authorization(auth, big.NewInt(ChainID), USDC, "USDC", "2")
		if err != nil {
			return err
		}
		signed, _ := evm.VerifyEOASignature(digest, common.FromHex(payment.Payload.Signature), common.HexToAddress(auth.From))
		if !signed || auth.Value != strconv.Itoa(Cent) || !strings.EqualFold(auth.To, payTo) {
			return fmt.Errorf("the chain would not have paid a cent for %+v", auth)
		}
		nonces[auth.Nonce] = true
	}
	if len(settled) != n || len(nonces) != n {
		return fmt.Errorf("%d payments were settled, %d of them distinct; want %d", len(settled), len(nonces), n)
	}
	return nil
}
