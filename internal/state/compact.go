package state

import (
	"context"
	"errors"
	"iter"
)

// compactionSlack keeps a small state from being compacted all the time. It allows only 32
// small records, because a bridge that loads the journal makes a round trip to NATS for each.
const compactionSlack = 32 * minLoadCost

var errJournalLacksEntities = errors.New("the journal no longer holds every live entity; loading it again")

// compaction appends the live entities to the journal again, a record at a time between
// new changes. Everything before its first record can then be purged: deletes, old values and
// records that only move the cursor. Only its last record moves the base, so an earlier crash is harmless.
type compaction struct {
	// base is the sequence of the compaction's first record, and costBefore the journal's LoadCost before that record.
	base       uint64
	costBefore int64
	// Entities with an id above newest were written after base, and need no copy.
	newest uint64
	// next and stop pull from liveEntries.
	next func() (entry, error, bool)
	stop func()
}

// journalTooLarge reports whether this bridge is the writer, and the journal is over about twice
// the state's size. Compacting only then keeps the amortized cost of a change constant.
func (t *topic) journalTooLarge() bool {
	return t.journal.isWriter() && t.journal.last.LoadCost > 2*t.fold.bytes()+compactionSlack
}

// compact starts a compaction that also serves every erasure that waits.
func (t *topic) compact(ctx context.Context) error {
	if err := t.forgetErasedSubjects(ctx); err != nil {
		return err
	}
	return t.startCompaction(ctx, t.journal.last.Base)
}

// startCompaction starts a compaction. If the memory limit made the fold drop its entities' events,
// the compaction reads them from the journal, starting at the sequence from.
func (t *topic) startCompaction(ctx context.Context, from uint64) error {
	var entries []entry
	if t.fold.incomplete {
		entries = []entry{{Op: opIncomplete}}
	}
	next := t.header()
	next.Compacting = true
	// Loading starts at the journal's base, which must be a record's first message. This record is
	// small enough to be one message, so its sequence can become the base.
	if err := t.appendRecord(ctx, entries, next); err != nil {
		return err
	}
	t.compaction = &compaction{base: t.journal.last.seq, costBefore: next.LoadCost, newest: t.fold.newest}
	t.compaction.next, t.compaction.stop = iter.Pull2(t.liveEntries(ctx, from, t.journal.last.seq))
	return nil
}

func (t *topic) stopCompaction() {
	if t.compaction != nil {
		t.compaction.stop()
		t.compaction = nil
	}
}

// take returns about recordBytes of entries for the record whose header is next. If they
// are the last entries, it changes that header to end the compaction.
func (c *compaction) take(next *header) (entries []entry, err error) {
	for size := 0; size < recordBytes; {
		e, err, ok := c.next()
		if err != nil {
			return nil, err
		}
		if !ok {
			next.Base, next.LoadCost, next.Restoring, next.Compacting = c.base, next.LoadCost-c.costBefore, false, false
			break
		}
		entries, size = append(entries, e), size+e.size()
	}
	return entries, nil
}

// liveEntries ranges over entries that rebuild what the fold holds now. The fold may change
// between iterations, and each entry is current when it is yielded.
func (t *topic) liveEntries(ctx context.Context, from, through uint64) iter.Seq2[entry, error] {
	f, c := t.fold, t.compaction
	return func(yield func(entry, error) bool) {
		// Each subject's opSubjectStatus goes first. A bridge that loads the journal must know of a producer's
		// unfinished snapshot before it loads the entities that the snapshot's end will drop.
		for _, s := range f.subjects {
			status := entry{Op: opSubjectStatus, Subject: s.name, ID: s.snapshotStart, Whole: s.completeSinceGap, LostAt: s.lostAt}
			if (s.snapshotStart != 0 || s.completeSinceGap || s.lostAt != 0) && !yield(status, nil) {
				return
			}
		}
		for _, s := range f.subjects {
			for k, l := range s.lost {
				if !yield(l.entry(s, k), nil) {
					return
				}
			}
			for k, e := range s.entities.all {
				if e.id <= c.newest && e.event != "" && !yield(entry{Op: opPut, Subject: s.name, Key: k, ID: e.id, Text: e.event}, nil) {
					return
				}
			}
		}
		if f.evicted {
			t.evictedEntries(ctx, from, through, yield)
		}
	}
}
