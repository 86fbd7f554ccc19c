package remote

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"x402.example/x402/fault"
	"x402.example/x402/pay"
)

const (
	// ackTimeout is how long a client has to write a result out.
	ackTimeout = 10 * time.Minute
	// closeGrace is how long it has once its connection has closed, as a reverse proxy's may after each request.
	// The same request waits for that long, and pays nothing.
	closeGrace = time.Second
	// maxOpen is how many purchases of one agent may wait for an acknowledgement. The widest batch needs about half.
	maxOpen = 4096
	// maxKeyBytes bounds the key of a purchase.
	maxKeyBytes = 64
)

// purchaseKey has the agent's name, so that no agent can reach another's purchase.
type purchaseKey struct{ agent, key string }

// purchase is one that is under way, waits for its acknowledgement, or has ended a moment ago.
type purchase struct {
	dispatcher *Dispatcher
	key        purchaseKey
	// client is params.Client, and arrived when the request did.
	client  string
	arrived time.Time

	// waiting ends when the client has gone. running ends with it, or at an interrupt. paying ends at a stop.
	waiting, running, paying           context.Context
	stopWaiting, interrupt, stopPaying context.CancelFunc
	// presence is guarded by the lock of the dispatcher's overlaps.
	presence presence
	// questions has a channel for each of the tool's open questions, by its id.
	questions sync.Map

	// finished is closed once the backend has returned, and ending is set.
	finished chan struct{}
	ending   ending

	mu sync.Mutex
	// open is set while the purchase waits for an acknowledgement.
	open *openPurchase
}

type openPurchase struct {
	outcome pay.Outcome
	timeout *time.Timer
	// stopWatching stops watching the client's connection.
	stopWatching func() bool
}

func (d *Dispatcher) begin(ctx context.Context, key purchaseKey, client string) (*purchase, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	isTaken := d.purchases[key] != nil || d.endings.find(d, key) != nil
	if key.key == "" || len(key.key) > maxKeyBytes || isTaken {
		return nil, fault.Usage.New("a purchase needs a key of its own, of at most %d bytes", maxKeyBytes)
	}
	p := &purchase{dispatcher: d, key: key, client: client, arrived: time.Now(), finished: make(chan struct{})}
	p.waiting, p.stopWaiting = context.WithCancel(context.WithoutCancel(ctx))
	p.running, p.interrupt = context.WithCancel(p.waiting)
	p.paying, p.stopPaying = context.WithCancel(context.Background())
	if d.purchases == nil {
		d.purchases, d.open = map[purchaseKey]*purchase{}, map[string]int{}
	}
	d.purchases[key] = p
	return p, nil
}

func (d *Dispatcher) find(key purchaseKey) *purchase {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.purchases[key]; p != nil {
		return p
	}
	return d.endings.find(d, key)
}

func (d *Dispatcher) forget(key purchaseKey) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.purchases, key)
}

// keepOnlyEnding forgets the rest of a purchase.
func (d *Dispatcher) keepOnlyEnding(p *purchase) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.purchases, p.key)
	d.endings.add(p.key, p.ending)
}

// countOpen changes an agent's count of open purchases, and gives the new one.
func (d *Dispatcher) countOpen(agent string, change int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[agent] += change
	return d.open[agent]
}

// finish records that the backend has returned. If the purchase is to stay open, it starts to wait for the client.
func (d *Dispatcher) finish(ctx context.Context, p *purchase, out pay.Outcome, end ending, staysOpen bool) {
	defer close(p.finished)
	p.ending = end
	if !staysOpen {
		out.Nack() // the same request is given its result, if it has one
		p.leave()
		d.keepOnlyEnding(p)
		return
	}

	giveUp := func() { _ = p.settle(false) } // that cannot fail
	wait := ackTimeout
	count := d.countOpen(p.key.agent, 1)
	if count > maxOpen {
		wait = closeGrace
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	open := &openPurchase{outcome: pay.Outcome{}.WithAck(out.Ack, out.Nack), timeout: time.AfterFunc(wait, giveUp)}
	open.stopWatching = context.AfterFunc(connectionOf(ctx), func() {
		p.leave()
		time.AfterFunc(closeGrace, giveUp)
	})
	p.open = open
}

func (p *purchase) awaitEnd(ctx context.Context) error {
	select {
	case <-p.finished:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// settle closes the purchase if its result was delivered, and else leaves it for the same request to find.
// Only a delivery can fail to be recorded.
func (p *purchase) settle(delivered bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	open := p.open
	switch {
	case open == nil && delivered:
		return errNotAwaited()
	case open == nil:
		return nil
	}
	p.open = nil
	open.timeout.Stop()
	open.stopWatching()
	p.dispatcher.countOpen(p.key.agent, -1)
	if delivered {
		defer p.dispatcher.forget(p.key)
		defer p.withdraw()
		return open.outcome.Ack()
	}
	open.outcome.Nack()
	p.leave()
	p.dispatcher.keepOnlyEnding(p)
	return nil
}

func errNotAwaited() error {
	return fault.Usage.New("the wallet is not waiting for word of this purchase")
}

func (p *purchase) takeAnswer(encoded json.RawMessage) error {
	var given answer
	if err := decodeStrictly(encoded, &given); err != nil {
		return err
	}
	answered, asked := p.questions.LoadAndDelete(given.ID)
	if !asked {
		return errNotAwaited()
	}
	answered.(chan answer) <- given
	return nil
}

// Close leaves every purchase that has not been acknowledged for the same request to find.
// Call it when no request is under way, and before the ledger is closed.
func (d *Dispatcher) Close() {
	d.mu.Lock()
	all := slices.Collect(maps.Values(d.purchases))
	d.mu.Unlock()
	for _, p := range all {
		_ = p.settle(false) // that cannot fail
	}
}

// connectionKey is the key of a context that ends when the request's connection has closed.
type connectionKey struct{}

// WatchConnections lets a Dispatcher behind this server know at once that a client has gone without acknowledging.
// It sets the server's ConnContext and ConnState.
func WatchConnections(server *http.Server) {
	var open sync.Map // of net.Conn to context.CancelFunc
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		connected, disconnect := context.WithCancel(context.Background())
		open.Store(conn, disconnect)
		return context.WithValue(ctx, connectionKey{}, connected)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state != http.StateClosed && state != http.StateHijacked {
			return
		}
		disconnect, known := open.LoadAndDelete(conn)
		if known {
			disconnect.(context.CancelFunc)()
		}
	}
}

func connectionOf(ctx context.Context) context.Context {
	connected, watched := ctx.Value(connectionKey{}).(context.Context)
	if !watched {
		return context.Background()
	}
	return connected
}
