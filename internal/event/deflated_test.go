package event

import (
	"sync"
	"sync/atomic"
	"testing"
)

func TestAnEventIsCompressedOnceForAllReaders(t *testing.T) {
	e := Event{JSON: make([]byte, minDeflateBytes)}
	e.AllowDeflate()
	var calls atomic.Int32
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			if got := e.Deflated(func([]byte) []byte { calls.Add(1); return []byte("small") }); string(got) != "small" {
				t.Errorf("got %q", got)
			}
		})
	}
	if readers.Wait(); calls.Load() != 1 {
		t.Errorf("compressed %d times", calls.Load())
	}
}
