package sse

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
	"github.com/jetbridge/jetbridge/internal/wire"
)

// idText matches an id: an epoch, which may be empty, and a cursor.
var idText = regexp.MustCompile(`^([!-~]{0,64}):(\d{1,16})$`)

// parseID returns nil for the empty id.
func parseID(text string) (*port.Position, error) {
	if text == "" {
		return nil, nil
	}
	if parts := idText.FindStringSubmatch(text); parts != nil {
		if cursor, _ := strconv.ParseUint(parts[2], 10, 64); cursor <= port.MaxID {
			return &port.Position{Epoch: parts[1], ID: cursor}, nil
		}
	}
	return nil, port.Refuse(port.Invalid, "Last-Event-ID is not an id that the bridge sent; to resume after an event's id, put since in the URL")
}

// plainFraming writes the plain framing with ids. A response can be cut after any
// line, so each id must be safe for all subscriptions by the end of its own event.
type plainFraming struct {
	// id is the latest id that the client has, or nil.
	id *port.Position
	// started is set once the session has said where its subscriptions go on from.
	// Until then the session's cursor says nothing about them.
	started   bool
	lastEvent uint64
}

// encode appends the events for items, up to the first that ends the response, which it returns.
func (p *plainFraming) encode(b []byte, items []session.Item, client wire.Client) (_ []byte, last *session.Item) {
	// A subscription that ends loses its queued events. What was queued behind them is
	// in the same batch as the item that says so, and must not move the id past them.
	withdrawn := slices.ContainsFunc(items, func(item session.Item) bool { return item.Kind == session.Unsubscribed })
	dropped := withdrawn || len(items) > 0 && items[len(items)-1].Kind == session.Ended

	var resumed *port.Position
	for i := range items {
		switch item := &items[i]; item.Kind {
		case session.Delivered:
			// The subscriptions share a cursor, so the copies of an event for two of them are adjacent.
			if !withdrawn && item.Event.ID != p.lastEvent {
				p.lastEvent, p.id.ID = item.Event.ID, item.Event.ID
				b = appendData(p.appendID(b), wire.Message{Body: item.Event.JSON})
			}
		case session.Subscribed:
			p.lastEvent = 0 // A new generation of the stream may use the id again.
			if item.Resume != nil {
				if resumed = item.Resume; !dropped || !item.Truncated {
					b = p.moveTo(b, *resumed)
				}
			}
			b = appendData(b, wire.Message{Body: wire.Subscribed(item)})
		case session.Unsubscribed:
			b = appendData(b, wire.Message{Body: wire.Unsubscribed(item.Sub)})
			if i+1 == len(items) || items[i+1].Kind != session.Unsubscribed {
				return b, item
			}
		case session.Ping, session.Ended:
			// Both have a safe cursor. It is of the epoch of the last notice.
			if !withdrawn && (resumed != nil || p.started) {
				epochOf := cmp.Or(resumed, p.id)
				b = append(p.moveTo(b, port.Position{Epoch: epochOf.Epoch, ID: item.ID}), '\n')
			}
		}
		if last := client.Ending(&items[i]); last != nil {
			return b, last
		}
	}
	return b, nil
}

func (p *plainFraming) moveTo(b []byte, id port.Position) []byte {
	p.id, p.started = &id, true
	return p.appendID(b)
}

func (p *plainFraming) appendID(b []byte) []byte {
	if p.id == nil {
		return b
	}
	b = append(append(append(b, "id: "...), p.id.Epoch...), ':')
	return append(strconv.AppendUint(b, p.id.ID, 10), '\n')
}
