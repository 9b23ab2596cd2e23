package feed

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

// Attach implements [port.Follower].
func (f *Feed) Attach(_ context.Context, a port.Attachment) error {
	f.Lock()
	defer f.Unlock()
	if f.history.began.IsZero() || a.Break != port.Unbroken {
		f.history.cache.clear(0)
		f.history = &history{
			began: time.Now(), epoch: a.Epoch, origin: a.Origin, from: a.From, position: a.From, last: a.Last,
			cache: newCache(f.opts.CacheBytes, a.From),
		}
		f.rejected.forgetAfter(a.From)
		if a.Break == port.StreamReplaced {
			f.listener.Restarted(Replaced)
		} else {
			f.listener.Restarted(RolledBack)
		}
	}
	f.history.last = max(f.history.last, a.Last)
	f.detached = nil
	f.signalChange()
	return nil
}

// Detach implements [port.Follower].
func (f *Feed) Detach(cause error) {
	f.Lock()
	defer f.Unlock()
	f.detached = cause
	f.signalChange()
}

// Append implements [port.Follower].
func (f *Feed) Append(p port.Page) {
	var rejected uint64
	// Only this goroutine changes the history and its position, so it reads them without the lock.
	h := f.history
	entries := f.decode(h.position, p, func(m port.Message, why error) {
		rejected++
		f.rejected.add(m, why)
	})

	f.Lock()
	defer f.Unlock()
	f.stats.Rejected += rejected
	for _, e := range entries {
		if e.Kind == Valid {
			f.stats.EventsIn++
		}
	}
	h.learn(p, entries)
	h.cache.append(entries, p.Through)
	h.position = p.Through
	f.listener.Appended(entries)
	f.signalChange()
}

// learn notes what a page shows about the log.
func (h *history) learn(p port.Page, entries []*Entry) {
	h.first = max(h.first, p.First)
	h.last = max(h.last, p.Last, p.Through)
	for _, e := range entries {
		if e.IsGap() {
			h.lastGap = max(h.lastGap, e.ID)
		}
	}
}
