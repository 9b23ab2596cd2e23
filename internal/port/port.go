// Package port is the vocabulary that jetbridge's packages share: what the
// bridge needs from a log, and what sockets, routes and the state fold need from
// the bridge. It is internal so that none of it becomes public API.
package port

import (
	"context"
	"time"
)

// MaxID is the largest event id: the largest integer that JavaScript holds exactly.
const MaxID = 1<<53 - 1

// Key guards the methods by which public types hand out the interfaces of this
// package. Code outside the module cannot write one.
type Key struct{ _ struct{} }

// Event is a valid message, encoded once for all its readers. It is immutable.
type Event struct {
	ID      uint64
	Topic   string
	Subject string // empty for an event with no subject
	// JSON is the event as subscribers receive it.
	JSON []byte
	// Stored is the stream's time for the message.
	Stored time.Time
	// Change is set only on topics that keep state.
	Change *Change
}

// Change is the envelope of a State Protocol message.
type Change struct {
	// Op is insert, update, delete, reset, snapshot-start or snapshot-end.
	Op string
	// Type and Key name the entity. They are empty in a control message.
	Type, Key string
}

// Position is a place in the history of one stream.
type Position struct {
	Epoch string
	ID    uint64
}

// Rejected is a message that broke a rule.
type Rejected struct {
	ID          uint64
	NATSSubject string
	Reason      string
	Body        []byte // at most the first 16 KiB
}

// Hub is the bridge as the rest of jetbridge sees it. It is safe for concurrent use.
type Hub interface {
	// Install must be called, if at all, before the bridge runs.
	Install(Hooks)

	// Head returns the stream's newest id: at least every id acknowledged before the call.
	Head(ctx context.Context) (Position, error)
	// Catalog returns the JSON document of GET /schema.
	Catalog() []byte
	// Rejected lists the latest rejected messages, newest first.
	Rejected() []Rejected
	Stats() Stats

	// Check judges a message exactly as the bridge will once it is stored. The
	// error is a *Refusal: UnknownTopic, TooLarge, or Invalid with the one-sentence reason.
	Check(topic, subject string, header map[string][]string, body []byte) error

	// Admit applies the socket's access rule to one read of a topic, or of one
	// subject of it. It returns the subject that the read covers, where empty means
	// all: on a topic owned by subject, no subject means the caller's own.
	Admit(ctx context.Context, c Caller, topic, subject string) (string, error)
	// Revoke ends at once, queued events included, each subscription of identity
	// that could see the subject (any subject, if empty) of topic. With no topic it
	// ends the identity's sessions as Revoked. Callers for whom spare returns true
	// are left alone; spare may be nil, and must not block or call the hub.
	Revoke(identity, topic, subject string, spare func(Caller) bool)
	// Dismiss ends the session of every caller who is not anonymous.
	Dismiss(why *Refusal)

	// Open starts the session of one socket. wake is called, from any goroutine and
	// under a lock, when Next has something new to return; it must not block.
	Open(ctx context.Context, c Caller, wake func()) (Session, error)
	// MaxSubscriptions is the limit for one session.
	MaxSubscriptions() int
	// CountRefusal records that a caller was turned away.
	CountRefusal(Code)

	// Tail reads the events of every topic after a position, with no access check.
	// The zero Position starts at the stream's beginning.
	Tail(after Position) Tail
}

// Hooks join the bridge to the parts of jetbridge that it does not know. All are optional.
type Hooks struct {
	// StateTopics keep state: their events carry a Change, and may have no audience.
	StateTopics []string
	// Resume runs each time the log has been reached, before anything is delivered.
	// After an error the bridge stays unready and tries again.
	Resume func(ctx context.Context) error
	// AwaitsTurn says that the authorizer calls AwaitTurn before it asks anyone. Then
	// a recheck that it answers from memory does not queue behind a slow app.
	AwaitsTurn bool
	// Lag receives, for each write of live events, the age of the oldest one.
	Lag func(time.Duration)
}

// Tail is a cursor over all events. It holds nothing that needs closing, never
// delays delivery, and is for one goroutine.
type Tail interface {
	// Next waits, through outages, until the log has moved past the cursor, and
	// returns the next stretch of it. Its only error is that of ctx.
	Next(ctx context.Context) (Span, error)
}

// Span is a stretch of the log that has no gap inside.
type Span struct {
	// Restarted is true if the stream was replaced or rolled back since the last
	// span, or since the position that the tail began at. Ids may then go down: the
	// span starts at the oldest message of the new history that the tail has not seen.
	Restarted bool
	// Missed is true if messages before Events were removed unread. Restarted
	// implies it: the end of the old history is unknown.
	Missed bool
	// Events may be empty: rejected and foreign messages move the cursor too.
	Events []*Event
	// Through is the cursor after this span.
	Through Position
}

// Stats are the bridge's gauges, and its counters since it started.
type Stats struct {
	Position      Position // how far the bridge has followed the stream
	Connections   int
	Subscriptions int
	CatchingUp    int // cursors that are behind the live position
	CacheBytes    int64
	EventsIn      uint64
	EventsOut     uint64
	Rejected      uint64
	LogReads      uint64            // pages fetched from the stream
	Truncated     map[string]uint64 // by cause; every cause is present
	Refusals      map[Code]uint64
}
