// Package heap decides when the process collects garbage.
package heap

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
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
	// maxGCPercent bounds the heap when tuning comes late, as it does under load. Until then the runtime applies
	// the old percentage to a live heap that may have grown. A memory limit would have it collect without pause.
	maxGCPercent = 300
)

// Floor is the heap size below which garbage is not collected, for a cache with so many bytes and a limit.
func Floor(cached, limit int64) int64 {
	if cached < busyCacheBytes {
		return idleHeapFloor
	}
	return max(idleHeapFloor, 2*min(limit, busyHeapFloor/2))
}

// Tune sets the heap size of the next collection, and runs again after it until ctx ends. Above the floor
// that is twice the live heap. The runtime would add the stacks, and so a tenth to each idle socket's memory.
func Tune(ctx context.Context, floor func() int64) {
	if ctx.Err() != nil {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	live := max(int64(samples[0].Value.Uint64()), 4<<20) // the runtime also scales its 4 MiB minimum by the percentage
	roots := int64(samples[1].Value.Uint64() + samples[2].Value.Uint64())
	debug.SetGCPercent(int(min(100*max(floor()-live, live)/(live+roots), maxGCPercent)))
	runtime.AddCleanup(new(*byte), func(ctx context.Context) { Tune(ctx, floor) }, ctx)
}
