package state

import (
	"context"
	"errors"
)

var errTooMany = errors.New("even without their values, the entities take more memory than limits.max_state_bytes allows")

// account adds the fold's growth to the totals. Past the limit the fold sheds its
// text and goes on, so the journal stays whole and deletes can bring it back under.
func (t *topic) account() error {
	f := t.fold
	grew, grewIndex := f.bytes()-t.counted, f.indexBytes-t.countedIndex
	t.counted, t.countedIndex = f.bytes(), f.indexBytes
	total, index := t.bytes.Add(grew), t.indexBytes.Add(grewIndex)
	if grewIndex > 0 && index > t.maxIndexBytes {
		return errTooMany
	}
	if grew > 0 && total > t.maxBytes && !f.shed {
		t.logger.Warn("the state has passed limits.max_state_bytes, so /state answers 503; raise the limit, or delete entities", "max_state_bytes", t.maxBytes)
		f.shedText()
		t.listings = nil
	}
	return nil
}

// refill reads the text that was shed back from the journal.
func (t *topic) refill(ctx context.Context) error {
	t.endSweep()
	for stored, err := range t.stored(ctx, t.last.Base, t.last.seq) {
		if err != nil {
			return err
		}
		if e := t.fold.textless(&stored); e != nil {
			e.event = stored.Event
		}
	}
	for e := range t.fold.entities {
		if e.event == "" {
			t.loaded = false
			return errTextLost
		}
	}
	t.fold.shed = false
	return nil
}

// halt gives the topic up until ctx ends. The journal stays, and its size stays counted.
func (t *topic) halt(ctx context.Context) {
	t.logger.Error("stopped keeping the state; raise the limit and restart before retention passes the cursor", "error", errTooMany, "cursor", t.last.Cursor)
	t.stopTail()
	t.endSweep()
	t.fold, t.backlog, t.loaded, t.last.Writer = newFold(), backlog{}, false, ""
	t.publishStats()
	for _, r := range t.waiting {
		r.reply <- answer{err: t.overLimit()}
	}
	for {
		select {
		case r := <-t.requests:
			r.reply <- answer{err: t.overLimit()}
		case <-ctx.Done():
			return
		}
	}
}
