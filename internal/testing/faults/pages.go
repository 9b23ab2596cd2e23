package faults

import (
	"slices"
	"time"
)

// Page is one answer of GET /history. Its events are too small to end it before Limit.
type Page struct {
	Name   string
	Filter Filter
	// With Since the page runs forwards. Otherwise it runs backwards, from Before or from the head.
	Since, Before   *uint64
	Limit           int
	Asked, Received time.Duration
	Head            uint64
	More, Truncated bool
	Events          []Step
}

// requested gives the ids that the request asked for, as (after, through].
func (p Page) requested() (after, through uint64) {
	switch {
	case p.Since != nil:
		return *p.Since, p.Head
	case p.Before != nil:
		return 0, min(p.Head, max(*p.Before, 1)-1)
	}
	return 0, p.Head
}

// covered gives the requested ids that the answer accounts for. The rest are for the next page.
func (p Page) covered() (after, through uint64) {
	after, through = p.requested()
	switch {
	case !p.More:
		return after, through
	case p.Since != nil:
		return after, p.Events[len(p.Events)-1].ID
	}
	return p.Events[0].ID - 1, through
}

func (c *checker) page(p Page) *Violation {
	if p.Head > c.head() || c.Log[p.Head] != nil && c.Log[p.Head].Sent > p.Received {
		return broke(HonestHead, "head %d had not been published", p.Head)
	}
	if id := c.ackedAfter(p.Head, p.Asked); id != 0 {
		return broke(PageFresh, "head %d lacks %d, acknowledged at %v", p.Head, id, c.Log[id].Acked.Round(time.Millisecond))
	}
	if len(p.Events) > p.Limit || p.More && len(p.Events) < p.Limit {
		return broke(HonestMore, "%d events for a limit of %d, with more: %v", len(p.Events), p.Limit, p.More)
	}
	if v := c.pageEvents(p); v != nil {
		return v
	}
	if v := c.pageGaps(p); v != nil {
		return v
	}
	if p.More && !c.mayHaveMore(p) {
		return broke(HonestMore, "more, but no event lies beyond the page")
	}
	if p.Since != nil {
		c.tally.Forwards++
	} else {
		c.tally.Backwards++
	}
	return nil
}

func (c *checker) pageEvents(p Page) *Violation {
	at, through := p.requested()
	for _, e := range p.Events {
		if e.ID <= at {
			return broke(Ordered, "event %d came after %d", e.ID, at)
		}
		if e.ID > through || c.Log[e.ID] != nil && (!p.Filter.selects(c.Log[e.ID]) || c.Log[e.ID].Digest != e.Digest) {
			return broke(Genuine, "event %d is not what was published and asked for", e.ID)
		}
		at = e.ID
	}
	return c.noneErased(p.Events, p.Asked)
}

func (c *checker) pageGaps(p Page) *Violation {
	after, through := p.covered()
	events, justified := p.Events, false
	for id := after + 1; id <= through; id++ {
		removed := c.removed[id] <= p.Received
		justified = justified || removed || p.Filter.mayMiss(c.Log[id])
		if p.Filter.misses(c.Log[id]) {
			if !p.Truncated {
				return broke(LossTold, "the page from %d to %d is not truncated, but %d was lost", after+1, through, id)
			}
			c.tally.Losses++
		}
		if len(events) > 0 && events[0].ID == id {
			events = events[1:]
		} else if p.Filter.selects(c.Log[id]) && (!removed || !p.Truncated) {
			return broke(NoGap, "the page from %d to %d lacks %d (removed: %v, truncated: %v)", after+1, through, id, removed, p.Truncated)
		}
	}
	if p.Truncated && !justified {
		return broke(NoFalseAlarm, "truncated, but nothing from %d to %d was removed or lost", after+1, through)
	}
	if p.Truncated {
		c.tally.TruncatedPages++
	}
	return nil
}

// mayHaveMore reports whether an event may lie between the page and the end of what was requested.
func (c *checker) mayHaveMore(p Page) bool {
	after, through := p.covered()
	beyond := c.Log[1 : after+1]
	if p.Since != nil {
		beyond = c.Log[through+1 : p.Head+1]
	}
	return slices.ContainsFunc(beyond, func(m *Message) bool { return m == nil || p.Filter.selects(m) })
}

// ackedAfter returns the first id above one that was acknowledged before a moment, or 0.
func (c *checker) ackedAfter(id uint64, before time.Duration) uint64 {
	for id++; id <= c.head(); id++ {
		if m := c.Log[id]; m != nil && m.Acked != 0 && m.Acked < before {
			return id
		}
	}
	return 0
}
