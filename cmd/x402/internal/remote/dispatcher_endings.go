package remote

import "time"

const (
	// endingMemory is how long a client can still ask what became of a purchase.
	endingMemory = 30 * time.Second
	// minEndings is how many of the latest endings a busy wallet remembers. It keeps at most twice as many.
	minEndings = 8192
)

// endings remembers what became of the latest purchases, for a client that has lost its reply.
// Forgetting one is safe: its client is told that a payment may have been made.
type endings struct {
	// When newer is full, it takes the place of older.
	newer, older map[purchaseKey]timedEnding
}

type timedEnding struct {
	ending ending
	at     time.Time
}

func (e *endings) add(key purchaseKey, end ending) {
	if e.newer == nil || len(e.newer) == minEndings {
		e.newer, e.older = map[purchaseKey]timedEnding{}, e.newer
	}
	e.newer[key] = timedEnding{end, time.Now()}
}

// find gives a purchase of which only the ending is left, or nil.
func (e *endings) find(d *Dispatcher, key purchaseKey) *purchase {
	found, known := e.newer[key]
	if !known {
		found, known = e.older[key]
	}
	if !known || time.Since(found.at) > endingMemory {
		return nil
	}
	ended := &purchase{dispatcher: d, key: key, finished: make(chan struct{}), ending: found.ending}
	ended.stopWaiting, ended.interrupt, ended.stopPaying = func() {}, func() {}, func() {}
	close(ended.finished)
	return ended
}
