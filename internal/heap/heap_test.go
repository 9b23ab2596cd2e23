package heap

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheHeapFloorGivesWayToAMultipleOfTheLiveHeap(t *testing.T) {
	const floor = minFloor
	small := make([]byte, floor/3)
	defer runtime.KeepAlive(small)
	before := debug.SetGCPercent(100)
	t.Cleanup(func() { debug.SetGCPercent(before) })
	var tuning sync.WaitGroup
	tuning.Go(func() { keepTuned(t.Context(), floor) })
	t.Cleanup(tuning.Wait)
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
	await("/gc/heap/goal:bytes", 6*floor, 7*floor)
	runtime.KeepAlive(held)
	await("/gc/heap/goal:bytes", floor*3/4, floor*9/8)
}

func TestTheHeapFloorNeverRisesAboveWhatAFullCacheWouldTake(t *testing.T) {
	const mib = 1 << 20
	for cache, want := range map[int64]int64{64 * mib: 128 * mib, 32 * mib: 64 * mib, mib: 48 * mib, 1 << 62: 128 * mib} {
		if got := floorFor(cache); got != want {
			t.Errorf("for a cache of %d bytes: got %d, want %d", cache, got, want)
		}
	}
}

func TestGarbageGoesBackToTheSystemOnceTheProcessIsQuiet(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	held := func() uint64 {
		samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
		metrics.Read(samples)
		return samples[0].Value.Uint64() + samples[1].Value.Uint64()
	}
	synctest.Test(t, func(t *testing.T) {
		go releaseWhenQuiet(t.Context())
		time.Sleep(quietTime / 2)
		for range 4 {
			runtime.KeepAlive(make([]byte, minGarbage))
			if time.Sleep(quietTime); held() < minGarbage {
				t.Fatal("garbage was collected while the process was busy")
			}
		}
		if time.Sleep(quietTime); held() > minGarbage {
			t.Errorf("%d MiB are still held", held()>>20)
		}
	})
}

// The runtime may finish several collections before the next is tuned.
func TestTheHeapIsBoundedWhileTuningIsLate(t *testing.T) {
	before := debug.SetGCPercent(100)
	t.Cleanup(func() { debug.SetGCPercent(before) })
	runtime.GC()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	keepTuned(ended, maxFloor) // This tunes once.
	held := make([]byte, 100<<20)
	runtime.GC()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}}
	metrics.Read(samples)
	if live, goal := samples[0].Value.Uint64(), samples[1].Value.Uint64(); goal < 2*live || goal > live*7/2 {
		t.Errorf("with %d MiB live, the next collection is at %d", live>>20, goal>>20)
	}
	runtime.KeepAlive(held)
}
