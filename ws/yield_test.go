package ws

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestBusyGoroutinesDoNotStarveAWriterThatYields(t *testing.T) {
	var stop atomic.Bool
	var busy sync.WaitGroup
	defer busy.Wait()
	defer stop.Store(true)
	for range 4 * runtime.GOMAXPROCS(0) {
		busy.Go(func() {
			for !stop.Load() {
				continue
			}
		})
	}
	// If each turn waited for their time slices, these would take half a minute.
	var y yielder
	began := time.Now()
	for turn := range 1000 {
		if y.yield(); time.Since(began) > 5*time.Second {
			t.Fatalf("only %d turns in %s", turn, time.Since(began))
		}
	}
}
