package remote

import (
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"x402.example/x402/pay"
)

func endPurchase(t *testing.T, d *Dispatcher, key string) {
	p, err := d.begin(t.Context(), purchaseKey{"ann", key}, "")
	if err != nil {
		t.Fatal(err)
	}
	d.finish(t.Context(), p, pay.Outcome{}, endingKept, false)
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestEndedPurchasesTakeBoundedMemory(t *testing.T) {
	const purchases = 100_000
	synctest.Test(t, func(t *testing.T) { // no time passes, so none is forgotten for its age
		var d Dispatcher
		before := liveHeap()
		for i := range purchases {
			endPurchase(t, &d, strconv.Itoa(i))
		}
		if grown := liveHeap() - before; grown > 8<<20 {
			t.Errorf("they take %d MiB", grown>>20)
		}
		for i := purchases - 8000; i < purchases; i++ {
			if p := d.find(purchaseKey{"ann", strconv.Itoa(i)}); p == nil || p.ending != endingKept {
				t.Fatalf("purchase %d is forgotten", i)
			}
		}
	})
}

// A client that is told that its result is kept asks for it unbidden, which would pay again once it no longer is.
func TestAnEndingIsToldOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Dispatcher
		endPurchase(t, &d, "key")
		if _, err := d.begin(t.Context(), purchaseKey{"ann", "key"}, ""); err == nil {
			t.Error("its key was used again")
		}
		time.Sleep(endingMemory + time.Second)
		if d.find(purchaseKey{"ann", "key"}) != nil {
			t.Error("it is still known")
		}
	})
}
