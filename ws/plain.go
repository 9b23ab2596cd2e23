package ws

import (
	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// encodePlain is like encodeKiosk, for the plain framing and the items from an index on.
func (s *socket) encodePlain(b []byte, items []bridge.Item, from int) (_ []byte, last *bridge.Item) {
	for i := from; i < len(items); i++ {
		switch item := &items[i]; item.Kind {
		case bridge.Delivered:
			switch {
			case i > 0 && items[i-1].Event == item.Event:
				// The socket has one cursor, so the copies of an event for two subscriptions are adjacent.
				// They are in one batch too: only the copies for named subscriptions can span batches, and plain ones have no name.
			case s.deflates:
				b = s.appendCompressed(b, wire.Message{Body: item.Event.JSON}, item.Event)
			default:
				b = appendText(b, item.Event.JSON)
			}
		case bridge.Subscribed:
			b = appendText(b, wire.Subscribed(item))
		case bridge.Unsubscribed:
			b = appendText(b, wire.Unsubscribed(item.Sub))
			// A plain socket ends with any of its subscriptions, after the notices of all that ended together.
			if i+1 == len(items) || items[i+1].Kind != bridge.Unsubscribed {
				return b, item
			}
		case bridge.Ping:
			b = s.appendPing(b)
		default:
			if last := s.client.Ending(item); last != nil {
				return b, last
			}
		}
	}
	return b, nil
}
