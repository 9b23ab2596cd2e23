package state

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"
)

// sync brings the fold up to date with the journal. If the journal has lost records
// that the fold has applied, sync restores the journal from the fold instead.
func (t *topic) sync(ctx context.Context) error {
	last, err := t.store.last(ctx, t.topic)
	switch {
	case err != nil:
		return err
	case t.loaded && last.seq == t.last.seq && last.Tag == t.last.Tag:
		return nil
	case t.usable() && !t.fold.evicted && last.N < t.last.N:
		return t.restore(ctx, last.seq)
	}
	t.stopCompaction()
	if t.loaded && last.N > t.last.N {
		if err := t.follow(ctx, last); !errors.Is(err, errBroken) {
			return err
		}
	}
	return t.load(ctx, last)
}

// follow applies the messages after t.last, up to and including last.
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
		// If another bridge restored the journal, it holds that bridge's fold, which may differ from this one.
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
		t.partial = t.partial && m.Restoring
		if !t.damaged {
			t.progressAt = time.Now()
		}
		if slices.ContainsFunc(entries, func(e entry) bool { return e.Op == opRestart }) {
			t.restartTail(ctx)
		}
	}
	return nil
}

// load replays the journal from its base into a new fold. A missing message fails the
// first attempt, because a compaction may just have moved the base. If it is still missing at
// the second attempt, load marks the fold as damaged and loads what is left.
func (t *topic) load(ctx context.Context, last message) error {
	t.stopTail()
	t.stopRevalidation()
	t.fold.finishScan()
	t.loaded, t.partial, t.damaged = false, last.Restoring, false
	t.fold, t.last, t.parts, t.backlog, t.segments = t.emptyFold(t.topic), message{}, assembler{}, backlog{}, nil
	t.oldBase, t.purged, t.resultCache = 0, 0, nil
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
	t.restartTail(ctx)
	return nil
}

// commit applies a message that the journal holds.
func (t *topic) commit(m message, entries []entry) error {
	for i := range entries {
		t.fold.apply(&entries[i])
		if entries[i].Op == opRestart {
			t.stopRevalidation() // Its ids may now belong to other messages.
		}
	}
	if len(entries) > 0 {
		t.resultCache = nil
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

// checkJournal restores the journal from the fold if the journal's first message was
// removed. It also purges the messages that a compaction has made obsolete.
func (t *topic) checkJournal(ctx context.Context) error {
	t.checkedAt = time.Now()
	if !t.usable() || t.last.Restoring {
		return nil
	}
	first, err := t.store.next(ctx, t.topic, t.last.Base)
	switch {
	case err != nil:
		return err
	case first.seq != t.last.Base && t.fold.evicted:
		return t.load(ctx, t.last)
	case first.seq != t.last.Base:
		return t.restore(ctx, t.last.seq)
	}
	// The purge lags by one check, so that a bridge that is slightly behind need not reload.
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
