package state

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"
)

// sync brings the fold level with the journal. If the journal has lost what the
// fold holds, it does the reverse.
func (t *topic) sync(ctx context.Context) error {
	last, err := t.store.last(ctx, t.topic)
	switch {
	case err != nil:
		return err
	case t.loaded && last.seq == t.last.seq && last.Tag == t.last.Tag:
		return nil
	case t.usable() && !t.fold.shed && last.N < t.last.N:
		return t.restore(ctx, last.seq)
	}
	t.endSweep()
	if t.loaded && last.N > t.last.N {
		if err := t.follow(ctx, last); !errors.Is(err, errBroken) {
			return err
		}
	}
	return t.load(ctx, last)
}

// follow applies the messages from the fold's through last.
func (t *topic) follow(ctx context.Context, last message) error {
	messages := t.store.messages(ctx, t.topic, t.last.seq+1, last.seq)
	if last.Prev == t.last.Tag {
		messages = func(yield func(message, error) bool) { yield(last, nil) }
	}
	defer t.align(ctx)
	for m, err := range messages {
		if err != nil {
			return err
		}
		// A journal that another bridge began anew holds that bridge's fold, which may differ.
		if m.Prev != t.last.Tag || m.Base == m.seq && m.Writer != t.name {
			return errBroken
		}
		entries, err := t.parts.add(m)
		if err != nil {
			return err
		}
		if err := t.commit(m, entries); err != nil {
			return err
		}
		t.unfinished = t.unfinished && m.Restoring
		if !t.damaged {
			t.progressAt = time.Now()
		}
		if slices.ContainsFunc(entries, func(e entry) bool { return e.Op == opRestart }) {
			t.retail(ctx)
		}
	}
	return nil
}

// load replays the journal from its base into a new fold. A break fails the first
// try, as a sweep may just have moved the base. At the second it is damage, and
// what is left is loaded.
func (t *topic) load(ctx context.Context, last message) error {
	t.stopTail()
	t.loaded, t.unfinished, t.damaged = false, last.Restoring, false
	t.fold, t.last, t.parts, t.backlog, t.stretches = newFold(), message{}, assembler{}, backlog{}, nil
	t.oldBase, t.purged, t.listings = 0, 0, nil
	if err := t.account(); err != nil {
		return err
	}
	if last.seq == 0 {
		return t.restore(ctx, 0)
	}
	base := max(last.Base, 1)
	for m, err := range t.store.messages(ctx, t.topic, base, last.seq) {
		if err != nil {
			return err
		}
		entries, err := t.parts.add(m)
		if err != nil || m.Tag == "" || m.seq != base && (t.last.seq == 0 || m.Prev != t.last.Tag) {
			if t.brokenBase != base {
				t.brokenBase = base
				return errBroken
			}
			t.damaged = true
		}
		if m.Tag == "" {
			m.header = t.last.header // The cursor stays that of the last message that could be read.
			m.Tag, m.Base = "", base
		}
		if err := t.commit(m, entries); err != nil {
			return err
		}
	}
	t.loaded, t.brokenBase, t.progressAt = true, 0, time.Now()
	t.retail(ctx)
	return nil
}

// commit applies a message that the journal holds.
func (t *topic) commit(m message, entries []entry) error {
	for i := range entries {
		t.fold.apply(&entries[i])
	}
	if len(entries) > 0 {
		t.listings = nil
	}
	m.part = nil
	t.last = m
	return t.account()
}

// stored ranges over the entries that can be read between two sequences of the journal.
func (t *topic) stored(ctx context.Context, from, through uint64) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		var parts assembler
		for m, err := range t.store.messages(ctx, t.topic, from, through) {
			if err != nil {
				yield(entry{}, err)
				return
			}
			entries, _ := parts.add(m) // Callers notice what is missing.
			for _, e := range entries {
				if !yield(e, nil) {
					return
				}
			}
		}
	}
}

// audit notices a journal whose beginning was removed, while the fold can still
// make up for it, and removes what a sweep has made obsolete.
func (t *topic) audit(ctx context.Context) error {
	t.auditedAt = time.Now()
	if !t.usable() || t.last.Restoring {
		return nil
	}
	first, err := t.store.next(ctx, t.topic, t.last.Base)
	switch {
	case err != nil:
		return err
	case first.seq != t.last.Base && t.fold.shed:
		return t.load(ctx, t.last)
	case first.seq != t.last.Base:
		return t.restore(ctx, t.last.seq)
	}
	// Waiting one round spares the other bridges, which may be just behind, a reload.
	below := min(t.oldBase, t.last.Base)
	t.oldBase = t.last.Base
	if below > t.purged {
		if err := t.store.purge(ctx, t.topic, below); err != nil {
			return err
		}
		t.purged = below
	}
	return nil
}
