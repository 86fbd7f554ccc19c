package remote

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

// awaited has the keys of the purchases whose results a client has yet to get or to pass on.
type awaited struct {
	mu   sync.Mutex
	keys map[string]bool
	// beating says that a heartbeat is due, or on its way.
	beating bool
}

// startAwaiting has the wallet told at each clientHeartbeat that a purchase is awaited, until stop is called.
func (c *Client) startAwaiting(key string) (stop func()) {
	a := &c.awaited
	a.mu.Lock()
	defer a.mu.Unlock()
	a.keys[key] = true
	if !a.beating {
		a.beating = true
		time.AfterFunc(clientHeartbeat, c.beat)
	}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.keys, key)
	}
}

// stopAll has the wallet take an equal request for a repeat of any purchase that is under way.
func (a *awaited) stopAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.keys)
}

func (a *awaited) list() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.beating = len(a.keys) > 0
	return slices.Collect(maps.Keys(a.keys))
}

// beat sends heartbeats until nothing is awaited. It echoes a doubt at once, since another call waits for that.
func (c *Client) beat() {
	var heard doubtCounts
	for {
		keys := c.awaited.list()
		if len(keys) == 0 {
			return
		}
		heard = c.sendHeartbeat(keys, heard)
		if len(heard) == 0 {
			time.Sleep(clientHeartbeat)
		}
	}
}

// sendHeartbeat reports no failure, since the next may get through.
func (c *Client) sendHeartbeat(keys []string, heard doubtCounts) doubtCounts {
	resp, err := c.send(context.Background(), nil, methodWaiting, params{Heard: heard}, keys)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	// At the end of the body, the connection can be used again.
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxEventBytes))
	if err != nil || resp.StatusCode != http.StatusAccepted {
		return nil
	}
	var doubts doubtCounts
	if err := json.Unmarshal(body, &doubts); err != nil {
		return nil
	}
	return doubts
}
