package feed

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/port"
)

// pageLoaders bounds the reads of the log in flight, however many are catching up.
const pageLoaders = 4

// loadQueue holds the pages that wait for a loader: at most one for each reader.
// The feed's lock guards it.
type loadQueue struct {
	pages    []*page
	notEmpty chan struct{}
}

func newLoadQueue() *loadQueue { return &loadQueue{notEmpty: make(chan struct{}, 1)} }

func (q *loadQueue) push(p *page) {
	q.pages = append(q.pages, p)
	q.signal()
}

// pop returns the page that has waited longest, or nil.
func (q *loadQueue) pop() *page {
	if len(q.pages) == 0 {
		return nil
	}
	p := q.pages[0]
	q.pages[0] = nil
	if q.pages = q.pages[1:]; len(q.pages) > 0 {
		q.signal()
	}
	return p
}

func (q *loadQueue) signal() {
	select {
	case q.notEmpty <- struct{}{}:
	default:
	}
}

// loadPages loads the pages that cursors ask for, until ctx ends.
func (f *Feed) loadPages(ctx context.Context) {
	for {
		select {
		case <-f.loads.notEmpty:
		case <-ctx.Done():
			return
		}
		var p *page
		var current bool
		_ = f.await(ctx, func() bool {
			if f.detached == nil {
				p = f.loads.pop()
				current = p != nil && p.history == f.history
			}
			return f.detached == nil
		})
		if current {
			f.loadPage(ctx, p)
		}
		if p != nil {
			f.finishLoad(p)
		}
	}
}

func (f *Feed) loadPage(ctx context.Context, p *page) {
	read, err := f.opts.Log.Read(ctx, p.after, p.through)
	if err != nil {
		f.opts.Logger.Debug("could not read a page of the stream", "after", p.after, "error", err)
		_ = port.Sleep(ctx, retryDelay) // Those who wait will ask again at once.
		return
	}
	entries := f.decode(p.after, read, func(port.Message, error) {})

	f.Lock()
	defer f.Unlock()
	if f.detached == nil && p.history == f.history {
		f.stats.LogReads++
		f.history.learn(read, entries)
		f.history.cache.fill(p, entries, read.Through)
		p.notify()
	}
}

// finishLoad drops a page that could not be loaded, so that its waiters ask again.
func (f *Feed) finishLoad(p *page) {
	f.Lock()
	defer f.Unlock()
	if !p.loaded {
		p.history.cache.evict(p)
		p.notify()
	}
}

func (p *page) notify() {
	for _, done := range p.waiters {
		done()
	}
	p.waiters = nil
}
