package wire

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"x402.example/x402/internal/jsonrpc"
)

// sharedChild is a stream whose calls are of strangers. None of them answers a question.
type sharedChild struct {
	*testing.T
	*Stream
	client *Client
	child  *notifiedChild
}

type notifiedChild struct {
	transport.Interface
	cancellations atomic.Int32
}

func (c *notifiedChild) SendNotification(context.Context, mcp.JSONRPCNotification) error {
	c.cancellations.Add(1)
	return nil
}

func newSharedChild(t *testing.T) sharedChild {
	child := &notifiedChild{}
	stream := &Stream{transport: child, ctx: t.Context(), shared: &SharedCalls{}}
	return sharedChild{t, stream, NewClient(Config{Shared: true}), child}
}

func (s sharedChild) call(version string) *exchange {
	neverAnswer := func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	request := Request{Method: "tools/call", Elicit: neverAnswer}
	x := s.client.newExchange(s.Context(), Session{Stream: s.Stream, Version: version}, request)
	s.inFlight.Store(x.id, x)
	s.shared.begin(x.id)
	return x
}

func (s sharedChild) reply(x *exchange) {
	s.observeShared(jsonrpc.Parse(emptyReply("", x.id)))
	s.inFlight.Delete(x.id)
}

func (s sharedChild) hangUp(x *exchange) {
	s.inFlight.Delete(x.id)
	s.client.sendCancellation(x)
}

func (s sharedChild) wantCancellations(want int32) {
	s.Helper()
	if got := s.child.cancellations.Load(); got != want {
		s.Fatalf("%d calls were cancelled, want %d", got, want)
	}
}

func (s sharedChild) wantAsker(want *exchange) {
	s.Helper()
	if got := s.shared.asker(nil, &s.inFlight); got != want {
		s.Fatal("the question went to the wrong call")
	}
}

const legacyVersion = "2025-11-25"

func TestAnOpenQuestionGivesWayAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSharedChild(t)
		first := s.call(legacyVersion)
		failed := make(chan error, 1)
		go func() {
			_, err := elicit(first, transport.JSONRPCRequest{})
			failed <- err
		}()
		second := s.call(legacyVersion)
		time.Sleep(contestedAfter - time.Second)
		s.wantAsker(nil)
		time.Sleep(time.Hour)
		if len(failed) > 0 {
			t.Fatal("the question failed while it was new, or in nobody's way")
		}
		s.wantAsker(nil)
		if err := <-failed; err == nil {
			t.Fatal("the question was answered")
		}
		s.wantAsker(nil) // its call may yet ask again
		s.reply(first)
		s.wantAsker(second)
	})
}

func TestACallWhoseCallerHasGoneCountsUntilItsReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSharedChild(t)
		first := s.call(legacyVersion)
		s.hangUp(first)
		second := s.call(legacyVersion)
		time.Sleep(timeToFinish - time.Second)
		s.wantAsker(nil)
		s.reply(first)
		time.Sleep(time.Hour)
		s.wantCancellations(0)
		s.wantAsker(second)
	})
}

func TestAChildThatNeverRepliesIsRestartedOnlyIfItAsksAndIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSharedChild(t)
		s.hangUp(s.call(legacyVersion))
		time.Sleep(timeToFinish + time.Second)
		s.wantCancellations(1)
		if s.NeedsRestart() {
			t.Error("a child that has never asked is to be restarted")
		}
		second := s.call(legacyVersion)
		s.wantAsker(nil)
		if s.NeedsRestart() {
			t.Error("a child is to be restarted during a call")
		}
		s.reply(second)
		if !s.NeedsRestart() {
			t.Error("its questions are refused for good")
		}
	})
}

func TestAStatelessChildIsToldOfACancellationAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSharedChild(t)
		s.hangUp(s.call("2026-07-28"))
		s.wantCancellations(1)
	})
}
