package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	// pageReaders bounds the reads of the log in flight, however many are catching up.
	pageReaders = 4
	retryDelay  = 200 * time.Millisecond
)

// readPages reads requested pages from the log until the bridge stops.
func (h *hub) readPages() {
	for {
		select {
		case <-h.cache.wanted:
		case <-h.ctx.Done():
			return
		}
		var p *page
		var after, through uint64
		// Replay pauses with the follower: it resumes only once revocations are loaded.
		err := h.await(h.ctx, func() bool {
			if h.detached != nil {
				return false
			}
			if p = h.cache.takeUnread(); p != nil {
				after, through = p.after, p.through
			}
			return true
		})
		if err == nil && p != nil {
			h.readPage(p, after, through)
		}
	}
}

func (h *hub) readPage(p *page, after, through uint64) {
	var entries []*entry
	read, err := h.log.Read(h.ctx, after, through)
	if err == nil {
		entries = h.catalog.decodePage(after, read, func(port.Message, error) {})
	} else {
		h.opts.Logger.Debug("could not read a page of the stream", "after", after, "error", err)
		_ = sleep(h.ctx, retryDelay) // those who wait ask again at once
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil || h.detached != nil || p.era != h.cache.era {
		h.cache.drop(p)
		return
	}
	h.stats.LogReads++
	h.learn(read, entries)
	h.cache.fill(p, entries, read.Through)
}

// learn notes what a page shows about the log. The caller holds the lock.
func (h *hub) learn(p port.Page, entries []*entry) {
	h.history.first = max(h.history.first, p.First)
	h.history.last = max(h.history.last, p.Last, p.Through)
	for _, e := range entries {
		if e.isGap() {
			h.history.lastGap = max(h.history.lastGap, e.ID)
		}
	}
}

// past returns where a cursor goes on after a gap. Retention may have removed far
// more than the one page that showed it. The caller holds the lock.
func (h *hub) past(gap *entry) uint64 {
	if gap.hole {
		return gap.ID
	}
	return max(gap.ID, min(h.history.first-1, h.cache.ring[0].after))
}

// awaitPage waits for the page that continues a cursor below the position, and
// calls use with it under the lock. It does nothing, and returns nil, once the
// history with the serial has ended.
func (h *hub) awaitPage(ctx context.Context, serial int, cursor uint64, use func(*page)) error {
	var held *page
	for {
		h.mu.Lock()
		if h.history.serial != serial {
			h.mu.Unlock()
			return nil
		}
		if p := h.cache.loaded(cursor, held); p != nil {
			use(p)
			h.mu.Unlock()
			return nil
		}
		done := make(chan struct{})
		held = h.cache.request(cursor, func() { close(done) })
		h.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
