package wire

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
)

func TestDetachKeepsTheUnsentBytesAndCopiesNoLargeEvent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 200 {
		var buf []byte
		var items []bridge.Item
		for id := range 1 + random.IntN(5) {
			size := []int{10, largeEvent, 3 * largeEvent}[random.IntN(3)]
			e := &event.Event{JSON: fmt.Appendf(nil, `{"id":%d,"data":"%*s"}`, id, size, "")}
			items = append(items, bridge.Item{Kind: bridge.Ping}, bridge.Item{Event: e})
			if random.IntN(4) > 0 { // or the framing leaves it out
				buf = append(append(buf, "frame"...), e.JSON...)
			}
		}
		sent := random.IntN(len(buf) + 1)
		want := bytes.Clone(buf[sent:])
		parts := Detach(buf, sent, items)
		clear(buf)
		if !bytes.Equal(bytes.Join(parts, nil), want) {
			t.Fatalf("round %d: the parts differ from the unsent bytes", round)
		}
		for _, item := range items {
			if item.Event != nil {
				clear(item.Event.JSON)
			}
		}
		if rest := bytes.Join(parts, nil); len(rest)-bytes.Count(rest, []byte{0}) > 200 {
			t.Fatalf("round %d: a large event was copied", round)
		}
	}
}
