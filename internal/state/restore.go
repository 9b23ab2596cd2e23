package state

import (
	"context"
	"time"
)

// checkEvery is how often an idle journal is checked for damage.
const checkEvery = 2 * time.Second

// upkeep is what checkJournal remembers from one check to the next.
type upkeep struct {
	checkAt time.Time
	// base is the journal's base at the last check. purged is the sequence below which this process has purged the journal.
	base, purged uint64
}

// checkJournal, if it is due, restores the journal from the fold if the journal's first message
// was removed. It also purges the messages that a compaction has made obsolete.
func (t *topic) checkJournal(ctx context.Context) error {
	if time.Now().Before(t.upkeep.checkAt) {
		return nil
	}
	t.upkeep.checkAt = time.Now().Add(checkEvery)
	last := t.journal.last
	if t.condition != sound || last.Restoring {
		return nil
	}
	first, err := t.keeper.store.next(ctx, t.name, last.Base)
	if err != nil {
		return err
	}
	if first.seq != last.Base {
		// Another bridge's compaction may just have moved the base.
		if err := t.sync(ctx); err != nil || t.journal.last.Base != last.Base {
			return err
		}
		if t.fold.evicted {
			return t.load(ctx, t.journal.last) // Without its events, the fold cannot restore the journal.
		}
		return t.restore(ctx, t.journal.last.seq)
	}
	// The purge lags by one check, so that a bridge that is slightly behind need not load again.
	below := min(t.upkeep.base, last.Base)
	if t.upkeep.base = last.Base; below > t.upkeep.purged {
		if err := t.keeper.store.purge(ctx, t.name, below); err != nil {
			return err
		}
		t.upkeep.purged = below
	}
	return nil
}

// restore starts a new journal, if the old one ends at the sequence after. A compaction then fills it from the fold.
func (t *topic) restore(ctx context.Context, after uint64) error {
	t.stopCompaction()
	// An empty, complete fold leaves that compaction nothing to write.
	if err := t.journal.begin(ctx, after, len(t.fold.subjects) > 0 || t.fold.incomplete); err != nil {
		return err
	}
	t.upkeep.base, t.upkeep.purged = 0, 0
	switch t.condition {
	case sound:
		t.logger.Warn("the stored state was removed or went back in time; writing it again from memory")
	case unloaded: // There was no journal to load.
		t.restartTail(ctx)
	default:
		t.logger.Error("part of the stored state is lost; it says complete: false until it is published again")
	}
	t.condition = sound
	return nil
}

// repair replaces a damaged or partial journal with what could be loaded, and records a gap.
func (t *topic) repair(ctx context.Context) error {
	t.fold.apply(&entry{Op: opGap})
	oldBase := t.journal.last.Base // An evicted fold's events are only in the old journal.
	if err := t.restore(ctx, t.journal.last.seq); err != nil {
		t.condition = unloaded
		return err
	}
	return t.startCompaction(ctx, oldBase)
}
