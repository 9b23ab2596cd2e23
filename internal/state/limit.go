package state

import (
	"context"
	"errors"
	"hash/crc32"
)

var errOverheadTooLarge = errors.New("even without their values, the entities take more memory than limits.max_state_bytes allows")

// account adds the fold's growth to the budget's totals. Past the limit, the fold evicts its events
// but keeps applying changes. So the journal misses nothing, and deletes can shrink the state again.
func (t *topic) account() error {
	f, budget := t.fold, t.keeper.Budget
	growth, overheadGrowth := f.bytes()-t.counted, f.overheadBytes-t.countedOverhead
	t.counted, t.countedOverhead = f.bytes(), f.overheadBytes
	total, overhead := budget.bytes.Add(growth), budget.overheadBytes.Add(overheadGrowth)
	if overheadGrowth > 0 && overhead > budget.maxOverheadBytes {
		return errOverheadTooLarge
	}
	if growth > 0 && total > budget.maxBytes && !f.evicted {
		t.logger.Warn("the state has passed limits.max_state_bytes, so /state answers 503; raise the limit, or delete entities", "max_state_bytes", budget.maxBytes)
		f.evictEvents()
		t.resultCache = nil
	}
	return nil
}

// evictEvents frees the entities' events, which the journal still has. The fold still knows which entities are live.
func (f *fold) evictEvents() {
	f.finishScan()
	f.evicted = true
	for _, s := range f.subjects {
		for k, e := range s.entities.all {
			s.entities.set(k, e.evicted())
		}
	}
}

// findEvicted returns the entity whose evicted event is in the stored entry.
func (f *fold) findEvicted(stored *entry) (_ entity, found bool) {
	s := f.subjects[stored.Subject]
	if stored.Op != opPut || s == nil {
		return entity{}, false
	}
	e, found := s.entities.get(stored.Key)
	return e, found && e.id == stored.ID && e.event == "" && e.checksum == crc32.ChecksumIEEE([]byte(stored.Text))
}

// anyEntity reports whether one of the fold's entities matches.
func (f *fold) anyEntity(match func(entity) bool) bool {
	for _, s := range f.subjects {
		for _, e := range s.entities.all {
			if match(e) {
				return true
			}
		}
	}
	return false
}

// evictedEntries yields a put for each entity of an evicted fold, as read from between two sequences
// of the journal. It skips the entities that were written after the compaction began.
func (t *topic) evictedEntries(ctx context.Context, from, through uint64, yield func(entry, error) bool) {
	f, c, copied := t.fold, t.compaction, map[uint64]bool{}
	for stored, err := range t.journal.entries(ctx, from, through) {
		if err != nil {
			yield(entry{}, err)
			return
		}
		if _, found := f.findEvicted(&stored); found && !copied[stored.ID] {
			if copied[stored.ID] = true; !yield(stored, nil) {
				return
			}
		}
	}
	if f.anyEntity(func(e entity) bool { return e.id <= c.newest && !copied[e.id] }) {
		t.condition = unloaded
		yield(entry{}, errJournalLacksEntities)
	}
}

// reloadEvents reads the evicted events back from the journal.
func (t *topic) reloadEvents(ctx context.Context) error {
	t.stopCompaction()
	f := t.fold
	for stored, err := range t.journal.entries(ctx, t.journal.last.Base, t.journal.last.seq) {
		if err != nil {
			return err
		}
		if e, found := f.findEvicted(&stored); found {
			e.event = stored.Text
			f.subjects[stored.Subject].entities.set(stored.Key, e)
		}
	}
	if f.anyEntity(func(e entity) bool { return e.event == "" }) {
		t.condition = unloaded
		return errJournalLacksEntities
	}
	f.evicted = false
	return nil
}

// halt stops folding and refuses requests until ctx ends. The topic's size still counts towards the limit.
func (t *topic) halt(ctx context.Context) {
	t.logger.Error("stopped keeping the state; raise the limit and restart before retention passes the cursor", "error", errOverheadTooLarge, "cursor", t.journal.last.Cursor)
	t.stopTail()
	t.stopRevalidation()
	t.stopCompaction()
	t.fold.finishScan()
	t.fold, t.backlog, t.condition, t.journal.last.Writer = newFold(""), backlog{}, unloaded, ""
	t.publishStats()
	refused := t.keeper.overLimit()
	for _, r := range t.requests {
		r.finish(refused)
	}
	for _, e := range t.erasures {
		e.done <- refused
	}
	for {
		select {
		case r := <-t.newRequests:
			r.finish(refused)
		case e := <-t.newErasures:
			e.done <- refused
		case <-ctx.Done():
			return
		}
	}
}
