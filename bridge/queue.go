package bridge

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// queueBytes is about how much a session queues before its main group falls behind.
	queueBytes = 32 << 10
	// batchBytes is about how much one write gathers, from the queue and by catching up. It is what a
	// stalled reader holds. With its framing it usually fits the 64 KiB that the kernel sends as one piece.
	batchBytes = 54 << 10
	// maxWriteBytes ends a batch even between the copies of one event, of which each named subscription gets
	// its own. A thousand that match a large event would otherwise make a write of 500 MiB.
	maxWriteBytes = 64 << 10
	// noticeBytes is what anything but an event counts for.
	noticeBytes = 128
	// maxComparisons bounds the work of catching up that one call of Next does under the lock.
	// Its unit is comparing one entry with one subscription.
	maxComparisons = 4096
)

// queued is an event for a subscription (sub and entry), or any other item (notice).
type queued struct {
	sub    *Subscription
	entry  *entry
	notice *Item
}

// queues are pooled so that an idle session has none.
var queues = sync.Pool{New: func() any { return new([]queued) }}

// batch is what one call of Next has gathered, for one write. It is unrelated to NATS's atomic batches, which
// this package calls transactions.
type batch struct {
	items       []Item
	bytes       int
	comparisons int
}

func (b *batch) full() bool { return b.bytes >= batchBytes || b.comparisons >= maxComparisons }

// deliver adds an event to the batch.
func (b *batch) deliver(sub *Subscription, e *entry) {
	b.items = append(b.items, Item{}) // Filled in place, which spares a copy of each.
	item := &b.items[len(b.items)-1]
	item.Kind, item.Sub, item.Event = Delivered, sub, &e.Event
}

// noteDelivered adds the events of a finished batch to their subscriptions' progress and their topics' figures.
func (s *Session) noteDelivered(items []Item) {
	for len(items) > 0 {
		n := max(LeadingEvents(items), 1)
		if last := &items[n-1]; last.Kind == Delivered {
			s.noteInBatch(last.Sub, last.Event.ID)
			atomic.AddUint64(&last.Sub.stats.EventsOut, uint64(n))
		}
		items = items[n:]
	}
}

func (b *batch) add(notice Item) {
	b.items = append(b.items, notice)
	b.bytes += noticeBytes
}

// push queues an item that is not an event, unless the session has ended.
func (s *Session) push(notice Item) {
	if s.ended != nil {
		return
	}
	if notice.Kind == Refused { // The notice keeps the refused subscription in memory, so it is counted until drain.
		if why := s.reserve(notice.Sub.memory()); why != nil {
			s.end(why)
			return
		}
	}
	s.enqueue(queued{notice: &notice}, noticeBytes)
}

func (s *Session) enqueue(q queued, size int) {
	if s.queue == nil {
		s.queue = queues.Get().(*[]queued)
		s.signal()
	}
	*s.queue = append(*s.queue, q)
	s.queuedBytes += size
}

// signal wakes the transport, unless it is already due to call Next.
func (s *Session) signal() {
	if !s.signalled {
		s.signalled = true
		s.wake()
	}
}

// Next appends to items about one write's worth of what is waiting. It never blocks.
// If more is true it must be called again; otherwise wake is called when there is more.
func (s *Session) Next(items []Item) (_ []Item, more bool) {
	b := batch{items: items}

	// Anything else that touches the session takes the write lock.
	s.feed.mu.RLock()
	s.batches++
	b.bytes = min(s.queuedBytes, queueBytes) // Capped, so that large live events leave room in the batch to catch up.
	oldest := s.drain(&b)
	switch {
	case s.queue != nil:
		more = true
	case s.ended != nil:
		b.add(Item{Kind: Ended, Why: s.ended, ID: s.endedAt.ID, Proof: s.endedAt.Proof})
	default:
		more = s.catchUp(&b) || s.queue != nil
		if s.pingDue {
			s.pingDue = false
			b.add(Item{Kind: Ping, ID: s.safeCursor(), Proof: s.feed.generation.newest})
		}
	}
	s.commit(&b, len(items))
	s.signalled = more
	s.noteDelivered(b.items[len(items):])
	s.feed.mu.RUnlock()

	if oldest != nil {
		s.feed.recordLag(time.Since(oldest.Stored))
	}
	return b.items, more
}

// drain moves the queue into the batch, up to maxWriteBytes, and returns its first
// event. It leaves out the events of subscriptions that have ended. Only named
// subscriptions count towards the limit: the plain framing sends one copy of an event,
// and rely on getting the whole queue.
func (s *Session) drain(b *batch) (oldest *entry) {
	if s.queue == nil {
		return nil
	}
	namedBytes := 0
	for i, q := range *s.queue {
		if namedBytes >= maxWriteBytes {
			*s.queue = slices.Delete(*s.queue, 0, i)
			return oldest
		}
		if q.notice != nil {
			b.items = append(b.items, *q.notice)
			s.queuedBytes -= noticeBytes
			if sub := q.notice.Sub; sub != nil {
				namedBytes += len(sub.Name)
			}
			if q.notice.Kind == Refused {
				s.release(q.notice.Sub.memory())
			}
			continue
		}
		size := q.sub.size(q.entry)
		s.queuedBytes -= size
		if q.sub.ending != nil {
			continue
		}
		if q.sub.Name != "" {
			namedBytes += size
		}
		if q.sub.group == s.main {
			s.commits.reached(q.entry.Start(q.entry.ID), b)
			s.commits.sent(q.entry.ID)
		}
		b.deliver(q.sub, q.entry)
		oldest = cmp.Or(oldest, q.entry)
	}
	clear(*s.queue)
	*s.queue = (*s.queue)[:0]
	queues.Put(s.queue)
	s.queue, s.queuedBytes = nil, 0
	return oldest
}

// unqueue takes the items for which remove is true out of the queue, from an index on.
func (s *Session) unqueue(from int, remove func(queued) bool) {
	if s.queue == nil {
		return
	}
	kept := slices.DeleteFunc((*s.queue)[from:], func(q queued) bool {
		switch {
		case !remove(q):
			return false
		case q.entry != nil:
			s.queuedBytes -= q.sub.size(q.entry)
		default:
			s.queuedBytes -= noticeBytes
		}
		return true
	})
	*s.queue = (*s.queue)[:from+len(kept)]
}

// safeCursor is the id up to which Next has returned every event of every subscription.
func (s *Session) safeCursor() uint64 {
	id := s.feed.position().ID
	for _, g := range s.behind {
		id = min(id, g.cursor.id)
	}
	if s.queue != nil {
		for _, q := range *s.queue {
			if q.entry != nil {
				id = min(id, q.entry.ID-1)
			}
		}
	}
	return id
}
