package remote

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/internal/httponce"
	"x402.example/x402/internal/jsonrpc"
)

// link carries a client's heartbeats to a dispatcher. Each takes latency to get there.
type link struct {
	dispatcher *Dispatcher
	latency    time.Duration
}

// dial gives a connection for one request.
func (l link) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		req, err := http.ReadRequest(bufio.NewReader(server))
		if err != nil {
			return
		}
		body, _ := io.ReadAll(req.Body)
		time.Sleep(l.latency)
		answer := httptest.NewRecorder()
		l.dispatcher.Serve(answer, req, jsonrpc.Parse(body), Agent{Name: "ann"})
		_ = answer.Result().Write(server)
	}()
	return client, nil
}

// equalCall is a purchase of the one request that these tests make, by a client of its own.
type equalCall struct {
	*purchase
	// kill stops its client's heartbeats, but for one that is on its way.
	kill          func()
	awaitOverlaps func(context.Context) error
}

func startEqualCall(t *testing.T, d *Dispatcher, key string, latency time.Duration) equalCall {
	client, _ := New(Settings{Address: "http://localhost"}) // it needs no token
	client.http = httponce.Like(&http.Transport{DialContext: link{d, latency}.dial, DisableKeepAlives: true})
	p, err := d.begin(t.Context(), purchaseKey{"ann", key}, client.id)
	if err != nil {
		t.Fatal(err)
	}
	call := equalCall{purchase: p, kill: client.startAwaiting(key), awaitOverlaps: p.announce(budget.Digest{}, func() {})}
	t.Cleanup(func() {
		call.kill()
		close(p.finished)
		p.withdraw()
		time.Sleep(latency + clientHeartbeat)
	})
	return call
}

// mayPay waits until the call may go on, and says how long that took.
func (c equalCall) mayPay(t *testing.T) time.Duration {
	started := time.Now()
	if err := c.awaitOverlaps(t.Context()); err != nil {
		t.Error(err)
	}
	return time.Since(started)
}

func (c equalCall) isGivenUp() bool { return c.waiting.Err() != nil }

// The first client dies at any moment, with whatever it has sent still on its way. A third may have raised a doubt.
func TestWhatADeadClientSentEarlierDoesNotMakeItsRerunPay(t *testing.T) {
	const latency, step = 2 * clientHeartbeat, clientHeartbeat / 3
	for _, withThird := range []bool{false, true} {
		for life := step; life < 4*latency; life += step {
			synctest.Test(t, func(t *testing.T) {
				var d Dispatcher
				first := startEqualCall(t, &d, "first", latency)
				time.Sleep(step / 2)
				if withThird {
					startEqualCall(t, &d, "third", 0)
				}
				time.Sleep(life)
				first.kill()
				startEqualCall(t, &d, "rerun", 0).mayPay(t)
				if !first.isGivenUp() {
					t.Errorf("a client that died after %s is taken to be there (with a third: %v)", life, withThird)
				}
			})
		}
	}
}

func TestEqualCallsOfLiveClientsWaitForOneHeartbeat(t *testing.T) {
	const latency = 10 * time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		var d Dispatcher
		var calls []equalCall
		var waiting sync.WaitGroup
		// They keep coming for longer than a client may be silent.
		for key := 'A'; key <= 'z'; key++ {
			call := startEqualCall(t, &d, string(key), latency)
			calls = append(calls, call)
			waiting.Go(func() {
				if waited := call.mayPay(t); waited > clientHeartbeat+3*latency {
					t.Errorf("call %c waited for %s", key, waited)
				}
			})
			time.Sleep(clientHeartbeat / 4)
		}
		waiting.Wait()
		time.Sleep(2 * maxClientSilence)
		for _, call := range calls {
			if call.isGivenUp() {
				t.Errorf("call %s was given up", call.key.key)
			}
		}
	})
}
