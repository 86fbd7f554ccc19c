package remote

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"x402.example/x402/budget"
	"x402.example/x402/internal/rawjson"
)

// Equal calls that overlap are separate purchases, but the rerun of a client that has died is not, and a connection
// may stay open after its client has gone. So when two equal requests meet, the earlier one's client is in doubt, and
// neither pays meanwhile. A heartbeat alone proves nothing, since it may have been delayed and have outlived its
// sender. So the answer to one tells of the doubt, which ends when the client echoes that. If no echo comes, the later
// request takes the earlier's place.

// overlaps has the purchases with no id whose clients are taken to be waiting, by their request.
type overlaps struct {
	mu        sync.Mutex
	byRequest map[budget.Digest][]*purchase
}

// presence is what is known of whether a purchase's client is there.
type presence struct {
	// request and callerLeft are those of the announcement, if there has been one.
	request    budget.Digest
	callerLeft func()
	// withdrawn says that the client has its result, or has gone.
	withdrawn bool
	// doubts are those that the client has yet to echo, the oldest first. Each is then closed, and counted in ended.
	doubts []chan struct{}
	ended  int
	// silence gives the client up, unless it echoes one in time.
	silence *time.Timer
}

// announce is a pay.Announce.
func (p *purchase) announce(request budget.Digest, callerLeft func()) (await func(context.Context) error) {
	o := &p.dispatcher.overlaps
	o.mu.Lock()
	defer o.mu.Unlock()
	if p.presence.withdrawn {
		return nil
	}
	o.remove(p) // one request may be tried twice, as after --pay-first
	p.presence.request, p.presence.callerLeft = request, callerLeft

	var doubts []chan struct{}
	for _, other := range o.byRequest[request] {
		if p.client != "" && p.client == other.client {
			continue
		}
		earlier := other
		if p.arrived.Before(other.arrived) {
			earlier = p
		}
		doubts = append(doubts, earlier.raiseDoubt())
	}
	if o.byRequest == nil {
		o.byRequest = map[budget.Digest][]*purchase{}
	}
	o.byRequest[request] = append(o.byRequest[request], p)
	return func(ctx context.Context) error { return p.awaitCertainty(ctx, doubts) }
}

// awaitCertainty waits for the doubts about other clients, and for any about the purchase's own.
func (p *purchase) awaitCertainty(ctx context.Context, doubts []chan struct{}) error {
	o := &p.dispatcher.overlaps
	o.mu.Lock()
	doubts = append(doubts, p.presence.doubts...)
	o.mu.Unlock()
	for _, doubt := range doubts {
		select {
		case <-doubt:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// raiseDoubt needs the lock of overlaps. It never shares an earlier doubt, whose echo may be on its way already.
func (p *purchase) raiseDoubt() chan struct{} {
	if len(p.presence.doubts) == 0 {
		p.presence.silence = time.AfterFunc(maxClientSilence, p.abandon)
	}
	doubt := make(chan struct{})
	p.presence.doubts = append(p.presence.doubts, doubt)
	return doubt
}

func (p *presence) raised() int { return p.ended + len(p.doubts) }

// endDoubts ends the first count of all that have been raised. It needs the lock of overlaps.
func (p *presence) endDoubts(count int) {
	if count <= p.ended || count > p.raised() {
		return
	}
	ending := count - p.ended
	for _, doubt := range p.doubts[:ending] {
		close(doubt)
	}
	p.doubts, p.ended = p.doubts[ending:], count
	if len(p.doubts) == 0 {
		p.silence.Stop()
		return
	}
	p.silence.Reset(maxClientSilence)
}

// abandon gives up a silent client. Whatever it has paid for is left for the same request to find.
func (p *purchase) abandon() {
	p.stopPaying()
	p.leave()
	<-p.finished
	_ = p.settle(false) // that cannot fail
}

// leave says that the client has gone. The ledger knows of it before any equal purchase goes on.
func (p *purchase) leave() {
	p.stopWaiting()
	o := &p.dispatcher.overlaps
	o.mu.Lock()
	callerLeft := p.presence.callerLeft
	o.mu.Unlock()
	if callerLeft != nil {
		callerLeft()
	}
	p.withdraw()
}

// withdraw lets equal purchases go on without waiting for word of this one.
func (p *purchase) withdraw() {
	o := &p.dispatcher.overlaps
	o.mu.Lock()
	defer o.mu.Unlock()
	o.remove(p)
	p.presence.withdrawn = true
	p.presence.endDoubts(p.presence.raised())
}

func (o *overlaps) remove(p *purchase) {
	request := p.presence.request
	others := slices.DeleteFunc(o.byRequest[request], func(other *purchase) bool { return other == p })
	if len(others) == 0 {
		delete(o.byRequest, request)
		return
	}
	o.byRequest[request] = others
}

// serveHeartbeat ends the doubts that a client has heard of, and tells it of any that remain.
func (d *Dispatcher) serveHeartbeat(w http.ResponseWriter, agent string, sent params) {
	var keys []string
	if err := decodeStrictly(sent.Request, &keys); err != nil {
		Refuse(w, err)
		return
	}
	remaining := doubtCounts{}
	for _, key := range keys {
		p := d.find(purchaseKey{agent, key})
		if p == nil {
			continue
		}
		d.overlaps.mu.Lock()
		p.presence.endDoubts(sent.Heard[key])
		if len(p.presence.doubts) > 0 {
			remaining[key] = p.presence.raised()
		}
		d.overlaps.mu.Unlock()
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusAccepted)
	_, _ = w.Write(rawjson.Encode(remaining)) // a client that has gone needs no answer
}
