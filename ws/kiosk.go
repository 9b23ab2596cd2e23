package ws

import (
	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// encodeKiosk appends the frames for items, up to the first that ends the socket,
// which it returns.
func (s *socket) encodeKiosk(b []byte, items []bridge.Item) (_ []byte, last *bridge.Item) {
	for i := range items {
		item := &items[i]
		switch item.Kind {
		case bridge.Delivered:
			if sub, json := item.Sub, item.Event.JSON; s.deflates {
				b = s.appendCompressed(b, wire.About(sub, json), item.Event)
			} else {
				b = wire.AppendAbout(appendHeader(b, websocket.TextMessage, wire.AboutLen(sub, json)), sub, json)
			}
			continue
		case bridge.Commit:
			var text [96]byte // room for a commit, so that none is allocated
			b = appendText(b, wire.AppendCommit(text[:0], item))
			continue
		case bridge.Ping:
			b = s.appendPing(b) // Clients do not answer the JSON ping.
		case bridge.Confirmed:
			s.commands.answered(item.Sub)
		case bridge.Refused:
			s.commands.answered(item.Sub)
			s.handler.bridge.CountRefusal(item.Why.Code)
		}
		if last := s.client.Ending(item); last != nil {
			return b, last
		}
		if m := s.client.Kiosk(item); m.Len() > 0 {
			b = appendMessage(b, m)
		}
	}
	return b, nil
}
