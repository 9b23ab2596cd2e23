package app

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// A bridge that has just started has a small heap, so Go would collect garbage often, and scan
// every socket each time. That is also when all its clients reconnect.
const (
	// idleHeapFloor saves about 8% of the CPU of those reconnects: net/http leaves 8 KiB of garbage for each.
	idleHeapFloor = 48 << 20
	// busyHeapFloor is what the heap grows to anyway once the default cache is full.
	busyHeapFloor = 128 << 20
	// busyCacheBytes is how much a cache holds before it counts as filling.
	busyCacheBytes = 1 << 20
)

// heapFloor is the heap size below which garbage is not collected, for a cache with so many bytes and a limit.
func heapFloor(cached, limit int64) int64 {
	if cached < busyCacheBytes {
		return idleHeapFloor
	}
	return max(idleHeapFloor, 2*min(limit, busyHeapFloor/2))
}

// tuneGC sets the heap size of the next collection, and does so again after each, until stop is called.
func tuneGC(floor func() int64) (stop func()) {
	percent, limit := sumOf("/gc/gogc:percent"), sumOf("/gc/gomemlimit:bytes")
	var mu sync.Mutex
	stopped := false
	var tune func(struct{})
	tune = func(struct{}) {
		mu.Lock()
		defer mu.Unlock()
		if !stopped {
			setHeapGoal(floor(), limit)
			runtime.AddCleanup(new(*byte), tune, struct{}{})
		}
	}
	tune(struct{}{})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		debug.SetGCPercent(int(percent))
		debug.SetMemoryLimit(limit)
	}
}

// setHeapGoal has the next collection at the floor, or at twice the live heap if that is more. The
// runtime would add the stacks, and so a tenth to each idle socket's memory. limit is GOMEMLIMIT.
func setHeapGoal(floor, limit int64) {
	live := max(sumOf("/gc/heap/live:bytes"), 4<<20) // the runtime also scales its 4 MiB minimum by the percentage
	roots := sumOf("/gc/scan/stack:bytes", "/gc/scan/globals:bytes")
	goal := max(floor, 2*live)

	// The next call may come some collections late. Until then the runtime applies the percentage, which
	// can be in the thousands, to a live heap that may have grown. A memory limit keeps that in bounds.
	outsideHeap := sumOf("/memory/classes/total:bytes") -
		sumOf("/memory/classes/heap/objects:bytes", "/memory/classes/heap/free:bytes", "/memory/classes/heap/released:bytes")
	debug.SetMemoryLimit(min(limit, outsideHeap+goal*3/2))
	debug.SetGCPercent(int(100 * (goal - live) / (live + roots)))
}

// sumOf adds up some of the runtime's metrics, as of one moment.
func sumOf(names ...string) (sum int64) {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for _, sample := range samples {
		sum += int64(sample.Value.Uint64())
	}
	return sum
}
