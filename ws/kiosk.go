package ws

import (
	"fmt"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

var (
	messageMember = []byte(`"message":`)
	closeBrace    = []byte(`}`)
)

// encodeKiosk appends the frames for items. If why is not nil they are the last.
func (s *socket) encodeKiosk(b []byte, items []port.Item) (_ []byte, why *port.Refusal) {
	for i := range items {
		switch item := &items[i]; item.Kind {
		case port.Delivered:
			b = messageFrame(b, item.Label, item.Event.JSON)
		case port.Subscribed:
			b = messageFrame(b, item.Label, subscribedJSON(*item))
			if state := stateOf(item.Label); s.commands.confirm(state) {
				b = confirmFrame(b, state.opening)
			}
		case port.Unsubscribed:
			s.commands.release(item.Label)
			b = messageFrame(b, item.Label, unsubscribedJSON(item.Label))
		case port.Refused:
			s.commands.release(item.Label)
			s.handler.hub.CountRefusal(item.Why.Code)
			b = rejectFrame(b, stateOf(item.Label).opening, item.Why)
		case port.Ping:
			b = appendText(b, fmt.Appendf(nil, `{"type":"ping","message":%d,"cursor":%d}`, time.Now().Unix(), item.ID))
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

// openingOf is how every frame about a subscription begins.
func openingOf(identifier string) []byte {
	return append(appendString([]byte(`{"identifier":`), identifier), ',')
}

func messageFrame(b []byte, label *port.Label, message []byte) []byte {
	return appendText(b, stateOf(label).opening, messageMember, message, closeBrace)
}

func confirmFrame(b, opening []byte) []byte {
	return appendText(b, opening, []byte(`"type":"confirm_subscription"}`))
}

func rejectFrame(b, opening []byte, why *port.Refusal) []byte {
	return appendText(b, opening, appendString([]byte(`"type":"reject_subscription","reason":`), why.Reason), closeBrace)
}

// welcomeFrame names the epoch unless it is empty.
func welcomeFrame(epoch string) []byte {
	if epoch == "" {
		return appendText(nil, []byte(`{"type":"welcome"}`))
	}
	return appendText(nil, appendString([]byte(`{"type":"welcome","epoch":`), epoch), closeBrace)
}

func disconnectFrame(b []byte, f farewell, detail string) []byte {
	start := fmt.Appendf(nil, `{"type":"disconnect","reason":"%s","reconnect":%t,"detail":`, f.reason, f.reconnect)
	return appendText(b, appendString(start, detail), closeBrace)
}
