package port

import (
	"context"
	"time"
)

// Session is the bridge's side of one socket. Subscribe and Unsubscribe are for
// one goroutine at a time, and so is Next; the rest is safe for concurrent use.
type Session interface {
	// Epoch is the stream's epoch when the session opened.
	Epoch() string
	// Subscribe adds subscriptions that share one cursor, so their events are merged
	// in id order. An error concerns them all; unless Request.AllOrNone is set,
	// the refusal of one is queued as a Refused item and the others go on.
	Subscribe(ctx context.Context, r Request) error
	// Unsubscribe drops the subscription with the label, and what is queued for it.
	Unsubscribe(label *Label)
	// Send queues a frame of the socket's own behind what is waiting. With a label
	// it does so, and reports true, only if that subscription is held.
	Send(label *Label, frame []byte) bool
	// Ping asks for a Ping item.
	Ping()
	// End ends the session. The first reason wins, and is the last item.
	End(why *Refusal)
	// Next appends to items about one write's worth of what is waiting. It never
	// blocks. If more is true it must be called again; otherwise wake will be called
	// as soon as there is more.
	Next(items []Item) (_ []Item, more bool)
	// Close releases the session.
	Close()
}

// Request asks for subscriptions.
type Request struct {
	Filters []*Label
	// Since is exclusive. Nil means from now.
	Since *uint64
	// Epoch, unless empty, is the epoch that Since belongs to.
	Epoch string
	// AllOrNone makes any refusal the error of the whole request.
	AllOrNone bool
	// Asked is when the request arrived: an answer of the log from after it is fresh enough.
	Asked time.Time
}

// Label is a subscription as the socket knows it. The bridge compares labels by address.
type Label struct {
	Topic   string
	Subject string // empty for the whole topic
	// Overhead is how many bytes the framing adds to each event.
	Overhead int
	// Owner is the socket's own data.
	Owner any
}

// Kind says what an Item is.
type Kind uint8

// The kinds of item, with the fields that they set.
const (
	Delivered    Kind = iota // Label, Event
	Subscribed               // Label, ID (the head), Truncated
	Unsubscribed             // Label: access was withdrawn
	Refused                  // Label, Why
	Ping                     // ID (the cursor)
	Replaced                 // the epoch changed; it follows the Subscribed items that say so
	Frame                    // Bytes
	Ended                    // Why
)

// Item is one thing to tell the client.
type Item struct {
	Kind      Kind
	Truncated bool
	Label     *Label
	Event     *Event
	ID        uint64
	Why       *Refusal
	Bytes     []byte
}
