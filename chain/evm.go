package chain

import (
	"context"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"x402.example/x402/protocol"
)

// EVM is the node of an EVM chain, whose chain id has been checked.
type EVM struct{ node *node }

// EVM gives the node of an EVM network.
func (n *Nodes) EVM(ctx context.Context, network protocol.Network) (*EVM, error) {
	node, err := n.dial(ctx, network, func(ctx context.Context, node *node) error {
		var id hexutil.Uint64
		if err := node.call(ctx, &id, "eth_chainId"); err != nil {
			return err
		}
		if int64(id) != network.ChainID() {
			return node.errorf("serves chain %d, not chain %d", id, network.ChainID())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &EVM{node}, nil
}

// Height is a block's number.
type Height = hexutil.Uint64

// Block is the part of a block's header that we use.
type Block struct {
	Number    Height         `json:"number"`
	Timestamp hexutil.Uint64 `json:"timestamp"`
	// BaseFee is nil on a chain without EIP-1559.
	BaseFee *hexutil.Big `json:"baseFeePerGas"`
}

// Time is when the block was made.
func (b Block) Time() time.Time { return time.Unix(int64(b.Timestamp), 0) }

// Head is the newest block that the node has.
func (e *EVM) Head(ctx context.Context) (Block, error) {
	var head Block
	err := e.node.call(ctx, &head, "eth_getBlockByNumber", "latest", false)
	if err == nil && head.Timestamp == 0 {
		err = e.node.errorf("has no newest block")
	}
	return head, err
}

// Newest gives the head, and the newest block that lies deep enough below it not to be undone.
func (e *EVM) Newest(ctx context.Context) (head, lasting Block, err error) {
	if head, err = e.Head(ctx); err != nil {
		return head, lasting, err
	}
	depth := Height(publicNode(e.node.network).depth)
	blocks, err := e.blocks(ctx, []Height{head.Number - min(depth, head.Number)})
	if err != nil {
		return head, lasting, err
	}
	return head, blocks[0], nil
}

func (e *EVM) blocks(ctx context.Context, heights []Height) ([]Block, error) {
	found, requests := make([]*Block, len(heights)), make([]*request, len(heights))
	for i, height := range heights {
		requests[i] = &request{method: "eth_getBlockByNumber", params: []any{height, false}, result: &found[i]}
	}
	if err := e.node.batch(ctx, requests); err != nil {
		return nil, err
	}
	blocks := make([]Block, len(heights))
	for i, block := range found {
		if block == nil || block.Number != heights[i] {
			return nil, e.node.errorf("does not have block %d", heights[i])
		}
		blocks[i] = *block
	}
	return blocks, nil
}

// View is a question to a contract.
type View struct {
	Call
	// Returns is how many words the answer must have.
	Returns int
	// At is the block whose state is read. Nil means the newest.
	At *Height
}

// Read answers views in order. Where there is no well-formed answer it gives nil, and an error besides.
func (e *EVM) Read(ctx context.Context, views []View) ([][]Word, error) {
	data, requests := make([]hexutil.Bytes, len(views)), make([]*request, len(views))
	for i, view := range views {
		at := "latest"
		if view.At != nil {
			at = view.At.String()
		}
		requests[i] = &request{method: "eth_call", params: []any{view.message(""), at}, result: &data[i]}
	}
	err := e.node.batch(ctx, requests)
	answers := make([][]Word, len(views))
	for i, view := range views {
		if len(data[i]) == view.Returns*common.HashLength {
			answers[i] = Unpack(data[i])
		} else if err == nil {
			err = e.node.errorf("has no answer to %s from %s", view.Function, view.To)
		}
	}
	return answers, err
}

// Number asks the newest state for one number.
func (e *EVM) Number(ctx context.Context, call Call) (*big.Int, error) {
	answers, err := e.Read(ctx, []View{{Call: call, Returns: 1}})
	if err != nil {
		return nil, err
	}
	return answers[0][0].Big(), nil
}

// message is a call as nodes take it.
type message struct {
	From protocol.Address `json:"from,omitempty"`
	To   protocol.Address `json:"to"`
	Data hexutil.Bytes    `json:"data"`
}

func (c Call) message(from protocol.Address) message { return message{from, c.To, c.Data()} }

// Receipt is what a transaction in a block did.
type Receipt struct {
	ID   Word  `json:"transactionHash"`
	Logs []Log `json:"logs"`
	// Status is 1 for success.
	Status hexutil.Uint64 `json:"status"`
}

// Receipts looks up transactions. It leaves out those that are unknown or failed.
func (e *EVM) Receipts(ctx context.Context, ids []Word) (map[Word]Receipt, error) {
	return lookUp(ctx, e, "eth_getTransactionReceipt", ids, func(id Word, r Receipt) bool { return r.ID == id && r.Status == 1 })
}

// Input is what a transaction asked for.
type Input struct {
	ID Word `json:"hash"`
	// To is nil if it made a contract.
	To   *common.Address `json:"to"`
	Data hexutil.Bytes   `json:"input"`
}

// Calls reports whether the transaction is itself a call of the contract.
func (in Input) Calls(contract protocol.Address) bool {
	return in.To != nil && *in.To == contract.EVM()
}

// Inputs looks up transactions. It leaves out those that are unknown.
func (e *EVM) Inputs(ctx context.Context, ids []Word) (map[Word]Input, error) {
	return lookUp(ctx, e, "eth_getTransactionByHash", ids, func(id Word, in Input) bool { return in.ID == id })
}

func lookUp[T any](ctx context.Context, e *EVM, method string, ids []Word, good func(Word, T) bool) (map[Word]T, error) {
	ids = distinct(ids)
	results, requests := make([]T, len(ids)), make([]*request, len(ids))
	for i, id := range ids {
		requests[i] = &request{method: method, params: []any{id}, result: &results[i]}
	}
	err := e.node.batch(ctx, requests)
	found := map[Word]T{}
	for i, id := range ids {
		if requests[i].err == nil && good(id, results[i]) {
			found[id] = results[i]
		}
	}
	return found, err
}

func distinct(words []Word) []Word {
	return slices.Compact(slices.SortedFunc(slices.Values(words), Word.Cmp))
}

func (e *EVM) balance(ctx context.Context, asset protocol.Asset, owner protocol.Address) (*big.Int, error) {
	return e.Number(ctx, Call{asset.Address, "balanceOf(address)", []Word{Addr(owner)}})
}

func (e *EVM) time(ctx context.Context) (time.Time, error) {
	head, err := e.Head(ctx)
	return head.Time(), err
}

func (e *EVM) transfer(ctx context.Context, asset protocol.Asset, from, to protocol.Address, amount *big.Int) (*Draft, error) {
	return e.Draft(ctx, from, Call{asset.Address, "transfer(address,uint256)", []Word{Addr(to), Uint(amount)}})
}
