package proxy_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"x402.example/x402/budget"
	rt "x402.example/x402/cmd/x402/internal/relay/relaytest"
	"x402.example/x402/internal/jsonrpc"
)

const cancelFirst = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`

// startSlowCall returns once the call with id 7 has paid. Its tool ends when finish is called.
func startSlowCall(t *testing.T) (s *fixture, c *rt.Client, finish func()) {
	s, running, ended := newFixture(t, false), make(chan bool, 2), make(chan bool)
	s.run = func(*rt.Exchange) string {
		running <- true
		<-ended
		return found
	}
	c = s.start(yes)
	c.Send(rt.Request(7, "tools/call", "{"+search+"}"))
	<-running
	return s, c, func() { close(ended) }
}

func TestPaidCallFinishesBeforeExit(t *testing.T) {
	for _, signalled := range []bool{false, true} {
		s, c, finish := startSlowCall(t)
		if signalled {
			c.Signal()
		}
		_ = c.Input.Close()
		finish()
		<-c.Ended
		reply := c.Next()
		rt.Want(t, reply, "result.content.0.text", "found")
		must(t, s.ledger.View(t.Context(), func(v budget.View) error {
			if p, _ := v.Payment(reply.Get(cost + "payment.id").Str); p.State != budget.Settled || !p.Delivered {
				t.Errorf("signalled %v: the ledger has %+v", signalled, p)
			}
			return nil
		}))
	}
}

func TestRepeatOfACancelledCallGetsItsResultOnce(t *testing.T) {
	s, c, finish := startSlowCall(t)
	c.Send(cancelFirst)
	c.Send(rt.Request(8, "tools/call", "{"+search+"}"))
	rt.Want(t, c.Ask("ping", "{}"), "id", "1")
	finish()
	rt.Want(t, c.Next(), "id", "8", "result.content.0.text", "found", cost+"amount", "0.00")
	s.wantSignatures(1)

	rt.Want(t, call(c, search), cost+"amount", "0.01")
	s.wantSignatures(2)
}

func TestResultForAClientThatHungUpGoesToTheNextProxy(t *testing.T) {
	s := newFixture(t, false)
	gone, out := io.Pipe()
	must(t, gone.Close())
	request := strings.NewReader(rt.Request(1, "tools/call", "{"+search+"}"))
	must(t, s.proxy(yes).ServeStdio(context.Background(), request, out))
	s.wantSignatures(1)

	rt.Want(t, call(s.start(yes), search), "result.content.0.text", "found", cost+"amount", "0.00")
	s.wantSignatures(1)
}

// MCP clients shut a server down by closing its input, and leave its output open for a while.
func TestResultThatComesAfterAShutdownGoesToTheNextProxy(t *testing.T) {
	s := newFixture(t, false)
	in, hungUp := rt.HangUpAfter(rt.Request(1, "tools/call", "{"+search+"}"))
	s.run = func(*rt.Exchange) string {
		<-hungUp
		return found
	}
	var out strings.Builder
	must(t, s.proxy(yes).ServeStdio(t.Context(), in, &out))
	rt.Want(t, gjson.Parse(out.String()), "result.content.0.text", "found")

	rt.Want(t, call(s.start(yes), search), "result.content.0.text", "found", cost+"amount", "0.00")
	s.wantSignatures(1)
}

func TestRequestThatIsPipedInTwiceIsTwoPurchases(t *testing.T) {
	s := newFixture(t, false)
	for range 2 {
		request := strings.NewReader(rt.Request(1, "tools/call", "{"+search+"}"))
		must(t, s.proxy(yes).ServeStdio(t.Context(), request, io.Discard))
	}
	s.wantSignatures(2)
}

// A last line with no line feed is read only once the input has ended, however late that is.
func TestRequestWithNoLineFeedIsBoughtAnewEachTime(t *testing.T) {
	s := newFixture(t, false)
	for range 2 {
		in, script := io.Pipe()
		go func() {
			_, _ = io.WriteString(script, rt.Request(1, "tools/call", "{"+search+"}")) // nothing closes the other end
			time.Sleep(2 * jsonrpc.HangUpPause)
			_ = script.Close()
		}()
		must(t, s.proxy(yes).ServeStdio(t.Context(), in, io.Discard))
	}
	s.wantSignatures(2)
}

func TestRepeatThatOvertakesTheCancellationPaysNothing(t *testing.T) {
	s, c, finish := startSlowCall(t)
	time.Sleep(time.Second) // the client's time-out
	c.Send(rt.Request(8, "tools/call", "{"+search+"}"))
	time.Sleep(25 * time.Millisecond) // enough for the repeat to pay, if it did not wait
	c.Send(cancelFirst)
	rt.Want(t, c.Ask("ping", "{}"), "id", "1")
	finish()
	rt.Want(t, c.Next(), "id", "8", cost+"amount", "0.00")
	s.wantSignatures(1)
}
