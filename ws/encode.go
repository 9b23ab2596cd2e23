package ws

import (
	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
)

// framed describes the events whose frames begin a scratch's buffer. Sockets with the same subscription
// take their turns one after another and mostly get the same events, which are then framed only once.
type framed struct {
	events []*event.Event
	format format
	size   int // of the frames
	saved  int // by compressing them
}

// format is all that an event's frame depends on, apart from the event.
type format struct {
	kiosk, deflates bool   // as in socket
	name            string // of the subscription
}

// forget ends the reuse of the frames, and lets go of their events.
func (f *framed) forget() {
	clear(f.events)
	*f = framed{events: f.events[:0]}
}

func (f *framed) holds(format format, events []bridge.Item) bool {
	if len(f.events) != len(events) {
		return false
	}
	for i, e := range f.events {
		if e != events[i].Event {
			return false
		}
	}
	return f.format == format
}

// encode fills mem.buf with the frames for items, up to the first that ends the socket, which it returns.
func (s *socket) encode(mem *scratch, items []bridge.Item) (last *bridge.Item) {
	shared := 0
	if s.pong.Load() == nil { // A pong goes first.
		shared = bridge.LeadingEvents(items)
	}
	s.encodeShared(mem, items[:shared])
	if s.pong.Load() != nil {
		mem.buf = appendFrame(mem.buf, websocket.PongMessage, []byte(*s.pong.Swap(nil)))
	}
	mem.buf, last = s.appendItems(mem.buf, items, shared)
	return last
}

// encodeShared sets mem.buf to the frames for some events of one subscription. If mem.buf
// begins with those frames from the last write that used it, it keeps them instead of encoding again.
func (s *socket) encodeShared(mem *scratch, events []bridge.Item) {
	f, format := &mem.framed, format{kiosk: s.kiosk, deflates: s.deflates}
	if len(events) > 0 {
		format.name = events[0].Sub.Name
	}
	if f.holds(format, events) {
		mem.buf, s.saved = mem.buf[:f.size], f.saved
		return
	}
	f.forget()
	mem.buf, _ = s.appendItems(mem.buf[:0], events, 0)
	f.format, f.size, f.saved = format, len(mem.buf), s.saved
	for i := range events {
		f.events = append(f.events, events[i].Event)
	}
}

// appendItems appends the frames for the items from an index on, in the socket's framing.
func (s *socket) appendItems(b []byte, items []bridge.Item, from int) (_ []byte, last *bridge.Item) {
	if s.kiosk {
		return s.encodeKiosk(b, items[from:])
	}
	return s.encodePlain(b, items, from)
}
