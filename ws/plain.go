package ws

import (
	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// encodePlain is like encodeKiosk, for the plain framing.
func (s *socket) encodePlain(b []byte, items []bridge.Item) (_ []byte, last *bridge.Item) {
	for i := range items {
		switch item := &items[i]; item.Kind {
		case bridge.Delivered:
			// The socket has one cursor, so the copies of an event for two subscriptions are adjacent.
			if item.Event.ID != s.lastID {
				s.lastID = item.Event.ID
				if s.deflates {
					b = s.appendCompressed(b, wire.Message{Body: item.Event.JSON}, item.Event)
				} else {
					b = appendText(b, item.Event.JSON)
				}
			}
		case bridge.Subscribed:
			s.lastID = 0 // A new generation of the stream may use the id again.
			b = appendText(b, wire.Subscribed(item))
		case bridge.Unsubscribed:
			b = appendText(b, wire.Unsubscribed(item.Sub))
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
