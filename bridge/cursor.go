package bridge

import (
	"cmp"
	"slices"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// cursor is a place in a feed. Sessions, tails and /history all read with one. It has
// no goroutine and holds nothing in NATS. The feed's lock guards it.
type cursor struct {
	generation *generation
	// id is the last id that the cursor has passed.
	id uint64
	// filters, unless empty, cover every message that the reader needs. While the cursor is
	// behind the ring, it may then read filtered pages instead of shared ones.
	filters []subject.Filter
	// tags has the tag of every message that the reader needs. In a shared page, the cursor skips entries with other tags.
	tags tagSet
	// holesReported is the id up to which holes need no notice, as an earlier one covered them.
	holesReported uint64
	// alone is true if other readers are unlikely to want the same pages. The cursor then reads
	// filtered pages even when it is only a short way behind the ring.
	alone bool
	// isTail is true for the cursor of a tail. Its pages load in a lane of their own, so it never waits behind subscribers.
	isTail bool
}

// cursorAtPosition returns a cursor that has passed all that was appended. The caller holds the lock.
func (f *Feed) cursorAtPosition() cursor {
	return cursor{generation: f.generation, id: f.generation.position}
}

// inGeneration reports whether the cursor belongs to the stream's present generation. The caller holds the lock.
func (f *Feed) inGeneration(c cursor) bool { return c.generation == f.generation }

// narrow has the cursor read only the events that some filters select, and the losses that concern them.
func (c *cursor) narrow(filters ...subject.Filter) {
	c.filters = filters
	for _, f := range filters {
		c.tags.add(f)
		// A loss of a whole topic is declared with no subject.
		if declared := subject.NoSubject(f.Topic); !f.WholeTopic() && !slices.Contains(c.filters[len(filters):], declared) {
			c.filters = append(c.filters, declared)
		}
	}
}

// taker is offered the entries that follow a cursor: one gap, or one or more entries with no gap.
// It returns how many it takes.
type taker func(run []*entry) (taken int)

// oneByOne makes a taker of a function that takes or declines one entry.
func oneByOne(take func(*entry) bool) taker {
	return func(run []*entry) (taken int) {
		for taken < len(run) && take(run[taken]) {
			taken++
		}
		return taken
	}
}

// read moves a cursor of the present generation through about one page, and no further than through, which
// is above the cursor and at most the position. It passes runs of entries to take, and stops
// before the first entry that is declined. It reports false, and does nothing, if
// [Feed.requestPage] has to be called first. The read lock is enough.
func (c *cursor) read(through uint64, loan *loan, take taker) (loaded bool) {
	g := c.generation
	if g.erasureCheckOverdue() {
		return false
	}
	if c.id < g.cache.ringStart() {
		g.cache.olderMu.Lock()
		defer g.cache.olderMu.Unlock()
	}
	shared, trimmed := c.loadedPage(everything, loan), c.id < g.trimmedThrough()
	switch {
	case trimmed && c.id+1 < g.erased.below:
		// A shared page may serve what retention has removed, but not what was erased.
		c.offer(take, c.trimmedGap())
	case shared != nil:
		c.pass(shared.tagged(c.id, &c.tags), min(shared.through, through), take)
	case !c.mayFilter():
		return false
	case trimmed:
		// A filtered page has no entry for what was removed before it was read.
		c.offer(take, c.trimmedGap())
	default:
		return c.readFiltered(through, loan, take)
	}
	return true
}

// readFiltered does the work of [cursor.read] with one filtered page for each of the cursor's filters.
func (c *cursor) readFiltered(through uint64, loan *loan, take taker) (loaded bool) {
	if c.generation.holes.tooMany { // Beyond holesReported, the cursor could pass a hole unnoticed.
		through = min(through, c.holesReported)
	}
	pages := make([]*page, len(c.filters))
	for i, filter := range c.filters {
		if pages[i] = c.loadedPage(filter, loan); pages[i] == nil {
			return false
		}
	}
	entries, through := merge(pages, c.id, through)
	c.pass(entries, through, take)
	return true
}

// loadedPage returns the page of a filter that follows the cursor, if it is in memory.
func (c *cursor) loadedPage(filter subject.Filter, loan *loan) *page {
	g := c.generation
	if p := g.cache.find(filter, c.id); p != nil && p.loaded {
		return p
	}
	if p := loan.pages[filter]; p != nil && p.generation == g && p.recalls == g.erased.recalls && p.covers(c.id) {
		return p
	}
	return nil
}

// mayFilter reports whether the cursor can read filtered pages without missing a notice. Such pages show
// no holes, so the holes must be in the generation's list, or already reported to the reader.
func (c *cursor) mayFilter() bool {
	return len(c.filters) > 0 && (!c.generation.holes.tooMany || c.holesReported > c.id)
}

// merge returns the entries of several pages that follow an id, in order and once. It
// also returns the id up to which they are complete, which is at most through.
func merge(pages []*page, after, through uint64) ([]*entry, uint64) {
	perPage := 1 + olderPageIDs/len(pages) // One call merges about as many entries as a shared page has.
	for _, p := range pages {
		through = min(through, p.through)
		if rest := p.from(after); len(rest) > perPage {
			through = min(through, rest[perPage-1].ID)
		}
	}
	if len(pages) == 1 {
		return pages[0].from(after), through
	}
	var entries []*entry
	for _, p := range pages {
		rest := p.from(after)
		entries = append(entries, rest[:len(rest)-len(p.from(through))]...)
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(entries, func(a, b *entry) bool { return a.ID == b.ID }), through
}

// pass moves the cursor over entries that are complete up to through, and over the listed holes among them.
func (c *cursor) pass(entries []*entry, through uint64, take taker) {
	holes := c.generation.holes.after(c.id)
	for c.id < through {
		entries = entriesAfter(entries, c.id)
		for len(holes) > 0 && holes[0].through <= c.id {
			holes = holes[1:]
		}
		passed := true
		switch next := c.nearest(entries, holes); {
		case next == nil || next.before() >= through:
			c.id = through
		case next.isGap():
			passed = c.offer(take, next)
		case len(holes) > 0:
			passed = c.offer(take, runThrough(entries, min(through, holes[0].after))...)
		default:
			passed = c.offer(take, runThrough(entries, through)...)
		}
		if !passed {
			return
		}
	}
}

// runThrough returns the entries up to and including an id, but stops before the first gap.
func runThrough(entries []*entry, id uint64) []*entry {
	for i, e := range entries {
		if e.ID > id || e.isGap() {
			return entries[:i]
		}
	}
	return entries
}

// nearest returns the first entry or the first hole, whichever comes first, or nil.
func (c *cursor) nearest(entries []*entry, holes []hole) *entry {
	g := c.generation
	switch {
	case len(entries) > 0 && entries[0].kind == trimmedEntry && g.trimmedThrough() > entries[0].ID:
		return c.trimmedGap() // Retention has removed ids beyond this page's gap, and one gap covers them all.
	case len(holes) > 0 && (len(entries) == 0 || holes[0].after <= entries[0].before()):
		// A hole may reach beyond the position, where the follower has yet to meet it.
		return newGap(holeEntry, holes[0].after, min(holes[0].through, g.position))
	case len(entries) > 0:
		return entries[0]
	}
	return nil
}

// offer moves the cursor past a run of entries. If take declines one, the cursor stops right before it.
func (c *cursor) offer(take taker, run ...*entry) (passed bool) {
	if reported := run[0].kind == holeEntry && run[0].ID <= c.holesReported; !reported {
		if taken := take(run); taken < len(run) {
			c.id = max(c.id, run[taken].before())
			return false
		}
	}
	c.id = run[len(run)-1].ID
	return true
}

// trimmedThrough is the id up to which neither the stream nor the ring has any message.
func (g *generation) trimmedThrough() uint64 { return min(max(g.first, 1)-1, g.cache.ringStart()) }

// trimmedGap reaches from the cursor to trimmedThrough.
func (c *cursor) trimmedGap() *entry {
	return newGap(trimmedEntry, c.id, c.generation.trimmedThrough())
}
