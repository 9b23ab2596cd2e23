package bridge

import (
	"context"
	"runtime"
	"slices"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// Pages are loaded in lanes, each with its own loaders, so that a crowd in one lane
// delays nobody in another. Within a lane, readers take turns page by page.
const (
	nearLane     = iota // pages within nearIDs of the ring: short resumes and slow readers
	sharedLane          // shared pages further back
	filteredLane        // filtered pages further back
	tailLane            // pages that the state is waiting for
	laneCount

	// nearIDs is the distance behind the ring, in ids, up to which a page or a cursor counts as near.
	nearIDs = 64 << 10

	// A cursor's filters divide filteredPageBytes equally among their pages, but each gets at least minFilteredPageBytes.
	filteredPageBytes    = 256 << 10
	minFilteredPageBytes = 4 << 10
)

type lanes [laneCount]*lane

// lane holds the pages that wait for a loader: at most one for each reader. The feed's
// lock guards it. A holder of only the read lock must take the cache's olderMu too.
type lane struct {
	loaders  int
	pages    []*page
	notEmpty chan struct{}
}

func newLanes() (l lanes) {
	for i := range l {
		l[i] = &lane{loaders: 2, notEmpty: make(chan struct{}, 1)}
	}
	// A filtered read keeps a core of NATS busy, and NATS may be embedded in this process.
	l[filteredLane].loaders = min(max(runtime.GOMAXPROCS(0)/2, 1), 4)
	return l
}

func (l *lanes) of(p *page, ringStart uint64) *lane {
	switch {
	case ringStart-p.after <= nearIDs:
		return l[nearLane]
	case p.filter == everything:
		return l[sharedLane]
	}
	return l[filteredLane]
}

func (l *lane) push(p *page) {
	l.pages, p.lane = append(l.pages, p), l
	wait.Signal(l.notEmpty)
}

// remove takes a page out of the lane. It reports false if a loader has taken it already.
func (l *lane) remove(p *page) bool {
	i := slices.Index(l.pages, p)
	if i >= 0 {
		l.pages = slices.Delete(l.pages, i, i+1)
	}
	return i >= 0
}

// pop returns the page that has waited longest, or nil.
func (l *lane) pop() *page {
	if len(l.pages) == 0 {
		return nil
	}
	p := l.pages[0]
	l.pages[0] = nil
	if l.pages = l.pages[1:]; len(l.pages) > 0 {
		wait.Signal(l.notEmpty)
	}
	return p
}

// loadPages loads the pages of a lane, until ctx ends.
func (f *Feed) loadPages(ctx context.Context, l *lane) {
	for wait.For(ctx, l.notEmpty) == nil {
		var p *page
		var sameGeneration bool
		_ = f.await(ctx, func() bool {
			if f.detached == nil {
				p = l.pop()
				if sameGeneration = p != nil && p.generation == f.generation; sameGeneration {
					p.recalls = p.generation.erased.recalls
				}
			}
			return f.detached == nil
		})
		if p == nil {
			continue
		}
		if sameGeneration {
			if err := f.loadPage(ctx, p); err != nil {
				f.logger.Debug("could not read a page of the stream", "after", p.after, "error", err)
				_ = wait.Sleep(ctx, retryDelay) // Those who wait will ask again at once.
			}
		}
		f.mu.Lock()
		if !p.loaded {
			p.generation.cache.evict(p)
			p.waiters.notify()
		}
		f.mu.Unlock()
	}
}

func (f *Feed) loadPage(ctx context.Context, p *page) error {
	read, entries, err := f.readPage(ctx, p)
	if err == nil {
		err = f.relistHoles(ctx, p.generation, read)
	}
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if g := f.generation; f.detached == nil && p.generation == g {
		f.logReads++
		g.learn(read, entries)
		g.holes.clearRemoved(entries) // The replica that answered may not have removed them yet.
		g.cache.fill(p, entries, read.Through)
		p.waiters.notify()
	}
	return nil
}

func (f *Feed) readPage(ctx context.Context, p *page) (read Page, entries []*entry, err error) {
	if p.filter == everything {
		if read, err = f.log.Read(ctx, p.after, p.through); err == nil {
			entries = f.decode(p.after, read, nil)
		}
		return read, entries, err
	}
	if read, err = f.log.ReadMatching(ctx, p.filter, p.after, p.through, p.maxBytes); err != nil {
		return read, nil, err
	}
	for _, m := range read.Messages {
		if e := f.entryOf(m, nil); e != nil {
			entries = append(entries, e)
		}
	}
	return read, entries, f.listHolesOf(ctx, p.generation, read)
}
