package relay_test

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"x402.example/x402/cmd/x402/internal/relay"
	rt "x402.example/x402/cmd/x402/internal/relay/relaytest"
	"x402.example/x402/mcpcall"
)

// serveSlowTool serves a tool that takes a minute, and gives whether its reply counted as delivered.
// Once it has paid it heeds no cancellation.
func serveSlowTool(ctx context.Context, t *testing.T, pays bool, in io.Reader, out io.Writer) (delivered bool) {
	handle := func(ctx context.Context, call *relay.Call) (json.RawMessage, error) {
		call.OnReply(func(written bool) { delivered = written })
		if pays {
			call.Events.Paying()
			ctx = context.WithoutCancel(ctx)
		}
		select {
		case <-time.After(time.Minute):
			return json.RawMessage(`{"found":true}`), nil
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

func TestSlowCallAfterTheInputHasEnded(t *testing.T) {
	request := rt.Request(1, "tools/call", `{"name":"slow"}`)
	for name, c := range map[string]struct {
		pays, hangsUp, signals    bool
		wantResult, wantDelivered bool
	}{
		"piped in":  {pays: true, wantResult: true, wantDelivered: true},
		"unpaid":    {},
		"hung up":   {pays: true, hangsUp: true, wantResult: true},
		"signalled": {pays: true, signals: true, wantResult: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, signal := context.WithCancel(t.Context())
			defer signal()
			if c.signals {
				time.AfterFunc(30*time.Second, signal)
			}
			var in io.Reader = strings.NewReader(request)
			if c.hangsUp {
				in, _ = rt.HangUpAfter(request)
			}
			var out strings.Builder
			delivered := serveSlowTool(ctx, t, c.pays, in, &out)
			if strings.Contains(out.String(), "found") != c.wantResult || delivered != c.wantDelivered {
				t.Errorf("%s: it wrote %q, and delivered is %v", name, out.String(), delivered)
			}
		})
	}
}

func TestScriptThatReadsNoReplyCannotHoldAPaidResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, out := io.Pipe()
		defer unread.Close()
		in := strings.NewReader(rt.Request(1, "tools/call", `{"name":"slow"}`))
		delivered := serveSlowTool(t.Context(), t, true, in, out)
		if delivered {
			t.Error("a reply that nobody read counted as delivered")
		}
	})
}
