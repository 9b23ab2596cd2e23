package bridge

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/event"
)

// Tail is a cursor over all events. It holds nothing that needs closing, never
// delays delivery, and is for one goroutine.
type Tail interface {
	// Next waits, through outages, until the log has moved past the cursor, and
	// returns the next span of it. Its only error is that of ctx.
	Next(ctx context.Context) (Span, error)
}

// Span is a part of the log that has no gap inside, and does not end inside a transaction.
type Span struct {
	// Restarted is true if the stream was replaced or rolled back since the last
	// span, or since the position that the tail began at. Ids may then go down: the
	// tail goes on from the oldest message that the stream retains, as nobody knows where
	// the old messages end and the new ones begin.
	Restarted bool
	// Missed is true if messages before Events were removed unread. Restarted
	// implies it: the end of the old generation is unknown.
	Missed bool
	// Events may be empty: rejected messages, marks and messages of no declared topic move the cursor too.
	Events []*event.Event
	// Rejected lists the rejected messages of state topics that other settings could make valid.
	Rejected []RejectedAt
	// Marks lists what producers declared. Apply them, Events and Rejected in the order of their ids.
	Marks []event.Mark
	// Through is the cursor after this span.
	Through event.Position
}

// RejectedAt says where a rejected message is in the stream.
type RejectedAt struct {
	ID             uint64
	Topic, Subject string
	// Change is what the message would do if it were valid.
	Change *event.Change
}
