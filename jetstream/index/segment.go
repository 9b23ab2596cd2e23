package index

import (
	"slices"
	"sync"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// keptSegments is how many ended segments stay in memory for the writer, at 128 KiB each.
const keptSegments = 8

// stamp identifies a message by its id and time. A stream that was rolled back reuses ids, but not with the same times.
type stamp struct {
	ID uint64 `json:"id"`
	// Stored is in Unix nanoseconds, and 0 if the message was not seen.
	Stored int64 `json:"stored"`
}

// segment holds the hash of each message's subject, for the ids above after, up to through. No id between them is absent.
type segment struct {
	after, through stamp
	hashes         []uint32
}

// add takes the next message. After a gap it drops what it has and starts again, so no record covers a
// removed id: a restored backup could bring that message back, and the record would lack it.
func (s *segment) add(m *event.Message) {
	if m.ID != s.through.ID+1 {
		s.after, s.hashes = stamp{ID: m.ID - 1}, s.hashes[:0]
	}
	s.through, s.hashes = stamp{m.ID, m.Stored.UnixNano()}, append(s.hashes, hashOf(m.NATSSubject))
}

// successor returns the empty segment that follows s.
func (s *segment) successor() segment { return segment{after: s.through, through: s.through} }

// collector makes segments from the follower's pages, so that the writer need not read them again.
type collector struct {
	size uint64 // ids in a segment

	mu       sync.Mutex
	position uint64    // the follower's
	open     segment   // the one being filled
	ended    []segment // the last keptSegments, oldest first
}

// Reset forgets the messages followed so far. The next page begins after position.
func (x *Index) Reset(position uint64) {
	c := &x.collector
	c.mu.Lock()
	defer c.mu.Unlock()
	c.position, c.open, c.ended = position, segment{}, nil
}

// Add takes the follower's next page.
func (x *Index) Add(page bridge.Page) {
	c := &x.collector
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range page.Messages {
		if c.open.add(&page.Messages[i]); c.open.through.ID%c.size == 0 {
			if len(c.ended) == keptSegments {
				c.ended = slices.Delete(c.ended, 0, 1)
			}
			c.ended, c.open = append(c.ended, c.open), c.open.successor()
		}
	}
	if page.Through/c.size > c.position/c.size {
		wait.Signal(x.wake)
	}
	c.position = page.Through
}

// endingAt returns what was followed of the segment that ends at an id, which may be
// nothing. passed is false if the follower has not come that far.
func (c *collector) endingAt(id uint64) (_ segment, passed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.ended {
		if s.through.ID == id {
			return s, true
		}
	}
	return segment{}, c.position >= id
}
