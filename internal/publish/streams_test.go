package publish

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestAStreamThatHoldsEveryPlaceItCanLeavesOneForEachOther(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true})
	group := NewForStreams(f.js, []Options{{Stream: "STUCK"}, f.opts, {Stream: "IDLE"}})
	stuck, places := group["STUCK"], cap(group["STUCK"].sharedBatches)
	for _, p := range group {
		places += cap(p.batches)
	}
	if places != maxBatches {
		t.Errorf("the group allows %d batches in flight, want %d", places, maxBatches)
	}
	for _, held := range []chan struct{}{stuck.batches, stuck.sharedBatches} {
		for range cap(held) {
			held <- struct{}{}
		}
	}
	f.Publisher = group["S"]
	if receipt, err := f.send("", "[1,2]"); err != nil || len(receipt.IDs) != 2 {
		t.Errorf("got %+v, %v", receipt, err)
	}
}
