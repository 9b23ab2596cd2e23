package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Log is the stream behind the bridge. This package uses "log" and "stream" for the same thing, and "head" for its newest id.
type Log interface {
	// Follow reports the log to f, in order and from one goroutine, until ctx ends.
	// It outlives outages: an error means that a person must change something.
	Follow(ctx context.Context, spec Spec, f Follower) error
	// Bounds asks the log's leader, and fails unless the stream is the one being followed.
	Bounds(ctx context.Context) (Bounds, error)
	// Read returns a page of the ids in (after, through], which may end before through. through must have
	// been written. The page covers at least one id, although it may have no message.
	Read(ctx context.Context, after, through uint64) (Page, error)
	// ReadMatching is like Read, but the page has only the messages that a filter selects,
	// and ends at about maxBytes. It does not show which messages were removed.
	ReadMatching(ctx context.Context, f subject.Filter, after, through uint64, maxBytes int) (Page, error)
	// ListHoles returns the bounds, with the ids that they count as Holes, in order. It
	// returns no ids if there are too many.
	ListHoles(ctx context.Context) (Bounds, []uint64, error)
}

// MaxListedHoles is the most ids that [Log.ListHoles] returns.
const MaxListedHoles = 50_000

// Spec is what the bridge needs the stream to hold.
type Spec struct {
	Topics []string
	// Roots has the NATS subject of each topic that declares one.
	Roots         map[string]string
	MaxEventBytes int
}

// Follower receives the log.
type Follower interface {
	// Attach says that the log was reached, and that pages will follow from a.From.
	// After an error it is tried again.
	Attach(ctx context.Context, a Attachment) error
	// Append hands over the page that follows the last one. A page with the same Through as the last
	// says that no more messages will come of the transaction that the last page left unfinished.
	Append(Page)
	// Detach says that the log is out of reach, and why.
	Detach(cause error)
}

// Attachment is where following starts or goes on.
type Attachment struct {
	Bounds
	// From is the id that the next page follows.
	From uint64
	// Break says whether the log was replaced or rolled back since it was last followed.
	Break Break
	// Managed is true if the bridge creates and configures the stream. Otherwise the stream is adopted: the user manages it.
	Managed bool
}

// Break is a discontinuity in the log, which starts a new generation.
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
	// Newest names the message with the id Last. It is zero if the log does not know its time.
	Newest event.Proof
	// Settle is how long a deposed leader may go on answering. A conclusion that
	// rests on Last not being higher needs a second answer that much later.
	Settle time.Duration
	// Term differs between the answers of different leaders.
	Term string
}

func (b Bounds) head() event.Position {
	return event.Position{Epoch: b.Epoch, ID: b.Last, Proof: b.Newest}
}

// Page accounts for every id up to Through: one that has no message was removed, or, in a page
// from [Log.ReadMatching], may be one that the filter does not select.
type Page struct {
	Messages []event.Message
	Through  uint64
	// These are the log's Bounds after the read. A page from the follower has them only if it has a gap.
	First, Last, Holes uint64
	Newest             event.Proof
	// Absent are ids that a read by subject looked for and did not find. A deposed leader may have
	// answered, so the page is good only if each is below First or among the holes.
	Absent []uint64
}
