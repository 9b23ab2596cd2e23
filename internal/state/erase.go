package state

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// pollTwice is long enough for every other bridge to look at the journal.
const pollTwice = 2 * flushAfter

// Selected lists the subjects that the state holds, of those that a filter selects. That
// includes a subject with only a loss. It reflects every event acknowledged before the call.
func (k *Keeper) Selected(ctx context.Context, f subject.Filter) ([]string, error) {
	if k.topics[f.Topic] == nil {
		return nil, nil
	}
	return inspect(ctx, k, f.Topic, func(t *topic) (names []string) {
		for s := range t.fold.selected(f) {
			names = append(names, s.name)
		}
		return names
	})
}

// AwaitJournals returns once every topic's journal has all events acknowledged before the call.
func (k *Keeper) AwaitJournals(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for name := range k.topics {
		group.Go(func() error {
			_, err := k.ask(ctx, name, request{kind: inspectRequest, look: func(*topic) {}})
			return err
		})
	}
	return group.Wait()
}

// EraseHistory has a topic's journal compacted, and purges the older records. The journal then
// holds no value that was deleted or replaced before the last AwaitJournals, and does not name the
// subjects that f selects and that are empty.
func (k *Keeper) EraseHistory(ctx context.Context, f subject.Filter) error {
	t := k.topics[f.Topic]
	if t == nil {
		return nil
	}
	e := &erasure{filter: f, done: make(chan error, 1), gone: ctx.Done()}
	select {
	case t.newErasures <- e:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-e.done:
		if err != nil {
			return err
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	// A bridge that had yet to read the purged records would have to load the journal again.
	if err := wait.Sleep(ctx, pollTwice); err != nil {
		return err
	}
	return k.store.purge(ctx, f.Topic, e.base)
}

// erasure waits for a compaction that begins after the journal has stopped needing what is erased.
// It may be any bridge's compaction, and one serves all erasures that wait.
type erasure struct {
	filter subject.Filter
	// after is the sequence after which the compaction must begin. It is 0 until the fold has
	// dropped the filter's empty subjects; see entriesToForget.
	after uint64
	// base is where that compaction began. It is set before done gets nil.
	base uint64
	done chan error
	// gone is closed once the caller has given up.
	gone <-chan struct{}
}

// finishErasures answers the erasures that a compaction has served, and drops those whose caller has given up.
func (t *topic) finishErasures() {
	last := t.journal.last
	t.erasures = slices.DeleteFunc(t.erasures, func(e *erasure) bool {
		select {
		case <-e.gone:
			return true
		default:
		}
		switch {
		case t.condition != sound, last.Restoring:
		case e.after == 0 && len(t.fold.entriesToForget(e.filter)) == 0, e.after > last.seq:
			// There is no empty subject to drop first, or the store is new and counts from 1 again.
			e.after = last.seq
		case e.after != 0 && last.Base > e.after:
			e.base = last.Base
			e.done <- nil
			return true
		}
		return false
	})
}

// erasureDue reports whether this bridge should start a compaction for its erasures. It never interrupts
// another bridge's compaction. After one of its own, it leaves the other bridges time to start theirs.
func (t *topic) erasureDue() bool {
	last := t.journal.last
	if last.Compacting && t.otherIsWriting() || time.Since(t.schedule.compactedAt) < pollTwice {
		return false
	}
	return slices.ContainsFunc(t.erasures, func(e *erasure) bool { return e.after == 0 || last.Base <= e.after })
}

// forgetErasedSubjects appends the entries that erasures need before their compaction.
func (t *topic) forgetErasedSubjects(ctx context.Context) error {
	var entries []entry
	for _, e := range t.erasures {
		if e.after == 0 {
			entries = append(entries, t.fold.entriesToForget(e.filter)...)
		}
	}
	if len(entries) > 0 {
		if err := t.appendRecord(ctx, entries, t.header()); err != nil {
			return err
		}
	}
	for _, e := range t.erasures {
		if e.after == 0 {
			e.after = t.journal.last.seq
		}
	}
	return nil
}

// entriesToForget returns the entries that remove the selected subjects that have no entities and no loss.
// The fold keeps such a subject to remember its open snapshot, or that it is complete since the last gap.
func (f *fold) entriesToForget(only subject.Filter) (entries []entry) {
	for s := range f.selected(only) {
		if s.entities.len() == 0 && !s.hasLoss() {
			entries = append(entries, entry{Op: opSubjectStatus, Subject: s.name})
		}
	}
	return entries
}
