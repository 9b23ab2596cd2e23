package bridge

import (
	"maps"
	"sync"

	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// maxLoanBytes bounds the pages that a reader keeps while it waits for another. A
	// cursor whose filters need more reads the shared pages instead.
	maxLoanBytes = 1 << 20
	// maxLentBytes bounds the pages in all loans of a feed. Beyond it, readers have only the cache.
	maxLentBytes = 32 << 20
)

// loan is the pages that a reader last asked for. They serve that reader even if the
// cache has evicted them meanwhile, so that each reader moves on however small the
// cache is, up to maxLentBytes. A reader has one loan for all its cursors, and must close it.
type loan struct {
	lender *lender
	pages  pagesByFilter // all are loaded

	// While the loan is pending:
	list    waitList // the list that it is on
	awaited *page    // nil if it waits for a check for erasures
	done    func()   // called under the feed's lock when the wait ends
}

// pending reports whether the reader is waiting for what it asked for.
func (l *loan) pending() bool { return l.list != nil }

// giveBack gives the pages back, unless one is still being loaded. The read lock is enough.
func (l *loan) giveBack() {
	if !l.pending() {
		l.replace(nil)
	}
}

// giveBackAllButEmptyLossPages is for a reader that is still behind. It keeps only the empty [subject.NoSubject] pages, which
// show that no loss of a whole topic was declared. They cost little and last up to the ring. Without them, each
// further page of events would take two reads.
func (l *loan) giveBackAllButEmptyLossPages() {
	if l.pending() || len(l.pages) == 0 {
		return
	}
	kept := maps.Clone(l.pages)
	maps.DeleteFunc(kept, func(f subject.Filter, p *page) bool { return f != subject.NoSubject(f.Topic) || len(p.entries) > 0 })
	l.replace(kept)
}

// close gives the pages back and stops waiting. A page that nobody else waits for is not
// read, unless a loader has begun. The caller holds the lock.
func (l *loan) close() {
	delete(l.list, l)
	if p := l.awaited; p != nil && len(p.waiters) == 0 && p.lane.remove(p) {
		p.generation.cache.evict(p)
	}
	l.replace(nil)
	*l = loan{}
}

// replace makes pages the content of the loan. If they would exceed maxLentBytes, it
// leaves the loan empty and reports false.
func (l *loan) replace(pages pagesByFilter) bool {
	if len(l.pages)+len(pages) == 0 {
		return true
	}
	l.lender.mu.Lock()
	defer l.lender.mu.Unlock()
	l.lender.takeBack(l.pages)
	l.pages = nil
	for _, p := range pages {
		l.lender.lend(p)
	}
	if l.lender.bytes > maxLentBytes {
		l.lender.takeBack(pages)
		return false
	}
	l.pages = pages
	return true
}

// add puts one more page into the loan, if that stays within maxLentBytes.
func (l *loan) add(p *page) {
	l.lender.mu.Lock()
	defer l.lender.mu.Unlock()
	if p.borrowers == 0 && l.lender.bytes+p.bytes > maxLentBytes {
		return
	}
	if l.pages == nil {
		l.pages = pagesByFilter{}
	}
	l.lender.lend(p)
	l.pages[p.filter] = p
}

// lender counts the bytes of the pages in a feed's loans. A page that is in several counts once.
type lender struct {
	mu    sync.Mutex
	bytes int64
}

func (l *lender) lend(p *page) {
	if p.borrowers++; p.borrowers == 1 {
		p.lentBytes = p.bytes
		l.bytes += p.lentBytes
	}
}

func (l *lender) takeBack(pages pagesByFilter) {
	for _, p := range pages {
		if p.borrowers--; p.borrowers == 0 {
			l.bytes -= p.lentBytes
		}
	}
}

// waitList holds the loans that wait for one page, or for a check for erasures.
type waitList map[*loan]struct{}

// notify ends their wait, and lends them the page if it was loaded. The caller holds the lock.
func (w waitList) notify() {
	for l := range w {
		if p := l.awaited; p != nil && p.loaded {
			l.add(p)
		}
		done := l.done
		l.list, l.awaited, l.done = nil, nil, nil
		done()
	}
	clear(w)
}
