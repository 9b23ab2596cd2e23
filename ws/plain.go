package ws

import (
	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/port"
)

// encodePlain appends the frames for items. If why is not nil they are the last.
func (s *socket) encodePlain(b []byte, items []port.Item) (_ []byte, why *port.Refusal) {
	for i := range items {
		switch item := &items[i]; item.Kind {
		case port.Delivered:
			// The socket has one cursor, so an event for two subscriptions is adjacent to itself.
			if item.Event.ID != s.lastID {
				s.lastID = item.Event.ID
				b = appendText(b, item.Event.JSON)
			}
		case port.Subscribed:
			s.lastID = 0 // a new history may use the id again
			b = appendText(b, subscribedJSON(*item))
		case port.Unsubscribed:
			b = appendText(b, unsubscribedJSON(item.Label))
			if i+1 == len(items) || items[i+1].Kind != port.Unsubscribed {
				return b, port.Refuse(port.Forbidden, "access to topic %s was withdrawn", item.Label.Topic)
			}
		case port.Ping:
			b = appendFrame(b, websocket.PingMessage)
		case port.Frame:
			b = append(b, item.Bytes...)
		case port.Replaced:
			if s.hasEpoch {
				return b, errReplaced
			}
		case port.Ended:
			return b, item.Why
		}
	}
	return b, nil
}
