package bridge

import (
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

// generation is what is known of the stream since it was last replaced or rolled back.
// Each cursor and older page points to its generation, and is out of date once the feed has another.
type generation struct {
	number   int // counts the feed's generations
	began    time.Time
	epoch    string
	origin   uint64 // the first id that the stream ever had, or will have
	from     uint64 // the position at which following began
	position uint64 // every id up to here has been appended
	first    uint64 // the oldest id retained, when last heard of
	last     uint64 // the highest id heard of, which may be past the position
	// started is false until the first page has been appended, if following began short of the head.
	// Only until then may the position be inside a transaction.
	started bool
	managed bool // see [Attachment.Managed]

	// newest names the newest message heard of. It is the proof for any cursor up to the position.
	newest     event.Proof
	proofs     proofTable
	unfinished unfinished

	cache *cache
	holes holeList
	// erased is used only for a managed stream, and after [Feed.DropRemoved].
	erased erasures
	// eventsByTopic counts the events that have been appended.
	eventsByTopic map[string]uint64
}

// at returns a place in the generation that is not beyond its position. The caller holds the lock.
func (g *generation) at(id uint64) event.Position {
	return event.Position{Epoch: g.epoch, ID: id, Proof: g.newest}
}

// restartSessions tells every subscriber that a new generation has begun, in which it goes on live.
func (f *Feed) restartSessions(cause Cause) {
	f.deliverable.Store(0)
	f.catchingUp.Store(0)
	for s := range f.sessions {
		s.restart(cause)
	}
}

// restart drops the session's queued events, and puts all its subscriptions at the new position.
func (s *Session) restart(cause Cause) {
	f := s.feed
	s.behind = nil
	s.unqueue(0, func(q queued) bool { return q.entry != nil })
	if s.commits != nil {
		s.commits.floor = 0
	}
	for _, g := range s.groups {
		g.cursor, g.live, g.narrowed, g.lastSent = f.cursorAtPosition(), g == s.main, false, 0
		for _, sub := range g.subs {
			sub.begin(g.cursor.id)
			g.cursor.tags.add(sub.permit.Filter)
		}
		g.announce(g.subs, f.knownHead(), g.cursor.id, cause, s.push)
	}
	for _, g := range slices.Clone(s.groups) {
		if g != s.main {
			g.joinMain(s.push)
		}
	}
	if cause == CauseReplaced {
		s.push(Item{Kind: Replaced, Resume: new(f.position())})
	}
}
