package bridge

import (
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// ItemKind says what an [Item] is.
type ItemKind uint8

// The kinds of item, with the fields that they set. A safe cursor is an id from which the reader
// can resume without missing an event.
const (
	Delivered     ItemKind = iota // Sub, Event
	Subscribed                    // Sub, ID (the head), Truncated, Resume
	Confirmed                     // Sub: the request for a named subscription has succeeded
	Refused                       // Sub, Why: the request has failed
	Unsubscribed                  // Sub, Why: access was withdrawn
	Authenticated                 // the credential was replaced
	Ping                          // ID (a safe cursor), Proof
	CaughtUp                      // Sub: it has joined the main group, so later commits cover it
	Commit                        // ID (its cursor), Proof
	Replaced                      // Resume (in the new epoch); the stream was replaced; it follows the truncated Subscribed items
	Ended                         // Why, ID (a safe cursor), Proof
)

// Item is one thing to tell the reader.
type Item struct {
	Kind      ItemKind
	Truncated bool
	Sub       *Subscription
	Event     *event.Event
	ID        uint64
	Why       *refusal.Error
	Proof     event.Proof
	// Resume, unless nil, is a safe cursor for all subscriptions of the request, once the reader has this item.
	Resume *event.Position
}

// LeadingEvents returns how many of the first items are events of one subscription.
func LeadingEvents(items []Item) int {
	for i := range items {
		if items[i].Kind != Delivered || items[i].Sub != items[0].Sub {
			return i
		}
	}
	return len(items)
}
