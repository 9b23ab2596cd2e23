package port

import (
	"context"
	"time"
)

// Log is the stream behind the bridge.
type Log interface {
	// Follow reports the log to f, in order and from one goroutine, until ctx ends.
	// It outlives outages: an error means that a person must change something.
	Follow(ctx context.Context, spec Spec, f Follower) error
	// Bounds asks the log's leader, and fails unless the stream is the one being followed.
	Bounds(ctx context.Context) (Bounds, error)
	// Read returns a page that starts right after after and ends at or before
	// through, which must be an id that has been written. It is never empty of ids.
	Read(ctx context.Context, after, through uint64) (Page, error)
}

// Spec is what the bridge needs the stream to hold.
type Spec struct {
	Topics []string
	// Roots has the NATS subject of each topic that declares one.
	Roots         map[string]string
	MaxEventBytes int
}

// Follower receives the log.
type Follower interface {
	// Attach says that the log was reached, and that pages will follow from.
	// After an error it is tried again.
	Attach(ctx context.Context, a Attachment) error
	// Append hands over the page that follows the last one.
	Append(Page)
	// Detach says that the log is out of reach, and why.
	Detach(cause error)
}

// Attachment is where following starts or goes on.
type Attachment struct {
	Bounds
	// From is the id that the next page follows.
	From uint64
	// Break says how the history differs from the one followed so far.
	Break Break
}

// Break is a discontinuity in the log's history.
type Break uint8

// The kinds of Break.
const (
	Unbroken Break = iota
	StreamReplaced
	StreamRolledBack
)

// Bounds describe what the log holds.
type Bounds struct {
	Epoch string
	// Origin is the first id that this stream had or will have.
	Origin uint64
	// First is the oldest id retained, or Last+1 if there is none.
	First uint64
	// Last is the newest id, or Origin-1 if nothing was ever written.
	Last uint64
	// Holes counts the ids between First and Last that were removed.
	Holes uint64
	// Settle is how long a deposed leader may go on answering. A conclusion that
	// rests on Last not being higher needs a second answer that much later.
	Settle time.Duration
	// Term differs between the answers of different leaders.
	Term string
}

// Page accounts for every id up to Through: one that has no message was removed.
type Page struct {
	Messages []Message
	Through  uint64
	// First and Last are those of the log's Bounds. A page with a gap has them.
	First, Last uint64
}

// Message is what a producer stored.
type Message struct {
	ID          uint64
	NATSSubject string
	// Subject is NATSSubject as "topic" or "topic.subject", or empty if it cannot be a topic's.
	Subject string
	Stored  time.Time
	Header  map[string][]string
	// BadHeader is true if the message has a header block that cannot be read.
	BadHeader bool
	Body      []byte
}
