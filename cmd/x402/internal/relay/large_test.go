package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	rt "x402.example/x402/cmd/x402/internal/relay/relaytest"
	"x402.example/x402/internal/rawjson"
	"x402.example/x402/mcpcall"
)

// newLargeRelay has one slot for large replies. Its tool does what its arguments say, and gives a large result.
func newLargeRelay(t *testing.T) *Relay {
	t.Setenv("TMPDIR", t.TempDir())
	r := New(Config{
		Tools:           []Tool{{Tool: mcp.NewTool("large")}},
		MaxLargeReplies: 1,
		Handle: func(ctx context.Context, call *Call) (json.RawMessage, error) {
			form := json.RawMessage(`{"message":"Which?"}`)
			switch gjson.GetBytes(call.Params, "arguments.first").Str {
			case "report":
				call.Events.Progress(mcpcall.Progress{Progress: 1})
			case "ask and give up":
				go func() { _, _ = call.Ask(ctx, form) }()
				time.Sleep(time.Nanosecond) // in a bubble, until the question has left
			case "report and outlast the request":
				call.Events.Progress(mcpcall.Progress{Progress: 1})
				call.Events.Paying()
				<-ctx.Done()
			case "ask at length":
				call.Events.LargeReply(ctx, largeReply)
				_, _ = call.Ask(ctx, form)
			}
			call.Events.LargeReply(ctx, largeReply)
			return rawjson.Object{"text": rawjson.Encode(strings.Repeat("a", largeReply))}.JSON(), nil
		},
	})
	r.backlog = &backlog{disk: quota{limit: 1 << 30}}
	t.Cleanup(r.Close)
	return r
}

func callLarge(ctx context.Context, r *Relay, w http.ResponseWriter, first, members string) {
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
	if strings.Contains(members, rt.Modern) {
		request.Header.Set(mcp.HeaderProtocolVersion, "2026-07-28")
		request.Header.Set("Mcp-Method", "tools/call")
		request.Header.Set("Mcp-Name", "large")
	}
	request.Header.Set(mcp.HeaderSessionID, newSessionID(elicitationModes{form: true}))
	params := fmt.Sprintf(`{"name":"large","arguments":{"first":%q},%s}`, first, members)
	r.ServeMessage(w, request, []byte(rt.Request(7, "tools/call", params)))
}

const wantsProgress = `"_meta":{"progressToken":1}`

func stallLarge(ctx context.Context, r *Relay, first string) *stalledReader {
	w := &stalledReader{httptest.NewRecorder(), make(chan struct{}), make(chan struct{}), make(chan struct{})}
	go func() {
		defer close(w.finished)
		callLarge(ctx, r, w, first, wantsProgress)
	}()
	<-w.stalled
	return w
}

func wantLargeResult(t *testing.T, w *httptest.ResponseRecorder) {
	t.Helper()
	if !strings.Contains(w.Body.String(), `"text":"`+strings.Repeat("a", largeReply)+`"`) {
		t.Errorf("got %.200s", w.Body)
	}
}

// wantNoWait checks that another caller gets a large reply at once. A bubble's clock moves only while all wait.
func wantNoWait(t *testing.T, r *Relay) {
	t.Helper()
	time.Sleep(time.Millisecond)
	start, w := time.Now(), httptest.NewRecorder()
	callLarge(t.Context(), r, w, "", wantsProgress)
	wantLargeResult(t, w)
	if waited := time.Since(start); waited > 0 {
		t.Errorf("another caller waited for %s", waited)
	}
}

func TestASlowReaderHoldsUpNoOtherCaller(t *testing.T) {
	for _, first := range []string{"nothing", "report", "ask and give up"} {
		t.Run(first, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newLargeRelay(t)
				slow := stallLarge(t.Context(), r, first)
				wantNoWait(t, r)
				if counted := r.backlog.disk.used.Load(); counted < largeReply {
					t.Errorf("the backlog has only %d bytes of the unread reply", counted)
				}
				slow.readAll()
				wantLargeResult(t, slow.ResponseRecorder)
				if left := r.backlog.disk.used.Load(); left != 0 {
					t.Errorf("%d bytes are left", left)
				}
			})
		})
	}
}

func TestACallerWhoIsSlowToAnswerHoldsUpNoOther(t *testing.T) {
	for _, first := range []string{"ask at length", "ask and give up"} {
		t.Run(first, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newLargeRelay(t)
				asked, resumed := httptest.NewRecorder(), httptest.NewRecorder()
				callLarge(t.Context(), r, asked, first, rt.Modern)
				wantNoWait(t, r)
				answer := rt.Resume(gjson.Parse(asked.Body.String()), `{"action":"accept"}`)
				callLarge(t.Context(), r, resumed, first, answer)
				wantLargeResult(t, resumed)
			})
		})
	}
}

func TestAResultThatNobodyComesForLeavesTheBacklog(t *testing.T) {
	var left *quota
	synctest.Test(t, func(t *testing.T) {
		r := newLargeRelay(t)
		left = &r.backlog.disk
		ctx, hangUp := context.WithCancel(t.Context())
		slow := stallLarge(ctx, r, "report")
		synctest.Wait()
		hangUp()
		slow.readAll()
		if used := left.used.Load(); used != 0 {
			t.Errorf("%d bytes are left of a caller that has hung up", used)
		}
		callLarge(t.Context(), r, httptest.NewRecorder(), "ask and give up", rt.Modern)
		time.Sleep(answerTimeout + time.Second)
	})
	for deadline := time.Now().Add(time.Minute); left.used.Load() != 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are left of a caller that never answered", left.used.Load())
		}
	}
}

// A wallet that is stopping cancels its requests, and their clients still wait for what has been paid for.
func TestAPaidResultIsSentAfterItsRequestWasCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		w := httptest.NewRecorder()
		callLarge(ctx, newLargeRelay(t), w, "report and outlast the request", wantsProgress)
		wantLargeResult(t, w)
	})
}
