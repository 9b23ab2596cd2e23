package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// heapFloor is the heap that the collector lets be. net/http leaves 8 KiB of garbage
// for each socket, so a fresh bridge would collect again and again while its clients
// come back, at a tenth of their cost. A filled cache puts the heap above it anyway.
const heapFloor = 48 << 20

// keepHeapFloor leaves the collector to an operator who has set GOGC.
var keepHeapFloor = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
})

// pace sets the collector's next goal, and runs again after each collection.
func pace(struct{}) {
	found := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(found)
	live := max(int64(found[0].Value.Uint64()), 4<<20) // the runtime's least heap, which the percentage scales too
	roots := int64(found[1].Value.Uint64() + found[2].Value.Uint64())
	debug.SetGCPercent(int(max(100, 100*(heapFloor-live)/(live+roots))))
	runtime.AddCleanup(new(*byte), pace, struct{}{})
}
