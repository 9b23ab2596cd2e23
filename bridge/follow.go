package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

// Attach, Append and Detach make the hub the log's follower.

func (h *hub) Attach(ctx context.Context, a port.Attachment) error {
	if h.hooks.Resume != nil {
		if err := h.hooks.Resume(ctx); err != nil {
			return err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.history.serial == 0 || a.Break != port.Unbroken {
		h.restart(a)
	}
	h.history.last = max(h.history.last, a.Last)
	h.detached = nil
	h.signalMoved()
	return nil
}

// restart begins a new history, and tells every subscriber that the old one broke.
func (h *hub) restart(a port.Attachment) {
	h.history = history{serial: h.history.serial + 1, began: time.Now(), epoch: a.Epoch, origin: a.Origin, from: a.From, last: a.Last}
	h.position = a.From
	h.cache.reset(a.From)
	h.rejected.forgetAfter(a.From)

	cause := causeRolledBack
	if a.Break == port.StreamReplaced {
		cause = causeReplaced
	}
	for s := range h.sessions {
		h.stats.CatchingUp -= len(s.behind)
		s.behind = nil
		for _, c := range s.cursors {
			c.live, c.at, c.excused = true, a.From, 0
			c.announce(a.Last, cause, s.push)
		}
		if a.Break == port.StreamReplaced {
			s.push(port.Item{Kind: port.Replaced})
		}
	}
}

func (h *hub) Detach(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.detached = cause
	h.signalMoved()
}

func (h *hub) Append(p port.Page) {
	var rejected uint64
	// The position is read without the lock, as only this goroutine changes it.
	entries := h.catalog.decodePage(h.position, p, func(m port.Message, why error) {
		rejected++
		h.rejected.add(m, why)
	})

	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.Rejected += rejected
	h.learn(p, entries)
	h.cache.append(entries, p.Through)
	h.position = p.Through
	for _, e := range entries {
		if e.isGap() {
			h.fanOutGap(e)
		} else {
			h.stats.EventsIn++
			h.index.fanOut(e)
		}
	}
	h.signalMoved()
}

// fanOutGap concerns every live cursor: nobody can know whose events were removed.
func (h *hub) fanOutGap(gap *entry) {
	for s := range h.sessions {
		for _, c := range s.cursors {
			if c.takes(gap) {
				c.cross(gap, s.push)
			}
		}
	}
}
