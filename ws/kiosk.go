package ws

import (
	"fmt"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
)

// encodeKiosk appends the frames for items, up to the first that ends the socket,
// which it returns.
func (s *socket) encodeKiosk(b []byte, items []session.Item) (_ []byte, last *session.Item) {
	for i := range items {
		switch item := &items[i]; item.Kind {
		case session.Delivered:
			b = appendAbout(b, item.Sub, `,"message":`, item.Event.JSON)
		case session.Subscribed:
			b = appendAbout(b, item.Sub, `,"message":`, subscribedJSON(item))
		case session.Unsubscribed:
			b = appendAbout(b, item.Sub, `,"message":`, unsubscribedJSON(item.Sub))
		case session.Confirmed:
			s.commands.answered(item.Sub)
			b = appendAbout(b, item.Sub, `,"type":"confirm_subscription"`, nil)
		case session.Refused:
			s.commands.answered(item.Sub)
			s.handler.hub.CountRefusal(item.Why.Code)
			b = appendAbout(b, item.Sub, `,"type":"reject_subscription","reason":`, appendString(nil, item.Why.Reason))
		case session.Authenticated:
			b = appendText(b, []byte(`{"type":"authenticated"}`))
		case session.Ping:
			b = appendText(b, fmt.Appendf(nil, `{"type":"ping","message":%d,"cursor":%d}`, time.Now().Unix(), item.ID))
		case session.Replaced:
			if s.hasEpoch {
				return b, &endedByReplacement
			}
		case session.Ended:
			return b, item
		}
	}
	return b, nil
}

// nameOf gives the name of the subscription with an identifier. It is the identifier
// as a JSON string, ready to be sent.
func nameOf(identifier string) string { return string(appendString(nil, identifier)) }

// appendAbout appends a frame about a subscription: its identifier, then field, then value.
func appendAbout(b []byte, sub *session.Subscription, field string, value []byte) []byte {
	const opening = `{"identifier":`
	b = appendHeader(b, websocket.TextMessage, len(opening)+len(sub.Name)+len(field)+len(value)+1)
	b = append(append(append(b, opening...), sub.Name...), field...)
	return append(append(b, value...), '}')
}

// welcomeFrame has only the fields that the URL asked for.
func (s *socket) welcomeFrame() []byte {
	frame := []byte(`{"type":"welcome"`)
	if epoch := s.session.Epoch(); s.hasEpoch && epoch != "" {
		frame = appendString(append(frame, `,"epoch":`...), epoch)
	}
	if s.renew && s.handler.opts.Reauthenticate != nil {
		frame = append(frame, `,"renew":true`...)
	}
	if s.renew && s.session.Who() != "" {
		frame = appendString(append(frame, `,"who":`...), s.session.Who())
	}
	return appendText(nil, append(frame, '}'))
}

// appendDisconnect gives a last cursor, like a ping's, if the close is an orderly one.
func appendDisconnect(b []byte, c closing, last *session.Item) []byte {
	frame := fmt.Appendf(nil, `{"type":"disconnect","reason":"%s","reconnect":%t,"detail":`, c.reason, c.reconnect)
	frame = appendString(frame, last.Why.Reason)
	if last.ID > 0 && (last.Why.Code == port.Restarting || last.Why.Code == port.Expired) {
		frame = fmt.Appendf(frame, `,"cursor":%d`, last.ID)
	}
	return appendText(b, append(frame, '}'))
}
