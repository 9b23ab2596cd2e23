package cli

import (
	"os"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestTheHeapFloorGivesWayToTwiceTheLiveHeap(t *testing.T) {
	if os.Getenv("GOGC") != "" {
		t.Skip("GOGC turns the floor off")
	}
	keepHeapFloor()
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
	await("/gc/heap/goal:bytes", heapFloor*3/4, heapFloor*9/8)
	held := make([]byte, 4*heapFloor)
	await("/gc/heap/goal:bytes", 8*heapFloor, 9*heapFloor)
	runtime.KeepAlive(held)
	await("/gc/heap/goal:bytes", heapFloor*3/4, heapFloor*9/8)
}
