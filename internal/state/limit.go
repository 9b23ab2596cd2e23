package state

import (
	"context"
	"errors"
)

var errIndexTooLarge = errors.New("even without their values, the entities take more memory than limits.max_state_bytes allows")

// account adds the fold's growth to the totals. Past the limit, the fold evicts its events
// but keeps applying changes. So the journal misses nothing, and deletes can shrink the state again.
func (t *topic) account() error {
	f := t.fold
	grew, grewIndex := f.bytes()-t.counted, f.indexBytes-t.countedIndex
	t.counted, t.countedIndex = f.bytes(), f.indexBytes
	total, index := t.bytes.Add(grew), t.indexBytes.Add(grewIndex)
	if grewIndex > 0 && index > t.maxIndexBytes {
		return errIndexTooLarge
	}
	if grew > 0 && total > t.maxBytes && !f.evicted {
		t.logger.Warn("the state has passed limits.max_state_bytes, so /state answers 503; raise the limit, or delete entities", "max_state_bytes", t.maxBytes)
		f.evictEvents()
		t.resultCache = nil
	}
	return nil
}

// reloadEvents reads the evicted events back from the journal.
func (t *topic) reloadEvents(ctx context.Context) error {
	t.stopCompaction()
	for stored, err := range t.stored(ctx, t.last.Base, t.last.seq) {
		if err != nil {
			return err
		}
		if e := t.fold.findEvicted(&stored); e != nil {
			e.event = stored.Event
		}
	}
	for e := range t.fold.entities {
		if e.event == "" {
			t.loaded = false
			return errEventsLost
		}
	}
	t.fold.evicted = false
	return nil
}

// halt stops folding and refuses requests until ctx ends. The topic's size still counts towards the limit.
func (t *topic) halt(ctx context.Context) {
	t.logger.Error("stopped keeping the state; raise the limit and restart before retention passes the cursor", "error", errIndexTooLarge, "cursor", t.last.Cursor)
	t.stopTail()
	t.stopRevalidation()
	t.stopCompaction()
	t.fold.finishScan()
	t.fold, t.backlog, t.loaded, t.last.Writer = newFold(""), backlog{}, false, ""
	t.publishStats()
	for _, r := range t.waiting {
		r.finish(t.overLimit())
	}
	for {
		select {
		case r := <-t.requests:
			r.finish(t.overLimit())
		case <-ctx.Done():
			return
		}
	}
}
