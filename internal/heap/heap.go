// Package heap decides when the process collects garbage.
package heap

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// A bridge that has just started has a small heap, so Go would collect garbage often, and scan
// every socket each time. That is also when all its clients reconnect. So collections are put off until the
// heap reaches a floor, and the memory is given back to the system once the bridge is quiet. Without this package,
// the benchmark's reconnect storm takes 1.08 times the CPU, and an idle socket 1.4 times the memory.
const (
	minFloor = 48 << 20
	// maxFloor is what the heap grows to anyway once the default cache is full.
	maxFloor = 128 << 20
	// tuneEvery is shorter than the time between two collections under load. Tuning from a runtime.AddCleanup callback
	// would often be a whole collection late, as the runtime queues the callback only when its object is swept.
	tuneEvery = 50 * time.Millisecond
	// maxGCPercent bounds the heap when tuning comes late. Until then the runtime applies
	// the old percentage to a live heap that may have grown. A memory limit is not used, as the
	// runtime would collect continuously once the live heap neared it.
	maxGCPercent = 200

	// The process is quiet if it allocates less than quietBytes in quietTime.
	quietTime, quietBytes = time.Second, 1 << 20
	// minGarbage is the least that is worth giving back.
	minGarbage = 16 << 20
)

// Manage times garbage collection until ctx ends, for a cache that is limited to so many bytes.
func Manage(ctx context.Context, cacheBytes int64) {
	go keepTuned(ctx, floorFor(cacheBytes))
	releaseWhenQuiet(ctx)
}

// floorFor returns the floor: the heap size that a collection waits for, as far as maxGCPercent allows.
// It is twice the cache, within minFloor and maxFloor.
func floorFor(cacheBytes int64) int64 { return max(minFloor, 2*min(cacheBytes, maxFloor/2)) }

// releaseWhenQuiet collects garbage and returns its memory when work has stopped, which Go
// would leave for minutes. To keep the extra collections few, it waits until more than the live heap's size has
// been allocated since it last ran. A live heap of maxFloor or more is left alone, as collecting it is slow.
func releaseWhenQuiet(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var atLastCheck, atRelease uint64 // values of allocated
	for wait.Sleep(ctx, quietTime) == nil {
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if allocated-atLastCheck < quietBytes && allocated-atRelease > max(minGarbage, live) && live < maxFloor {
			runtime.GC() // A sync.Pool lets go of its buffers only at the second collection.
			debug.FreeOSMemory()
			atRelease = allocated
		}
		atLastCheck = allocated
	}
}

// keepTuned sets the heap size of the next collection, until ctx ends.
func keepTuned(ctx context.Context, floor int64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	for current := -1; ; { // gcPercent never returns -1, so the first round sets the percentage.
		metrics.Read(samples)
		live, roots := int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64()+samples[2].Value.Uint64())
		if percent := gcPercent(floor, live, roots); percent != current {
			debug.SetGCPercent(percent) // It stops the world.
			current = percent
		}
		if wait.Sleep(ctx, tuneEvery) != nil {
			return
		}
	}
}

// gcPercent returns the GC percentage at which the next collection comes at the floor, or at 1.5 times the live heap
// if that is more. It returns at most maxGCPercent. The runtime applies the percentage to the roots too, which
// are the stacks and the global variables.
func gcPercent(floor, live, roots int64) int {
	live = max(live, 4<<20) // The runtime also scales its 4 MiB minimum by the percentage.
	return int(min(100*max(floor-live, live/2)/(live+roots), maxGCPercent))
}
