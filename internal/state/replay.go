package state

import (
	"context"
	"errors"
	"slices"
	"time"
)

// sync brings the fold up to date with the journal. If the journal has lost records
// that the fold has applied, sync restores the journal from the fold instead,
// provided that the fold is sound and has not evicted its events.
func (t *topic) sync(ctx context.Context) error {
	last, err := t.keeper.store.last(ctx, t.name)
	known, loaded := t.journal.last, t.condition != unloaded
	switch {
	case err != nil:
		return err
	case loaded && last.seq == known.seq && last.Tag == known.Tag:
		return nil
	case t.condition == sound && !t.fold.evicted && last.N < known.N:
		return t.restore(ctx, last.seq)
	}
	t.stopCompaction()
	if loaded && last.N > known.N {
		if err := t.replayNew(ctx, last); !errors.Is(err, errBroken) {
			return err
		}
	}
	return t.load(ctx, last)
}

// replayNew applies the messages that the fold lacks, up to and including last.
func (t *topic) replayNew(ctx context.Context, last message) error {
	j := &t.journal
	messages := j.store.messages(ctx, t.name, j.last.seq+1, last.seq)
	if last.Prev == j.last.Tag { // last is the only new message, so nothing needs reading.
		messages = func(yield func(message, error) bool) { yield(last, nil) }
	}
	defer t.alignBacklog(ctx)
	defer j.parts.release()
	for m, err := range messages {
		if err != nil {
			return err
		}
		// If another bridge restored the journal, it holds that bridge's fold, which may differ from this one.
		if m.Prev != j.last.Tag || m.Base == m.seq && m.Writer != j.self {
			return errBroken
		}
		entries, err := j.parts.add(m)
		if err != nil {
			return err
		}
		if err := t.applyMessage(m, entries); err != nil {
			return err
		}
		if t.condition == partial && !m.Restoring {
			t.condition = sound
		}
		if t.condition != damaged { // The other writer has not seen the damage, so its writes must not postpone the repair.
			t.schedule.otherWroteAt = time.Now()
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
	if err := t.unload(); err != nil {
		return err
	}
	if last.seq == 0 {
		return t.restore(ctx, 0)
	}
	// An unreadable last message names no base, so loading starts at the oldest message.
	j, base, outcome := &t.journal, max(last.Base, 1), sound
	if last.Restoring {
		outcome = partial
	}
	for m, err := range j.store.messages(ctx, t.name, base, last.seq) {
		if err != nil {
			return err
		}
		entries, err := j.parts.add(m)
		// The record cannot be decoded, or the message is unreadable, or the base or the message before is missing.
		if err != nil || m.Tag == "" || m.seq != base && (j.last.seq == 0 || m.Prev != j.last.Tag) {
			if t.brokenBase != base {
				t.brokenBase = base
				return errBroken
			}
			outcome = damaged
		}
		if m.Tag == "" {
			m.header = j.last.header // The cursor stays that of the last message that could be read.
			m.Tag, m.Base = "", base
		}
		if err := t.applyMessage(m, entries); err != nil {
			return err
		}
	}
	t.condition, t.brokenBase, t.schedule.otherWroteAt = outcome, 0, time.Now()
	j.parts.release()
	t.restartTail(ctx)
	return nil
}

// unload forgets all that was read from the journal and from the stream.
func (t *topic) unload() error {
	t.stopTail()
	t.stopRevalidation()
	t.fold.finishScan()
	gaps := t.fold.gaps + 1 // The records that this bridge skips may have had one.
	t.condition, t.fold, t.resultCache = unloaded, emptyFold(t.opts), nil
	t.fold.gaps = gaps
	t.journal.last, t.journal.parts = message{}, assembler{}
	t.backlog, t.stretches = backlog{}, nil
	t.upkeep.base, t.upkeep.purged = 0, 0
	return t.account()
}

// applyMessage applies the entries of a stored message to the fold, and makes it the journal's last message.
func (t *topic) applyMessage(m message, entries []entry) error {
	for i := range entries {
		t.fold.apply(&entries[i])
		if entries[i].Op == opRestart {
			// The ids that the revalidation and the compaction hold may now belong to other messages.
			t.stopRevalidation()
			if t.compaction != nil {
				t.compaction.newest = min(t.compaction.newest, t.fold.newest)
			}
		}
	}
	if len(entries) > 0 {
		t.resultCache = nil
	}
	m.part = nil
	t.journal.last = m
	return t.account()
}
