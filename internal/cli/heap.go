package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// heapFloor is the heap size below which garbage is not collected. net/http leaves 8 KiB
// of garbage for each socket, so a bridge that has just started would spend about 8% of
// its CPU on collections while its clients reconnect. A full cache is larger than this.
const heapFloor = 48 << 20

// keepHeapFloor applies heapFloor, unless the operator has set GOGC.
var keepHeapFloor = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		setGCGoal(struct{}{})
	}
})

// setGCGoal sets the heap size of the next collection, and runs again after it. Above the floor
// that is twice the live heap. The runtime would add the stacks, and so a tenth to each idle socket's memory.
func setGCGoal(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	live := max(int64(samples[0].Value.Uint64()), 4<<20) // the runtime also scales its 4 MiB minimum by the percentage
	roots := int64(samples[1].Value.Uint64() + samples[2].Value.Uint64())
	debug.SetGCPercent(int(100 * max(heapFloor-live, live) / (live + roots)))
	runtime.AddCleanup(new(*byte), setGCGoal, struct{}{})
}
