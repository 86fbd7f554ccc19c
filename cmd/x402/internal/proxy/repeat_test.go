package proxy

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"x402.example/x402/cmd/x402/internal/relay"
)

func TestOnlyACallThatMayBeARepeatWaits(t *testing.T) {
	const query = `{"arguments":{"q":"a","z":1}}`
	for name, c := range map[string]struct {
		first, second string
		after, want   time.Duration
	}{
		"equal":           {query, query, time.Second, cancellationLag},
		"reordered":       {query, `{"arguments": {"z": 1, "q": "a"}}`, time.Second, cancellationLag},
		"absent or empty": {`{}`, `{"arguments":{}}`, time.Second, cancellationLag},
		"absent or null":  {`{}`, `{"arguments":null}`, time.Second, cancellationLag},
		"quick":           {query, query, time.Second - 1, 0},
		"different":       {query, `{"arguments":{"q":"b","z":1}}`, time.Second, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			running := runningCalls{starts: map[uint64][]time.Time{}}
			endFirst := running.begin(t.Context(), &relay.Call{Tool: "search", Params: json.RawMessage(c.first)})
			time.Sleep(c.after)

			start := time.Now()
			endSecond := running.begin(t.Context(), &relay.Call{Tool: "search", Params: json.RawMessage(c.second)})
			if waited := time.Since(start); waited != c.want {
				t.Errorf("%s: the second call waited %v, want %v", name, waited, c.want)
			}
			endFirst()
			endSecond()
			if len(running.starts) > 0 {
				t.Errorf("%s: calls that have ended are still counted", name)
			}
		})
	}
}
