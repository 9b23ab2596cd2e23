package bridge

import (
	"container/list"
	"slices"
	"sort"
	"sync"

	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// A page of the ring ends at either limit, or at an eighth of the ring, which evicts whole pages.
	ringPageEntries = 256
	ringPageBytes   = 128 << 10
	// olderPageIDs is the most ids that an older shared page covers.
	olderPageIDs = 1024
	// pageOverhead is charged for each older page, so that empty ones are bounded too.
	pageOverhead = 256
)

// everything is the filter of the shared pages, which hold the entries of all topics.
var everything subject.Filter

// page holds the entries in (after, through] that its filter selects. It is decoded from the log's [Page].
// A shared page also has the gaps, so an id with no entry there is a message that concerns no reader.
type page struct {
	filter         subject.Filter
	after, through uint64
	entries        []*entry
	tags           []tag // one for each entry
	bytes          int64
	loaded         bool

	// For pages older than the ring:
	generation *generation
	recalls    int           // erasures.recalls when its read began; the page is unusable once that has grown
	maxBytes   int           // to read for a filtered page
	listed     bool          // the page is in cache.older
	use        *list.Element // its place in cache.byUse, once it is loaded
	lane       *lane         // where it was queued for loading
	waiters    waitList      // notified when loading has ended, well or not
	// The lender's lock guards these: how many loans have the page, and the bytes that the lender counts for it.
	borrowers int
	lentBytes int64
}

type pagesByFilter map[subject.Filter]*page

func (p *page) covers(id uint64) bool { return p.after <= id && id < p.through }

// from returns the entries after an id.
func (p *page) from(id uint64) []*entry { return entriesAfter(p.entries, id) }

func entriesAfter(entries []*entry, id uint64) []*entry {
	return entries[sort.Search(len(entries), func(i int) bool { return entries[i].ID > id }):]
}

// cache is the part of a generation that is in memory: a ring of the newest events, and
// older pages that all who are catching up share. The feed's lock guards it.
type cache struct {
	ring      []*page // contiguous; the last one takes new entries, and ends at the position
	ringBytes int64
	ringLimit int64

	// olderMu lets holders of the read lock use the older pages, and ask for more.
	olderMu    sync.Mutex
	older      map[subject.Filter][]*page // each in id order, without overlap; some are not loaded yet
	byUse      list.List                  // those that are loaded, least recently used first
	olderBytes int64
	olderLimit int64
}

func newCache(limit int64, position uint64) *cache {
	c := &cache{ringLimit: limit - limit/4, olderLimit: limit / 4}
	c.clear(position)
	return c
}

func (c *cache) bytes() int64 { return c.ringBytes + c.olderBytes }

// ringStart is the id that the ring's first entry follows.
func (c *cache) ringStart() uint64 { return c.ring[0].after }

// clear forgets every entry, and begins the ring after position. A page that is being
// loaded still serves those who asked for it, who could otherwise starve.
func (c *cache) clear(position uint64) {
	c.ring, c.ringBytes = []*page{{after: position, through: position, loaded: true}}, 0
	for p := range c.olderPages {
		p.listed, p.use = false, nil
	}
	c.older, c.olderBytes = map[subject.Filter][]*page{}, 0
	c.byUse.Init()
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
		open.entries, open.tags = append(open.entries, e), append(open.tags, tagOf(e.Subject))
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

// search returns the index of the first page that ends above an id.
func search(pages []*page, id uint64) int {
	return sort.Search(len(pages), func(i int) bool { return pages[i].through > id })
}

// find returns a filter's page that follows an id below the position, or nil. The page
// may not be loaded yet.
func (c *cache) find(filter subject.Filter, id uint64) *page {
	if id >= c.ringStart() {
		return c.ring[search(c.ring, id)]
	}
	pages := c.older[filter]
	i := search(pages, id)
	if i == len(pages) || !pages[i].covers(id) {
		return nil
	}
	p := pages[i]
	if p.use != nil {
		c.byUse.MoveToBack(p.use)
	}
	return p
}

// reserve adds to the older pages an unloaded one that follows an id. find must have returned nil for that id.
func (c *cache) reserve(filter subject.Filter, id uint64) *page {
	p := &page{filter: filter, after: id, through: c.ringStart(), listed: true, waiters: waitList{}}
	if filter == everything {
		p.through = min(p.through, id+olderPageIDs)
	}
	pages := c.older[filter]
	i := search(pages, id)
	if i < len(pages) {
		p.through = min(p.through, pages[i].after)
	}
	c.older[filter] = slices.Insert(pages, i, p)
	return p
}

// fill completes a reserved page, which may end earlier than was asked.
func (c *cache) fill(p *page, entries []*entry, through uint64) {
	p.entries, p.through, p.loaded, p.bytes = entries, through, true, int64(pageOverhead+len(p.filter.Subject))
	p.tags = make([]tag, len(entries))
	for i, e := range entries {
		p.bytes, p.tags[i] = p.bytes+e.size(), tagOf(e.Subject)
	}
	if !p.listed {
		return
	}
	p.use = c.byUse.PushBack(p)
	c.olderBytes += p.bytes
	for c.olderBytes > c.olderLimit && c.byUse.Len() > 1 {
		c.evict(c.byUse.Front().Value.(*page))
	}
}

// evict takes an older page out of the cache.
func (c *cache) evict(p *page) {
	if p.listed {
		i := search(c.older[p.filter], p.after)
		c.older[p.filter], p.listed = slices.Delete(c.older[p.filter], i, i+1), false
		if len(c.older[p.filter]) == 0 {
			delete(c.older, p.filter)
		}
	}
	if p.use != nil {
		c.byUse.Remove(p.use)
		c.olderBytes -= p.bytes
		p.use = nil
	}
}

func (c *cache) olderPages(yield func(*page) bool) {
	for _, pages := range c.older {
		for _, p := range pages {
			if !yield(p) {
				return
			}
		}
	}
}

// clearRemoved replaces the cached messages that lie in holes by gaps, and leaves the rest.
func (c *cache) clearRemoved(holes *holeList) {
	for _, p := range c.ring {
		freed := holes.clearRemoved(p.entries)
		p.bytes, c.ringBytes = p.bytes-freed, c.ringBytes-freed
	}
	for p := range c.olderPages {
		freed := holes.clearRemoved(p.entries)
		p.bytes, c.olderBytes = p.bytes-freed, c.olderBytes-freed
	}
}

// dropThrough forgets the entries up to an id, which is at most the position.
func (c *cache) dropThrough(id uint64) {
	for _, p := range slices.Collect(c.olderPages) {
		if p.after < id {
			c.evict(p)
		}
	}
	for c.ringStart() < id {
		p := c.ring[0]
		dropped := len(p.entries) - len(p.from(id))
		for _, e := range p.entries[:dropped] {
			p.bytes, c.ringBytes = p.bytes-e.size(), c.ringBytes-e.size()
		}
		p.entries, p.tags, p.after = slices.Delete(p.entries, 0, dropped), p.tags[dropped:], min(id, p.through)
		if p.after == p.through && len(c.ring) > 1 {
			c.ring = slices.Delete(c.ring, 0, 1)
		}
	}
}
