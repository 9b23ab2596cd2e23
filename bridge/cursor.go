package bridge

import (
	"slices"

	"github.com/jetbridge/jetbridge/internal/port"
)

// scanBudget bounds the comparisons that one catch-up step makes under the lock.
const scanBudget = 4096

// cursor is a place in the log, shared by subscriptions that are merged in id order.
//
// A live cursor is at the hub's position, and is handed its events as they are
// appended. One that is behind reads them from the cache when its socket has room.
// A resume and a slow reader are both just that. The hub's lock guards it.
type cursor struct {
	session *session
	subs    []*subscription
	live    bool
	// at is the last id passed; while live, the last one queued.
	at uint64
	// excused is the head of the last notice that covered holes. Holes up to it need
	// no notice of their own, or a purge by subject would cause thousands.
	excused uint64
}

// takes reports whether the cursor accepts an entry that is being appended. It
// falls behind instead if the session's queue is full.
func (c *cursor) takes(e *entry) bool {
	if !c.live {
		return false
	}
	// An event that one of the cursor's subscriptions has taken must reach the rest.
	if c.session.queuedBytes >= batchBytes && c.at != e.ID {
		c.at = e.before()
		c.fallBehind()
		return false
	}
	c.at = e.ID
	return true
}

func (c *cursor) fallBehind() {
	s := c.session
	c.live = false
	s.behind = append(s.behind, c)
	s.hub.stats.CatchingUp++
	s.signal()
}

// leaveBehind takes the cursor off its session's list of those that are behind.
func (c *cursor) leaveBehind() {
	s := c.session
	if i := slices.Index(s.behind, c); i >= 0 {
		s.behind = slices.Delete(s.behind, i, i+1)
		s.hub.stats.CatchingUp--
	}
}

// announce sends `subscribed` for each subscription; truncated, unless cause is empty.
func (c *cursor) announce(head uint64, cause string, send func(port.Item)) {
	h := c.session.hub
	for _, sub := range c.subs {
		send(port.Item{Kind: port.Subscribed, Label: sub.label, ID: head, Truncated: cause != ""})
		if cause != "" {
			h.stats.Truncated[cause]++
		}
	}
}

// cross tells the subscribers of a gap that the cursor has reached.
func (c *cursor) cross(gap *entry, send func(port.Item)) {
	head := c.session.hub.head()
	if gap.hole {
		if gap.ID <= c.excused {
			return
		}
		c.excused = head
	}
	c.announce(head, causeOvertaken, send)
}

// batch is what one call of Next has gathered.
type batch struct {
	items    []port.Item
	bytes    int
	compared int
}

func (b *batch) full() bool { return b.bytes >= batchBytes || b.compared >= scanBudget }

func (b *batch) add(item port.Item) {
	b.items = append(b.items, item)
	b.bytes += noticeBytes
}

// read moves the cursor through a page that covers it, until the batch is full.
func (c *cursor) read(p *page, b *batch) {
	b.compared += 16 // finding the page
	for _, e := range p.from(c.at) {
		if e.isGap() {
			c.cross(e, b.add)
			if past := c.session.hub.past(e); past > e.ID {
				c.at = past
				return
			}
		} else {
			for _, sub := range c.subs {
				if sub.matches(e) {
					b.items = append(b.items, port.Item{Kind: port.Delivered, Label: sub.label, Event: &e.Event})
					b.bytes += len(e.JSON) + sub.label.Overhead
					c.session.hub.stats.EventsOut++
				}
			}
		}
		c.at = e.ID
		if b.compared += len(c.subs); b.full() {
			return
		}
	}
	c.at = p.through
}

// catchUp serves the cursors that are behind, in turn. It reports whether one of
// them can go on at once.
func (s *session) catchUp(b *batch) (more bool) {
	h := s.hub
	held := s.page
	if !s.waiting {
		s.page = nil
	}
	for range len(s.behind) {
		c := s.behind[0]
		gave := len(b.items)
		for c.at < h.position && !b.full() {
			p := h.cache.loaded(c.at, held)
			if p == nil {
				break
			}
			c.read(p, b)
		}
		if c.at == h.position {
			// Appends hold the same lock, so the next event is the first one queued live.
			c.live = true
			c.leaveBehind()
		} else {
			s.behind = append(s.behind[1:], c)
			// The log is read only for a cursor that has nothing to write, so a socket
			// that stalls in the write keeps no page alive.
			if b.full() || len(b.items) > gave {
				more = true
			} else if !s.waiting {
				s.waiting = true
				s.page = h.cache.request(c.at, s.pageArrived)
			}
		}
		if b.full() {
			return len(s.behind) > 0
		}
	}
	return more
}

func (s *session) pageArrived() {
	s.waiting = false
	s.signal()
}
