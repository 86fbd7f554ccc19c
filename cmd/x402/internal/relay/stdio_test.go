package relay_test

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"x402.example/x402/cmd/x402/internal/relay"
	rt "x402.example/x402/cmd/x402/internal/relay/relaytest"
	"x402.example/x402/mcpcall"
)

var paidCall, freeCall = rt.Request(1, "tools/call", `{"name":"paid"}`), rt.Request(2, "tools/call", `{"name":"free"}`)

// serveSlowTools serves tools that take a minute. The one called "paid" pays, and then heeds no cancellation.
// It gives whether that one's reply counted as delivered.
func serveSlowTools(ctx context.Context, t *testing.T, in io.Reader, out io.Writer) (delivered bool) {
	handle := func(ctx context.Context, call *relay.Call) (json.RawMessage, error) {
		if call.Tool == "paid" {
			call.OnReply(func(written bool) { delivered = written })
			call.Events.Paying()
			ctx = context.WithoutCancel(ctx)
		}
		select {
		case <-time.After(time.Minute):
			return json.RawMessage(`{"found":"` + call.Tool + `"}`), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	nowhere := mcpcall.Connect(mcpcall.Server{})
	defer nowhere.Close()
	r := relay.New(relay.Config{Upstreams: []relay.Upstream{{Conn: nowhere}}, Handle: handle})
	if err := r.ServeStdio(ctx, in, out); err != nil {
		t.Error(err)
	}
	return delivered
}

func TestOnlyAPaidCallOutlastsTheInput(t *testing.T) {
	for ending, wantDelivered := range map[string]bool{"piped in": true, "hung up": false, "signalled": false} {
		synctest.Test(t, func(t *testing.T) {
			ctx, signal := context.WithCancel(t.Context())
			defer signal()
			calls := paidCall + "\n" + freeCall
			var in io.Reader = strings.NewReader(calls)
			switch ending {
			case "hung up":
				in, _ = rt.HangUpAfter(calls)
			case "signalled":
				time.AfterFunc(30*time.Second, signal)
			}
			var out strings.Builder
			delivered := serveSlowTools(ctx, t, in, &out)

			failure, result, _ := strings.Cut(out.String(), "\n")
			rt.Want(t, gjson.Parse(failure), "id", "2", "result", "")
			rt.Want(t, gjson.Parse(result), "id", "1", "result.found", "paid")
			if delivered != wantDelivered {
				t.Errorf("%s: delivered is %v", ending, delivered)
			}
		})
	}
}

func TestPaidResultWaitsAWhileForASlowScript(t *testing.T) {
	for lag, wantDelivered := range map[time.Duration]bool{9 * time.Second: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			replies, out := io.Pipe()
			defer replies.Close()
			reading := time.AfterFunc(time.Minute+lag, func() { _, _ = io.Copy(io.Discard, replies) })
			defer reading.Stop()
			delivered := serveSlowTools(t.Context(), t, strings.NewReader(paidCall), out)
			if delivered != wantDelivered {
				t.Errorf("read after %v: delivered is %v", lag, delivered)
			}
		})
	}
}
