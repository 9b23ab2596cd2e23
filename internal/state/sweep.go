package state

import (
	"context"
	"errors"
	"iter"
)

// sweepSlack keeps a small state from being swept all the time.
const sweepSlack = 4 << 20

var errTextLost = errors.New("the journal no longer holds every live entity; loading it again")

// sweep writes the live entities to the journal again, a record at a time between
// the changes, so that all before its first record can go: deletes, old values and
// checkpoints. Until its last record moves the base, it has changed nothing, so
// a crash at any point is harmless.
type sweep struct {
	base         uint64
	weightBefore int64
	next         func() (entry, error, bool)
	stop         func()
}

// needsSweep holds the journal to a multiple of the state, at a cost in proportion to the changes.
func (t *topic) needsSweep() bool {
	return t.isWriter() && t.last.Weight > 2*t.fold.bytes()+sweepSlack
}

func (t *topic) beginSweep(ctx context.Context) error { return t.beginSweepFrom(ctx, t.last.Base) }

// beginSweepFrom takes any text that the fold has shed from the journal, starting at a sequence.
func (t *topic) beginSweepFrom(ctx context.Context, from uint64) error {
	var entries []entry
	if t.fold.missed {
		entries = []entry{{Op: opIncomplete}}
	}
	weightBefore := t.last.Weight
	// The record is so small that it is one message, which loading can start at.
	if err := t.append(ctx, entries, t.last.header); err != nil {
		return err
	}
	t.fold.sweep++
	t.sweep = &sweep{base: t.last.seq, weightBefore: weightBefore}
	t.sweep.next, t.sweep.stop = iter.Pull2(t.restate(ctx, from, t.last.seq))
	return nil
}

func (t *topic) endSweep() {
	if t.sweep != nil {
		t.sweep.stop()
		t.sweep = nil
	}
}

// take returns about a record's worth of entries, and whether they are the last.
func (s *sweep) take() (entries []entry, done bool, err error) {
	for size := 0; size < recordBytes; {
		e, err, ok := s.next()
		if err != nil || !ok {
			return entries, !ok, err
		}
		entries, size = append(entries, e), size+e.size()
	}
	return entries, false, nil
}

// restate ranges over what the fold holds from before the sweep. The fold changes
// between steps, which ranging over a map allows: each entry is true when it is yielded.
func (t *topic) restate(ctx context.Context, from, through uint64) iter.Seq2[entry, error] {
	f := t.fold
	return func(yield func(entry, error) bool) {
		// Marks go first: a loader must know of an open snapshot before it holds what that will drop.
		for name, s := range f.subjects {
			if (s.start != 0 || s.whole) && !yield(entry{Op: opMarks, Subject: name, ID: s.start, Whole: s.whole}, nil) {
				return
			}
		}
		for name, s := range f.subjects {
			for k, e := range s.entities {
				if e.sweep == f.sweep || e.event == "" {
					continue
				}
				e.sweep = f.sweep
				if !yield(entry{Op: opPut, Subject: name, Key: string(k[:]), ID: e.id, Event: e.event}, nil) {
					return
				}
			}
		}
		if !f.shed {
			return
		}
		for stored, err := range t.stored(ctx, from, through) {
			if err != nil {
				yield(entry{}, err)
				return
			}
			if e := f.textless(&stored); e != nil && e.sweep != f.sweep {
				e.sweep = f.sweep
				if !yield(stored, nil) {
					return
				}
			}
		}
		for e := range f.entities {
			if e.sweep != f.sweep {
				t.loaded = false
				yield(entry{}, errTextLost)
				return
			}
		}
	}
}
