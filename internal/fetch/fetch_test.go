package fetch

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/internal/httponce"
	"x402.example/x402/pay"
	"x402.example/x402/protocol"
)

func transport(t *testing.T, out *Output, handler http.HandlerFunc) *Transport {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	target, _ := url.Parse(server.URL)
	return &Transport{Request: Request{URL: target}, Client: httponce.New(), Output: out, Stall: time.Minute}
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func TestLargeBodiesPassWithFlatMemory(t *testing.T) {
	const size = 128 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	sent, received, got := sha256.New(), sha256.New(), sha256.New()
	tr := transport(t, &Output{Stdout: got}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(received, r.Body)
		_, _ = io.Copy(w, noise(size))
	})
	body, err := ReadBody(io.TeeReader(noise(size), sent))
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	tr.Request.Body = body
	stopped := 0
	if _, err := tr.Send(t.Context(), pay.Attempt{StopClock: func() { stopped++ }}); err != nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	if !bytes.Equal(sent.Sum(nil), received.Sum(nil)) || !bytes.Equal(sent.Sum(nil), got.Sum(nil)) || stopped != 1 {
		t.Errorf("sent %x, the server got %x, we got %x; the clock was stopped %d times", sent.Sum(nil), received.Sum(nil), got.Sum(nil), stopped)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/2 {
		t.Errorf("%d bytes were allocated", allocated)
	}
}

// A server that answers 402 and hangs up would otherwise break the upload, and its challenge would be lost.
func TestALargeUploadWaitsForTheServer(t *testing.T) {
	tr := transport(t, &Output{}, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	body, err := ReadBody(noise(2 * memoryBytes))
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	tr.Request.Body = body
	var waited atomic.Bool
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Wait100Continue: func() { waited.Store(true) }})
	if _, err := tr.Send(ctx, pay.Attempt{}); err != nil || !waited.Load() {
		t.Errorf("waited: %v, error: %v", waited.Load(), err)
	}
}

func TestASilentDownloadIsGivenUp(t *testing.T) {
	tr := transport(t, &Output{}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "begun")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	tr.Stall = time.Millisecond
	_, err := tr.Send(t.Context(), pay.Attempt{})
	if fault.Of(err).Code != fault.Unreachable || !strings.Contains(err.Error(), "broke off after 5 bytes: nothing came") {
		t.Error(err)
	}
}

func TestEventsAreShownAsTheyComeAndKept(t *testing.T) {
	reader, stdout := io.Pipe()
	tr := transport(t, &Output{Stdout: stdout}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range []string{"data: 1\n\n", "data: 2\n\n"} {
			fmt.Fprint(w, event)
			_ = http.NewResponseController(w).Flush()
			_, _ = io.CopyN(io.Discard, reader, int64(len(event))) // waits until it has been shown
		}
	})
	reply, err := tr.Send(t.Context(), pay.Attempt{})
	if err != nil || !strings.Contains(string(reply.Result), `"body":"data: 1\n\ndata: 2\n\n"`) {
		t.Errorf("%s, %v", reply.Result, err)
	}
}

func TestAFailedRedirectNeverReleasesThePayment(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	tr := transport(t, &Output{}, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, gone.URL, http.StatusSeeOther) })
	tr.Request.Follow = true
	_, err := tr.Send(t.Context(), pay.Attempt{Challenge: &protocol.Challenge{Version: 2}, Payment: json.RawMessage(`{}`)})
	if err == nil || errors.Is(err, pay.ErrNotSent) {
		t.Errorf("got %v, which must be an error that does not vouch for the payment", err)
	}
}

func TestATerminalGetsOnlyPlainText(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	for body, want := range map[string]string{"é\x1b[2J\r\nb\u202e": `é\x1b[2J` + "\n" + `b\u202e` + "\n", "\x89PNG\x00": ""} {
		var stdout, stderr strings.Builder
		result := Result{Status: 200, Protocol: "HTTP/1.1", Headers: http.Header{"A": {"\u009b"}}}
		result.keep([]byte(body))
		recorded, _ := json.Marshal(result)
		err := (&Output{Stdout: &stdout, Warn: func(message string) { stderr.WriteString(message) }, Terminal: true, Head: true}).Deliver(recorded)
		if want = "HTTP/1.1 200 OK\nA: \\u009b\n\n" + want; err != nil || stdout.String() != want {
			t.Errorf("got %q, %v; want %q", stdout.String(), err, want)
		}
		if result.Binary != nil {
			_, rest, _ := strings.Cut(stderr.String(), " are in ")
			name, _, _ := strings.Cut(rest, ";")
			if saved, _ := os.ReadFile(name); string(saved) != body {
				t.Errorf("%q, which holds %q", stderr.String(), saved)
			}
		}
	}
}

func TestASavedResultNeverReadsADevice(t *testing.T) {
	recorded := []byte(`{"status":200,"protocol":"HTTP/1.1","bytes":0,"file":"/dev/zero"}`)
	if !IsResult(recorded) || Lost(recorded) == nil {
		t.Error("want a result whose body is lost")
	}
	if IsResult([]byte(`{"protocol":"a tool's own word","structuredContent":{}}`)) {
		t.Error("a tool's result passes for a response")
	}
}
