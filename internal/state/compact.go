package state

import (
	"context"
	"errors"
	"iter"
)

// compactionSlack keeps a small state from being compacted all the time. It allows 32
// small records, each of which costs a bridge that starts a round trip to NATS.
const compactionSlack = 32 * minLoadCost

var errEventsLost = errors.New("the journal no longer holds every live entity; loading it again")

// compaction appends the live entities to the journal again, a record at a time between
// new changes. Everything before its first record can then be purged: deletes, old values
// and checkpoints. Only its last record moves the base, so an earlier crash is harmless.
type compaction struct {
	base       uint64
	costBefore int64
	next       func() (entry, error, bool)
	stop       func()
}

// needsCompaction keeps the journal within about twice the state's size, so compaction costs a constant per change.
func (t *topic) needsCompaction() bool {
	return t.compactionWanted || t.isWriter() && t.last.LoadCost > 2*(t.fold.bytes()+t.fold.rejections.bytes)+compactionSlack
}

// startCompaction starts a compaction that reads any evicted events from the journal, from the given sequence on.
func (t *topic) startCompaction(ctx context.Context, from uint64) error {
	var entries []entry
	if t.fold.incomplete {
		entries = []entry{{Op: opIncomplete}}
	}
	costBefore := t.last.LoadCost
	// This record is small enough to be a single message, so it can become the base.
	if err := t.appendRecord(ctx, entries, t.last.header); err != nil {
		return err
	}
	t.fold.generation++
	t.compactionWanted = false
	t.compaction = &compaction{base: t.last.seq, costBefore: costBefore}
	t.compaction.next, t.compaction.stop = iter.Pull2(t.liveEntries(ctx, from, t.last.seq))
	return nil
}

func (t *topic) stopCompaction() {
	if t.compaction != nil {
		t.compaction.stop()
		t.compaction = nil
	}
}

// take returns about one record of entries, and whether they are the last.
func (s *compaction) take() (entries []entry, done bool, err error) {
	for size := 0; size < recordBytes; {
		e, err, ok := s.next()
		if err != nil || !ok {
			return entries, !ok, err
		}
		entries, size = append(entries, e), size+e.size()
	}
	return entries, false, nil
}

// liveEntries ranges over entries that rebuild what the fold held before the compaction. The fold
// may change between iterations, as Go maps allow. Each entry is current when it is yielded.
func (t *topic) liveEntries(ctx context.Context, from, through uint64) iter.Seq2[entry, error] {
	f := t.fold
	return func(yield func(entry, error) bool) {
		// Statuses go first, so that a loader knows of an open snapshot before it loads the entities that its end drops.
		for name, s := range f.subjects {
			if (s.snapshotStart != 0 || s.complete) && !yield(entry{Op: opSubjectStatus, Subject: name, ID: s.snapshotStart, Whole: s.complete}, nil) {
				return
			}
		}
		for e := range f.rejections.entries {
			if !yield(e, nil) {
				return
			}
		}
		for name, s := range f.subjects {
			for k, e := range s.entities {
				if e.generation == f.generation || e.event == "" {
					continue
				}
				e.generation = f.generation
				if !yield(entry{Op: opPut, Subject: name, Key: string(k[:]), ID: e.id, Event: e.event}, nil) {
					return
				}
			}
		}
		if !f.evicted {
			return
		}
		for stored, err := range t.stored(ctx, from, through) {
			if err != nil {
				yield(entry{}, err)
				return
			}
			if e := f.findEvicted(&stored); e != nil && e.generation != f.generation {
				e.generation = f.generation
				if !yield(stored, nil) {
					return
				}
			}
		}
		for e := range f.entities {
			if e.generation != f.generation {
				t.loaded = false
				yield(entry{}, errEventsLost)
				return
			}
		}
	}
}
