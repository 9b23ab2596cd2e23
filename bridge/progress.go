package bridge

import (
	"cmp"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// progress is how far a subscription has been written. A subscription gets its events in
// order, so the last one written stands for all before it. The feed's lock guards it.
type progress struct {
	// generation is the generation of the stream that the ids belong to.
	generation int
	// beganAfter is the id that precedes the first event that the subscription may get.
	beganAfter uint64
	// batch is the number of the latest batch that had one of its events. last is the last
	// event of that batch, and previous the last of the batches before it.
	batch, last, previous uint64
	// pinged is its last event before the session's latest ping. confirmed is its last event before an earlier ping that was answered.
	pinged, confirmed uint64
	// began is when the subscription began, in Unix nanoseconds.
	began int64
	// resumed is true if beganAfter is a cursor that the client gave.
	resumed bool
	// truncated is the cause of its latest truncated notice.
	truncated Cause
}

// ending is how a subscription ended.
type ending struct {
	at  time.Time
	why *refusal.Error // nil if it ended with its connection
	// taken is what [Subscription.taken] returned then.
	taken uint64
}

// begin starts the subscription's progress again, after an id of the present generation.
func (sub *Subscription) begin(after uint64) {
	sub.after, sub.reported = after, after
	sub.progress = progress{
		generation: sub.group.session.feed.generation.number, beganAfter: after, last: after, previous: after,
		began: cmp.Or(sub.progress.began, time.Now().UnixNano()),
	}
}

// noteInBatch notes that the session's current batch has an event of the subscription.
func (s *Session) noteInBatch(sub *Subscription, id uint64) {
	p := &sub.progress
	if p.batch != s.batches {
		p.batch, p.previous = s.batches, p.last
	}
	p.last = id
}

// Wrote reports that every item from Next has been written to the connection. Call it
// between two calls of Next, and never after a write that failed or left an item out.
func (s *Session) Wrote() { s.written.Store(s.batches) }

// taken is the id up to which Next has returned every event of the subscription.
func (sub *Subscription) taken() uint64 {
	if sub.ending != nil {
		return sub.ending.taken
	}
	g, s := sub.group, sub.group.session
	if s.queue != nil {
		for _, q := range *s.queue {
			if q.sub == sub {
				return q.entry.ID - 1
			}
		}
	}
	if g.live {
		return s.feed.position().ID
	}
	return max(g.cursor.id, sub.after)
}

// written returns the id up to which every event of the subscription has been written.
// The events above it and up to inWrite are in a write that has not succeeded.
func (sub *Subscription) written() (cursor, inWrite uint64) {
	if p := &sub.progress; p.batch > sub.group.session.written.Load() {
		return p.previous, p.last
	}
	cursor = sub.taken()
	return cursor, cursor
}
