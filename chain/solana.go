package chain

import (
	"context"
	"encoding/binary"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/gagliardetto/solana-go"

	"x402.example/x402/fault"
	"x402.example/x402/protocol"
)

// Solana is the node of a Solana cluster, whose genesis hash has been checked.
type Solana struct{ node *node }

// Solana gives the node of a Solana network.
func (n *Nodes) Solana(ctx context.Context, network protocol.Network) (*Solana, error) {
	node, err := n.dial(ctx, network, func(ctx context.Context, node *node) error {
		var genesis string
		if err := node.call(ctx, &genesis, "getGenesisHash"); err != nil {
			return err
		}
		// A cluster's CAIP-2 id is the start of its genesis hash.
		if !strings.HasPrefix(genesis, network.Reference()) {
			return node.errorf("serves another cluster, whose genesis hash is %.44q", genesis)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &Solana{node}, nil
}

// SolanaKey gives the bytes of a Solana address. Any other address gives the zero key, which nobody owns.
func SolanaKey(a protocol.Address) solana.PublicKey {
	key, _ := solana.PublicKeyFromBase58(string(a))
	return key
}

// solanaOptions is the last parameter of most requests.
type solanaOptions struct {
	Commitment          string `json:"commitment,omitempty"`
	PreflightCommitment string `json:"preflightCommitment,omitempty"`
	Encoding            string `json:"encoding,omitempty"`
	MinContextSlot      uint64 `json:"minContextSlot,omitempty"`
	Before              string `json:"before,omitempty"`
	SearchHistory       bool   `json:"searchTransactionHistory,omitempty"`
	MaxVersion          int    `json:"maxSupportedTransactionVersion,omitempty"`
}

// Commitments. A confirmed block has the cluster's vote; a finalized one, some 32 blocks later, cannot be undone.
const (
	confirmed = "confirmed"
	finalized = "finalized"
)

// solanaAccount is an account's state. That of one that does not exist is zero.
type solanaAccount struct {
	Lamports uint64           `json:"lamports"`
	Program  solana.PublicKey `json:"owner"`
	Data     solana.Data      `json:"data"`
}

func (s *Solana) accounts(ctx context.Context, keys ...solana.PublicKey) ([]solanaAccount, error) {
	var reply struct{ Value []solanaAccount }
	err := s.node.call(ctx, &reply, "getMultipleAccounts", keys, solanaOptions{Commitment: confirmed, Encoding: "base64"})
	if err == nil && len(reply.Value) != len(keys) {
		err = s.node.errorf("told of %d accounts when asked for %d", len(reply.Value), len(keys))
	}
	return reply.Value, err
}

func tokenPrograms() []solana.PublicKey {
	return []solana.PublicKey{solana.TokenProgramID, solana.Token2022ProgramID}
}

// The layout of accounts, which both token programs share.
const (
	mintSize         = 82
	mintDecimalsAt   = 44
	tokenAccountSize = 165
	tokenAmountAt    = 64
)

// TokenAccount is where an owner keeps one token: its associated token account.
type TokenAccount struct {
	Address, Owner solana.PublicKey
	Exists         bool
	Amount         uint64

	mint, program solana.PublicKey
	decimals      byte
}

// TokenAccounts gives each owner's account of a token, in one request. It
// refuses a token whose mint does not have the decimals by which we value it.
func (s *Solana) TokenAccounts(ctx context.Context, asset protocol.Asset, owners ...protocol.Address) ([]TokenAccount, error) {
	// An account's address depends on the mint's program, so ask for both.
	mintKey, programs := SolanaKey(asset.Address), tokenPrograms()
	keys := []solana.PublicKey{mintKey}
	for _, program := range programs {
		for _, owner := range owners {
			key, _, err := solana.FindProgramAddress([][]byte{SolanaKey(owner).Bytes(), program[:], mintKey[:]}, solana.SPLAssociatedTokenAccountProgramID)
			if err != nil {
				return nil, err
			}
			keys = append(keys, key)
		}
	}
	states, err := s.accounts(ctx, keys...)
	if err != nil {
		return nil, err
	}
	mint, program := states[0].Data.Content, slices.Index(programs, states[0].Program)
	if program < 0 || len(mint) < mintSize {
		return nil, fault.NoOffer.New("%s (%s) is not a token on %s", asset.Symbol, asset.Address, asset.Network)
	}
	if decimals := int(mint[mintDecimalsAt]); decimals != asset.Decimals {
		return nil, fault.NoOffer.New("%s has %d decimals on %s, but we value it as having %d", asset.Symbol, decimals, asset.Network, asset.Decimals)
	}
	accounts := make([]TokenAccount, len(owners))
	for i, owner := range owners {
		at := 1 + program*len(owners) + i
		accounts[i] = TokenAccount{Address: keys[at], Owner: SolanaKey(owner), mint: mintKey, program: programs[program], decimals: mint[mintDecimalsAt]}
		if data := states[at].Data.Content; len(data) >= tokenAccountSize {
			accounts[i].Exists, accounts[i].Amount = true, binary.LittleEndian.Uint64(data[tokenAmountAt:])
		}
	}
	return accounts, nil
}

// Blockhash dates a transaction: it can only be in a block after Slot, and no higher than about LastHeight.
type Blockhash struct {
	Hash             solana.Hash
	Slot, LastHeight uint64
}

// Blockhash gives that of the newest finalized block, which every other node knows too.
func (s *Solana) Blockhash(ctx context.Context) (Blockhash, error) {
	var reply struct {
		Context struct{ Slot uint64 }
		Value   struct {
			Blockhash            solana.Hash
			LastValidBlockHeight uint64
		}
	}
	err := s.node.call(ctx, &reply, "getLatestBlockhash", solanaOptions{Commitment: finalized})
	if err == nil && (reply.Value.Blockhash.IsZero() || reply.Value.LastValidBlockHeight == 0) {
		err = s.node.errorf("has no blockhash")
	}
	return Blockhash{reply.Value.Blockhash, reply.Context.Slot, reply.Value.LastValidBlockHeight}, err
}

func (s *Solana) balance(ctx context.Context, asset protocol.Asset, owner protocol.Address) (*big.Int, error) {
	accounts, err := s.TokenAccounts(ctx, asset, owner)
	if err != nil {
		return nil, err
	}
	return new(big.Int).SetUint64(accounts[0].Amount), nil
}

// time reads the clock that programs see.
func (s *Solana) time(ctx context.Context) (time.Time, error) {
	const clockSize, unixTimeAt = 40, 32
	states, err := s.accounts(ctx, solana.SysVarClockPubkey)
	if err != nil {
		return time.Time{}, err
	}
	clock := states[0].Data.Content
	if len(clock) < clockSize {
		return time.Time{}, s.node.errorf("has no clock")
	}
	return time.Unix(int64(binary.LittleEndian.Uint64(clock[unixTimeAt:])), 0), nil
}
