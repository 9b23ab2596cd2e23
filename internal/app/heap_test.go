package app

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"time"
)

func TestTheHeapFloorGivesWayToTwiceTheLiveHeap(t *testing.T) {
	const floor = idleHeapFloor
	tuneUntilTheTestEnds(t, func() int64 { return floor })
	await := func(metric string, low, high uint64) {
		t.Helper()
		sample := []metrics.Sample{{Name: metric}}
		for range 100 {
			runtime.GC()
			time.Sleep(10 * time.Millisecond)
			if metrics.Read(sample); sample[0].Value.Uint64() >= low && sample[0].Value.Uint64() <= high {
				return
			}
		}
		t.Fatalf("%s is %d, want %d to %d", metric, sample[0].Value.Uint64(), low, high)
	}
	await("/gc/heap/goal:bytes", floor*3/4, floor*9/8)
	held := make([]byte, 4*floor)
	await("/gc/heap/goal:bytes", 8*floor, 9*floor)
	runtime.KeepAlive(held)
	await("/gc/heap/goal:bytes", floor*3/4, floor*9/8)
}

func TestTheHeapFloorNeverRisesAboveWhatAFullCacheWouldTake(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct{ cached, limit, want int64 }{
		{0, 64 * mib, 48 * mib}, {mib, 64 * mib, 128 * mib}, {mib, 32 * mib, 64 * mib}, {mib, mib, 48 * mib}, {mib, 1 << 62, 128 * mib},
	} {
		if got := heapFloor(c.cached, c.limit); got != c.want {
			t.Errorf("%d of %d bytes: got %d, want %d", c.cached, c.limit, got, c.want)
		}
	}
}

// The runtime may finish several collections before it runs the cleanup that tunes the next.
func TestTheHeapStaysNearItsFloorWhileTuningIsLate(t *testing.T) {
	const floor = busyHeapFloor
	var calls atomic.Int32
	tuneUntilTheTestEnds(t, func() int64 {
		if calls.Add(1) > 1 {
			<-t.Context().Done()
		}
		return floor
	})
	held := make([]byte, floor/3)
	runtime.GC()
	if goal := sumOf("/gc/heap/goal:bytes"); goal > floor*3/2 {
		t.Errorf("the next collection is at %d MiB, with a floor of %d", goal>>20, floor>>20)
	}
	runtime.KeepAlive(held)
}

func TestTuningKeepsWithinGOMEMLIMIT(t *testing.T) {
	const limit = busyHeapFloor / 2
	before := debug.SetMemoryLimit(limit)
	t.Cleanup(func() { debug.SetMemoryLimit(before) })
	tuneUntilTheTestEnds(t, func() int64 { return busyHeapFloor })
	if got := debug.SetMemoryLimit(-1); got != limit {
		t.Errorf("the limit is %d, want %d", got, limit)
	}
}

func tuneUntilTheTestEnds(t *testing.T, floor func() int64) {
	runtime.GC()
	t.Cleanup(tuneGC(floor))
}
