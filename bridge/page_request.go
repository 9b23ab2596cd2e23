package bridge

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// When a cursor lacks a page, this file chooses which to ask for. page_load.go then reads it.

// requestPage asks for what [cursor.read] lacked. It calls done, under the lock, when the read is
// worth trying again. The loan must not be pending. The read lock is enough.
func (f *Feed) requestPage(c *cursor, loan *loan, done func()) {
	g := c.generation
	g.cache.olderMu.Lock()
	defer g.cache.olderMu.Unlock()
	loan.lender, loan.list, loan.done = &f.lender, g.erased.waiters, done
	if g.erasureCheckOverdue() {
		wait.Signal(f.checkNow)
	} else {
		filter := f.choosePage(c, loan)
		p := g.cache.find(filter, c.id)
		if p == nil {
			p = g.cache.reserve(filter, c.id)
			p.generation, p.maxBytes = g, max(filteredPageBytes/max(len(c.filters), 1), minFilteredPageBytes)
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
		for _, filter := range c.filters {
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
		c.filters = nil // The filtered pages take too much memory, so the cursor goes on with shared ones.
	}
	loan.replace(nil)
	return everything
}

// filteringPays reports whether the cursor should read filtered pages. Shared pages are cheaper for a cursor
// that is a short way behind the ring, as one read serves everyone who is that far behind. The distance that
// counts as short grows with the cursor's filters, and with the pages that are waiting for a loader.
func (f *Feed) filteringPays(c *cursor) bool {
	g := c.generation
	for _, filter := range c.filters {
		if filter.WholeTopic() && g.eventsByTopic[filter.Topic] > (g.position-g.from)/4 {
			return false // The topic is so much of the stream that a filter would save little.
		}
	}
	// A short way is as many events of 1 KiB as fit into the older pages, up to 16,384.
	short := uint64(min(g.cache.olderLimit>>10, 16<<10))
	behind, reads := g.cache.ringStart()-c.id, len(c.filters)+len(f.lanes[nearLane].pages)
	if behind > nearIDs { // Readers who are far behind gain nothing from the pages of one who is near.
		reads += len(f.lanes[filteredLane].pages)
	}
	// Each of those reads makes the short way a 64th longer.
	return c.alone || behind > short+short*uint64(reads)/64
}

// readWaiting is [cursor.read] for a caller who does not hold the lock and can wait for a
// page. It does nothing if the cursor's generation has ended.
func (f *Feed) readWaiting(ctx context.Context, c *cursor, through uint64, take func(*entry) bool) error {
	var loan loan
	for {
		f.mu.Lock()
		if !f.inGeneration(*c) || c.read(through, &loan, oneByOne(take)) {
			loan.close()
			f.mu.Unlock()
			return nil
		}
		done := make(chan struct{})
		f.requestPage(c, &loan, func() { close(done) })
		f.mu.Unlock()
		if err := wait.For(ctx, done); err != nil {
			f.mu.Lock()
			loan.close()
			f.mu.Unlock()
			return err
		}
	}
}
