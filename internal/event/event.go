// Package event declares a producer's message, the event that it becomes, and a place in a stream.
package event

import (
	"time"
)

// MaxID is the largest event id: the largest integer that JavaScript holds exactly.
const MaxID = 1<<53 - 1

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

	deflated *deflated // nil unless AllowDeflate made room
}

// Change is the envelope of a State Protocol message.
type Change struct {
	// Op is insert, update, delete, reset, snapshot-start or snapshot-end.
	Op string
	// Type and Key name the entity. They are empty in a control message.
	Type, Key string
}
