package ws

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
)

func TestAWritersEarlierTurnsDoNotChangeASocketsFrames(t *testing.T) {
	var events []*event.Event
	for i, id := range []uint64{1, 2, 3, 1} { // A new generation of the stream may use an id again.
		e := &event.Event{ID: id, JSON: fmt.Appendf(nil, `{"id":%d,"data":"%s"}`, id, strings.Repeat("v", 300*i))}
		e.AllowDeflate()
		events = append(events, e)
	}
	subs := []*bridge.Subscription{{Name: `"a"`}, {Name: `"b"`}}
	rapid.Check(t, func(t *rapid.T) {
		var shared scratch
		for range 200 {
			var items []bridge.Item
			sub := rapid.SampledFrom(subs).Draw(t, "subscription")
			for _, e := range events[rapid.IntRange(2, 4).Draw(t, "first"):] {
				items = append(items, bridge.Item{Kind: bridge.Delivered, Sub: sub, Event: e})
			}
			if rapid.Bool().Draw(t, "more") {
				items = append(items, bridge.Item{Kind: bridge.Delivered, Sub: subs[0], Event: rapid.SampledFrom(events).Draw(t, "event")})
			}
			kiosk, deflates := rapid.Bool().Draw(t, "kiosk"), rapid.Bool().Draw(t, "deflates")
			s, alone := &socket{kiosk: kiosk, deflates: deflates}, &socket{kiosk: kiosk, deflates: deflates}
			s.encode(&shared, items)
			if want, _ := alone.appendItems(nil, items, 0); !bytes.Equal(shared.buf, want) || s.saved != alone.saved {
				t.Fatalf("got %q with %d bytes saved, want %q with %d", shared.buf, s.saved, want, alone.saved)
			}
		}
	})
}
