package bridge

import (
	"cmp"
	"context"
	"slices"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// Cursor is a place in a feed. Sessions, tails and /history all read with one. It has
// no goroutine and holds nothing in NATS. The feed's lock guards it.
type cursor struct {
	generation *generation
	// ID is the last id that the cursor has passed.
	ID uint64
	// Filters, unless empty, cover every event that the reader wants. Beyond the ring,
	// the cursor may then read only those.
	Filters []subject.Filter
	// HolesReported is the id up to which the reader needs to hear of no hole.
	HolesReported uint64
	// alone is true if other readers are unlikely to want the same pages.
	alone bool
	// isTail is true for a cursor of the state, which never queues behind subscribers.
	isTail bool
}

// Now returns a cursor at the position. The caller holds the lock.
func (f *Feed) now() cursor { return cursor{generation: f.generation, ID: f.generation.position} }

// Current reports whether the cursor is of the stream's present generation. The caller holds the lock.
func (f *Feed) current(c cursor) bool { return c.generation == f.generation }

// Read moves a current cursor through about one page, and no further than through, which
// is above the cursor and at most the position. It offers each entry to take, and stops
// before the first that is declined. Read reports false, and does nothing, if
// [Feed.Load] has to be called first. The read lock is enough.
func (c *cursor) Read(through uint64, loan *loan, take func(*entry) bool) (loaded bool) {
	g := c.generation
	if g.unchecked() {
		return false
	}
	if c.ID < g.cache.ringStart() {
		g.cache.olderMu.Lock()
		defer g.cache.olderMu.Unlock()
	}
	// A shared page may still have what retention has removed, but must not serve what was erased.
	shared := c.loadedPage(everything, loan)
	erased := c.ID < g.trimmedThrough() && c.ID+1 < g.holes.droppedBelow
	if shared != nil && !erased {
		c.pass(shared.from(c.ID), min(shared.through, through), take)
		return true
	}
	if !erased && !c.mayFilter() {
		return false
	}
	// A filtered page has no entry for what was removed before it was read.
	if c.ID < g.trimmedThrough() {
		c.pass([]*entry{c.trimmedGap()}, min(g.trimmedThrough(), through), take)
		return true
	}
	if g.holes.tooMany {
		through = min(through, c.HolesReported)
	}
	pages := make([]*page, len(c.Filters))
	for i, filter := range c.Filters {
		if pages[i] = c.loadedPage(filter, loan); pages[i] == nil {
			return false
		}
	}
	entries, through := merge(pages, c.ID, through)
	c.pass(entries, through, take)
	return true
}

// loadedPage returns the page of a filter that follows the cursor, if it is in memory.
func (c *cursor) loadedPage(filter subject.Filter, loan *loan) *page {
	if p := c.generation.cache.find(filter, c.ID); p != nil && p.loaded {
		return p
	}
	if p := loan.pages[filter]; p != nil && p.generation == c.generation && p.covers(c.ID) {
		return p
	}
	return nil
}

// mayFilter reports whether filtered pages would tell the cursor all that it must hear.
// They show no holes, so those must be listed, or already reported.
func (c *cursor) mayFilter() bool {
	g := c.generation
	return len(c.Filters) > 0 && (!g.holes.tooMany || c.HolesReported > c.ID)
}

// merge returns the entries of several pages that follow an id, in order and once. It
// also returns the id up to which they are complete, which is at most through.
func merge(pages []*page, after, through uint64) ([]*entry, uint64) {
	share := 1 + olderPageIDs/len(pages)
	for _, p := range pages {
		through = min(through, p.through)
		if rest := p.from(after); len(rest) > share {
			through = min(through, rest[share-1].ID)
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
func (c *cursor) pass(entries []*entry, through uint64, take func(*entry) bool) {
	g := c.generation
	offer := func(e *entry) bool {
		if (e.Kind != holeEntry || e.ID > c.HolesReported) && !take(e) {
			c.ID = max(c.ID, e.Before())
			return false
		}
		c.ID = e.ID
		return true
	}
	holes := g.holes.after(c.ID)
	offerHoles := func(upTo uint64) bool {
		for ; len(holes) > 0 && holes[0].after < upTo; holes = holes[1:] {
			if holes[0].through <= c.HolesReported {
				c.ID = max(c.ID, min(holes[0].through, g.position))
				continue
			}
			// A hole may reach beyond the position, where the follower has yet to meet it.
			hole := &entry{Event: event.Event{ID: min(holes[0].through, g.position)}, Kind: holeEntry, gapAfter: holes[0].after}
			if hole.ID > c.ID && !offer(hole) {
				return false
			}
		}
		return true
	}
	for _, e := range entries {
		if e.Before() >= through {
			break
		}
		// Retention may have removed far more than the one page that showed it.
		if e.Kind == trimmedEntry && g.trimmedThrough() > max(e.ID, c.ID) {
			offer(c.trimmedGap())
			return
		}
		if !offerHoles(e.Before()+1) || e.ID > c.ID && !offer(e) {
			return
		}
	}
	if offerHoles(through) {
		c.ID = max(c.ID, through)
	}
}

// trimmedThrough is the id up to which neither the stream nor the ring has any message.
func (g *generation) trimmedThrough() uint64 { return min(max(g.first, 1)-1, g.cache.ringStart()) }

// trimmedGap reaches from the cursor to trimmedThrough.
func (c *cursor) trimmedGap() *entry {
	return &entry{Event: event.Event{ID: c.generation.trimmedThrough()}, Kind: trimmedEntry, gapAfter: c.ID}
}

// Load asks for what Read lacked. It calls done, under the lock, when Read is worth
// trying again. The loan must not be pending. The read lock is enough.
func (f *Feed) load(c *cursor, loan *loan, done func()) {
	g := c.generation
	g.cache.olderMu.Lock()
	defer g.cache.olderMu.Unlock()
	loan.lender, loan.list, loan.done = &f.lender, g.holes.waiters, done
	if g.unchecked() {
		wait.Signal(f.checkNow)
	} else {
		filter := f.choosePage(c, loan)
		p := g.cache.find(filter, c.ID)
		if p == nil {
			p = g.cache.reserve(filter, c.ID)
			p.generation, p.maxBytes = g, max(filteredPageBytes/max(len(c.Filters), 1), minFilteredPageBytes)
			f.lanes.of(p, g.cache.ringStart()).push(p)
		}
		if c.isTail && p.lane.remove(p) {
			f.lanes[tailLane].push(p)
		}
		loan.list, loan.awaited = p.waiters, p
	}
	loan.list[loan] = struct{}{}
}

// choosePage returns the filter of the page to load next. It leaves in the loan only
// the pages that the cursor needs beside that one.
func (f *Feed) choosePage(c *cursor, loan *loan) (missing subject.Filter) {
	if c.mayFilter() && f.filteringPays(c) {
		kept := pagesByFilter{}
		var bytes int64
		for _, filter := range c.Filters {
			if p := c.loadedPage(filter, loan); p == nil {
				missing = filter
			} else {
				kept[filter] = p
				bytes += p.bytes
			}
		}
		if bytes <= maxLoanBytes && loan.replace(kept) {
			return missing
		}
		c.Filters = nil
	}
	loan.replace(nil)
	return everything
}

// filteringPays reports whether the cursor should read by subject. Shared pages are
// cheaper for a short way, as one read serves everyone who is that far behind. The more
// filtered reads there would be, the longer that way is.
func (f *Feed) filteringPays(c *cursor) bool {
	g := c.generation
	for _, filter := range c.Filters {
		if filter.WholeTopic() && g.eventsByTopic[filter.Topic] > (g.position-g.from)/4 {
			return false // The topic is so much of the stream that a filter would save little.
		}
	}
	// A short way is as many events of 1 KiB as fit into the older pages, up to 16,384.
	short := uint64(min(g.cache.olderLimit>>10, 16<<10))
	behind, reads := g.cache.ringStart()-c.ID, len(c.Filters)+len(f.lanes[nearLane].pages)
	if behind > nearIDs { // Readers who are far behind gain nothing from the pages of one who is near.
		reads += len(f.lanes[filteredLane].pages)
	}
	return c.alone || behind > short+short*uint64(reads)/64
}

// readWaiting is Read for a caller who does not hold the lock and can wait for a
// page. It does nothing if the cursor is no longer current.
func (f *Feed) readWaiting(ctx context.Context, c *cursor, through uint64, take func(*entry) bool) error {
	var loan loan
	for {
		f.mu.Lock()
		if !f.current(*c) || c.Read(through, &loan, take) {
			loan.Close()
			f.mu.Unlock()
			return nil
		}
		done := make(chan struct{})
		f.load(c, &loan, func() { close(done) })
		f.mu.Unlock()
		if err := wait.For(ctx, done); err != nil {
			f.mu.Lock()
			loan.Close()
			f.mu.Unlock()
			return err
		}
	}
}
