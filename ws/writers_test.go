package ws_test

import (
	"fmt"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// The readers start at different events, so the kernel's buffer fills in the first write of a turn for some, and in the second for others.
func TestReadersWhoseWritesBlockEachGetTheirOwnEvents(t *testing.T) {
	t.Parallel()
	const events, readers, apart = 600, 8, 3 // 6 MB, which is more than the kernel buffers
	for _, link := range links {
		t.Run(string(link), func(t *testing.T) {
			f := start(t, options{link: link})
			f.publish("orders", sized(10<<10), events)
			var stalled []*rig.Socket
			for i := range readers {
				stalled = append(stalled, f.Dial(fmt.Sprint("topic=orders&since=", i*apart)))
			}
			for i, s := range stalled {
				s.Expect("subscribed")
				for id := i*apart + 1; id <= events; id++ {
					s.ExpectEvents(uint64(id))
				}
			}
		})
	}
}
