package bridge

import (
	"container/list"
	"slices"
	"sort"
)

const (
	ringPageEntries = 256
	ringPageBytes   = 128 << 10
	// olderPageIDs is how many ids one read of the log asks for.
	olderPageIDs = 1024
	// pageOverhead is charged for each older page, so that empty ones are bounded too.
	pageOverhead = 256
)

// page accounts for the ids in (after, through]. An id with no entry was a message
// that is not an event.
type page struct {
	after, through uint64
	entries        []*entry
	bytes          int64

	// For pages older than the ring:
	use     *list.Element // the page's place in cache.byUse, once it has been read
	waiters []func()      // called under the hub's lock when the read has ended, well or not
	listed  bool          // in cache.older
	loaded  bool
	era     int
}

func (p *page) covers(cursor uint64) bool { return p.after <= cursor && cursor < p.through }

// from returns the entries after cursor.
func (p *page) from(cursor uint64) []*entry {
	return p.entries[sort.Search(len(p.entries), func(i int) bool { return p.entries[i].ID > cursor }):]
}

// cache is the part of the log that is in memory: a ring of the newest events, and
// older pages that all who are catching up share. The hub's lock guards it.
type cache struct {
	ring      []*page // contiguous; the last one is open and ends at the position
	ringBytes int64
	ringLimit int64

	older      []*page   // in id order, without overlap; some are still to be read
	byUse      list.List // those that are loaded, least recently used first
	olderBytes int64
	olderLimit int64
	unread     []*page       // waiting for a reader, at most one for each session and tail
	wanted     chan struct{} // tells the readers that unread is not empty

	era int // counts the resets, to disown pages from before one
}

func newCache(limit int64) cache {
	return cache{ringLimit: limit - limit/4, olderLimit: limit / 4, wanted: make(chan struct{}, 1)}
}

// empty forgets every entry, and begins the ring after position. Reads that were
// already asked for still serve those who asked, who could otherwise starve.
func (c *cache) empty(position uint64) {
	c.ring, c.ringBytes = []*page{{after: position, through: position, loaded: true}}, 0
	for _, p := range c.older {
		p.listed, p.use = false, nil
	}
	c.older, c.olderBytes = nil, 0
	c.byUse.Init()
}

// reset is empty for a new history, which no page of the old one may serve.
func (c *cache) reset(position uint64) {
	c.empty(position)
	c.era++
	for _, p := range c.unread {
		p.notify()
	}
	c.unread = nil
}

// append extends the ring through an id.
func (c *cache) append(entries []*entry, through uint64) {
	open := c.ring[len(c.ring)-1]
	for _, e := range entries {
		if len(open.entries) == ringPageEntries || open.bytes > min(ringPageBytes, c.ringLimit/8) {
			open = &page{after: open.through, loaded: true}
			c.ring = append(c.ring, open)
		}
		size := e.size()
		open.entries = append(open.entries, e)
		open.through = e.ID
		open.bytes += size
		c.ringBytes += size
	}
	open.through = through
	for c.ringBytes > c.ringLimit && len(c.ring) > 1 {
		c.ringBytes -= c.ring[0].bytes
		c.ring[0] = nil
		c.ring = c.ring[1:]
	}
}

func search(pages []*page, cursor uint64) int {
	return sort.Search(len(pages), func(i int) bool { return pages[i].through > cursor })
}

// find returns the page that continues a cursor which is below the position, or
// nil. The page may not be loaded yet.
func (c *cache) find(cursor uint64) *page {
	if cursor >= c.ring[0].after {
		return c.ring[search(c.ring, cursor)]
	}
	i := search(c.older, cursor)
	if i == len(c.older) || !c.older[i].covers(cursor) {
		return nil
	}
	p := c.older[i]
	if p.use != nil {
		c.byUse.MoveToBack(p.use)
	}
	return p
}

// request has the page that continues a cursor read, unless it is on its way
// already, and calls done when that has ended.
func (c *cache) request(cursor uint64, done func()) *page {
	p := c.find(cursor)
	if p == nil {
		p = &page{after: cursor, through: min(cursor+olderPageIDs, c.ring[0].after), listed: true, era: c.era}
		i := search(c.older, cursor)
		if i < len(c.older) {
			p.through = min(p.through, c.older[i].after)
		}
		c.older = slices.Insert(c.older, i, p)
		c.unread = append(c.unread, p)
		c.signal()
	}
	p.waiters = append(p.waiters, done)
	return p
}

func (c *cache) signal() {
	select {
	case c.wanted <- struct{}{}:
	default:
	}
}

// takeUnread returns the page that has waited longest for a reader, or nil.
func (c *cache) takeUnread() *page {
	if len(c.unread) == 0 {
		return nil
	}
	p := c.unread[0]
	c.unread[0] = nil
	if c.unread = c.unread[1:]; len(c.unread) > 0 {
		c.signal()
	}
	return p
}

// fill completes a requested page, which may end earlier than was asked.
func (c *cache) fill(p *page, entries []*entry, through uint64) {
	p.entries, p.through, p.loaded, p.bytes = entries, through, true, pageOverhead
	for _, e := range entries {
		p.bytes += e.size()
	}
	p.notify()
	if !p.listed {
		return
	}
	p.use = c.byUse.PushBack(p)
	c.olderBytes += p.bytes
	for c.olderBytes > c.olderLimit && c.byUse.Len() > 1 {
		c.drop(c.byUse.Front().Value.(*page))
	}
}

// drop takes an older page out of the cache. Those who wait for it ask again.
func (c *cache) drop(p *page) {
	if p.listed {
		i := search(c.older, p.after)
		c.older, p.listed = slices.Delete(c.older, i, i+1), false
	}
	if p.use != nil {
		c.byUse.Remove(p.use)
		c.olderBytes -= p.bytes
		p.use = nil
	}
	p.notify()
}

func (p *page) notify() {
	for _, done := range p.waiters {
		done()
	}
	p.waiters = nil
}

// loaded returns the loaded page that continues a cursor, or nil. held is the page
// that the cursor last waited for: it serves even if it was evicted meanwhile, so
// that a cache too small for all its readers still lets each move on.
func (c *cache) loaded(cursor uint64, held *page) *page {
	if p := c.find(cursor); p != nil && p.loaded {
		return p
	}
	if held != nil && held.loaded && held.era == c.era && held.covers(cursor) {
		return held
	}
	return nil
}
