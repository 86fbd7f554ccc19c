package chain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

const (
	// maxLogSpan is the widest range of blocks that public nodes commonly search.
	maxLogSpan = 10_000
	// logBatch is how many ranges are asked for at once, when their width has been accepted.
	logBatch = 20
	// maxTopics is how many alternatives a node is asked to match in one position.
	maxTopics = 100
	// joinGap is the distance up to which two periods are cheaper to search as one.
	joinGap = time.Hour
	// slack is how many blocks too many a range may have at each end.
	slack = 128
)

// Log is an event.
type Log struct {
	Address     common.Address `json:"address"`
	Topics      []Word         `json:"topics"`
	Data        hexutil.Bytes  `json:"data"`
	Block       Height         `json:"blockNumber"`
	Transaction Word           `json:"transactionHash"`
	Removed     bool           `json:"removed"`
}

// Filter matches the events of any of its addresses that have, in each
// position, any of its topics. A nil position matches all.
type Filter struct {
	Addresses []common.Address `json:"address"`
	Topics    [][]Word         `json:"topics"`
}

// Matches reports whether the filter would find the event.
func (f Filter) Matches(l Log) bool {
	for i, topics := range f.Topics {
		if i >= len(l.Topics) || topics != nil && !slices.Contains(topics, l.Topics[i]) {
			return false
		}
	}
	return slices.Contains(f.Addresses, l.Address)
}

// Union finds at least what the filters do, which all have the same number of positions.
func Union(filters []Filter) Filter {
	union := Filter{Topics: make([][]Word, len(filters[0].Topics))}
	for _, f := range filters {
		union.Addresses = append(union.Addresses, f.Addresses...)
		for i, topics := range f.Topics {
			union.Topics[i] = append(union.Topics[i], topics...)
		}
	}
	slices.SortFunc(union.Addresses, common.Address.Cmp)
	union.Addresses = slices.Compact(union.Addresses)
	for i, topics := range union.Topics {
		if union.Topics[i] = distinct(topics); len(union.Topics[i]) > maxTopics {
			union.Topics[i] = nil
		}
	}
	return union
}

// Period is a stretch of time.
type Period struct{ From, To time.Time }

// Range is a stretch of blocks, with both its ends.
type Range struct {
	From Height `json:"fromBlock"`
	To   Height `json:"toBlock"`
}

// Logs finds events, oldest first, in ranges as wide as the node allows. With an
// error come those found so far. A lagging node leaves events out without
// saying so: that one is missing proves nothing.
func (e *EVM) Logs(ctx context.Context, filter Filter, ranges []Range) (logs []Log, err error) {
	span, count := Height(maxLogSpan), 1
	for len(ranges) > 0 {
		pieces := cut(ranges, span, count)
		results, requests := make([][]Log, len(pieces)), make([]*request, len(pieces))
		for i, piece := range pieces {
			requests[i] = &request{method: "eth_getLogs", result: &results[i], params: []any{struct {
				Filter
				Range
			}{filter, piece}}}
		}
		_ = e.node.batch(ctx, requests) // each request has its own error
		count = logBatch
		for i, piece := range pieces {
			if err := requests[i].err; err != nil {
				if refused, ok := errors.AsType[*refusal](err); !ok || refused.passing() || piece.From == piece.To {
					return logs, err
				}
				span, count = (piece.To-piece.From+1)/2, 1
				break
			}
			logs = append(logs, slices.DeleteFunc(results[i], func(l Log) bool { return l.Removed })...)
			ranges = after(ranges, piece.To)
		}
	}
	return logs, nil
}

// cut takes up to count pieces, of up to span blocks, from the start of ranges.
func cut(ranges []Range, span Height, count int) (pieces []Range) {
	for _, r := range ranges {
		for from := r.From; from <= r.To && len(pieces) < count; from += span {
			pieces = append(pieces, Range{from, min(from+span-1, r.To)})
		}
	}
	return pieces
}

// after drops the blocks up to done, which lies in the first range.
func after(ranges []Range, done Height) []Range {
	if done == ranges[0].To {
		return ranges[1:]
	}
	return slices.Concat([]Range{{done + 1, ranges[0].To}}, ranges[1:])
}

// Ranges gives blocks, in order and up to head, that cover the periods. It
// searches for all their ends at once, so many periods take no more rounds than one.
func (e *EVM) Ranges(ctx context.Context, head Block, periods []Period) ([]Range, error) {
	periods = join(periods)
	known := timeline{head}
	for round := 0; ; round++ {
		var probes []Height
		for _, p := range periods {
			probes = append(append(probes, known.probes(p.From, round)...), known.probes(p.To, round)...)
		}
		if len(probes) == 0 {
			return known.ranges(periods), nil
		}
		slices.Sort(probes)
		blocks, err := e.blocks(ctx, slices.Compact(probes))
		if err != nil {
			return nil, err
		}
		known = append(known, blocks...)
		slices.SortFunc(known, func(a, b Block) int { return cmp.Compare(a.Number, b.Number) })
		if !slices.IsSortedFunc(known, func(a, b Block) int { return cmp.Compare(a.Timestamp, b.Timestamp) }) {
			return nil, e.node.errorf("has blocks whose times are out of order")
		}
	}
}

func join(periods []Period) (joined []Period) {
	for _, p := range slices.SortedFunc(slices.Values(periods), func(a, b Period) int { return a.From.Compare(b.From) }) {
		if last := len(joined) - 1; last < 0 || p.From.Sub(joined[last].To) > joinGap {
			joined = append(joined, p)
		} else if p.To.After(joined[last].To) {
			joined[last].To = p.To
		}
	}
	return joined
}

// timeline is the blocks seen so far, in order. The last is the head.
type timeline []Block

// around gives the nearest blocks before t and from t on. Beyond either end, both are that end.
func (known timeline) around(t time.Time) (before, from Block) {
	i, _ := slices.BinarySearchFunc(known, t, func(b Block, t time.Time) int { return b.Time().Compare(t) })
	return known[max(i-1, 0)], known[min(i, len(known)-1)]
}

// probes names the blocks to look at next to find t, or none if it is placed well enough.
func (known timeline) probes(t time.Time, round int) []Height {
	low, high := known.around(t)
	if !low.Time().Before(t) && low.Number > 0 {
		// Step back from the oldest block, which spares nodes that have dropped early history.
		head, pace := known[len(known)-1], 0.5
		if head.Timestamp > low.Timestamp {
			pace = float64(head.Number-low.Number) / float64(head.Timestamp-low.Timestamp)
		}
		step := Height(low.Time().Sub(t).Seconds()*pace) + slack/2<<round
		return []Height{low.Number - min(step, low.Number)}
	}
	width := high.Number - low.Number
	if width <= slack {
		return nil
	}
	guess := low.Number + Height(float64(width)*t.Sub(low.Time()).Seconds()/high.Time().Sub(low.Time()).Seconds())
	probes := []Height{max(guess, low.Number+slack/2+1) - slack/2, min(guess+slack/2, high.Number-1)}
	if round > 2 {
		probes = append(probes, low.Number+width/2) // blocks come unevenly here, and halving always ends
	}
	return probes
}

func (known timeline) ranges(periods []Period) (ranges []Range) {
	for _, p := range periods {
		from, _ := known.around(p.From)
		_, to := known.around(p.To)
		if last := len(ranges) - 1; last >= 0 && from.Number <= ranges[last].To {
			ranges[last].To = to.Number
		} else {
			ranges = append(ranges, Range{from.Number, to.Number})
		}
	}
	return ranges
}
