// Package port declares the types that jetbridge's packages share: events, filters,
// refusals, and what the bridge needs from a log. It is internal so that none of
// them becomes public API.
package port

import (
	"context"
	"time"
)

// MaxID is the largest event id: the largest integer that JavaScript holds exactly.
const MaxID = 1<<53 - 1

// Key is the parameter of the Port methods, by which public types hand out their
// internals. It marks them as unsupported for code outside the module.
type Key struct{ _ struct{} }

// Hub is the result of bridge.Bridge.Port.
type Hub interface{ Stats() Stats }

// Event is a valid message, encoded once for all its readers. It is immutable.
type Event struct {
	ID      uint64
	Topic   string
	Subject string // empty for an event with no subject
	// JSON is the event as subscribers receive it.
	JSON []byte
	// Stored is the stream's time for the message.
	Stored time.Time
	// Audience, unless nil, lists the only identities that may read the event. It is sorted.
	Audience []string
	// Change is set only on topics that keep state.
	Change *Change

	deflated *deflated
}

// Change is the envelope of a State Protocol message.
type Change struct {
	// Op is insert, update, delete, reset, snapshot-start or snapshot-end.
	Op string
	// Type and Key name the entity. They are empty in a control message.
	Type, Key string
}

// Position is a place in one stream.
type Position struct {
	Epoch string
	ID    uint64
}

// Rejected is a message that broke a rule.
type Rejected struct {
	ID          uint64
	NATSSubject string
	Stored      time.Time
	Reason      string
	Body        []byte // in a list, at most the first 16 KiB
	BodyBytes   int    // the size of the whole body
}

// Tail is a cursor over all events. It holds nothing that needs closing, never
// delays delivery, and is for one goroutine.
type Tail interface {
	// Next waits, through outages, until the log has moved past the cursor, and
	// returns the next span of it. Its only error is that of ctx.
	Next(ctx context.Context) (Span, error)
}

// Span is a part of the log that has no gap inside.
type Span struct {
	// Restarted is true if the stream was replaced or rolled back since the last
	// span, or since the position that the tail began at. Ids may then go down: the
	// span starts at the oldest message of the new generation that the tail has not seen.
	Restarted bool
	// Missed is true if messages before Events were removed unread. Restarted
	// implies it: the end of the old generation is unknown.
	Missed bool
	// Events may be empty: rejected and foreign messages move the cursor too.
	Events []*Event
	// Rejected lists the rejected messages of state topics that other settings could make valid.
	Rejected []RejectedAt
	// Through is the cursor after this span.
	Through Position
}

// RejectedAt says where a rejected message is in the stream.
type RejectedAt struct {
	ID             uint64
	Topic, Subject string
	// Change is what the message would do if it were valid.
	Change *Change
}

// Stats are the bridge's gauges, and its counters since it started.
type Stats struct {
	Position      Position // how far the bridge has followed the stream
	Connections   int
	Subscriptions int
	CatchingUp    int // cursors that are behind the live position
	CacheBytes    int64
	ClientBytes   int64 // what counts towards the limit on the memory held for clients
	PongTimeouts  uint64
	SavedBytes    uint64 // what compression kept off the network
	EventsIn      uint64
	EventsOut     uint64
	Rejected      uint64
	LogReads      uint64            // pages fetched from the stream
	Truncated     map[string]uint64 // by cause; every cause is present
	Refusals      map[Code]uint64
}
