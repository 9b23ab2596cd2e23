package state

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// compactionPollEvery is how often an erasure asks whether its compaction has finished.
	compactionPollEvery = 100 * time.Millisecond
	// purgeAfter lets the other bridges read the journal up to a compaction, so that they need not reload.
	purgeAfter = 2 * flushAfter
)

// Selected lists the subjects that the state holds, of those that a filter selects. That
// includes a subject with only a rejected change. Its cursor is as for Read.
func (k *Keeper) Selected(ctx context.Context, f subject.Filter) ([]string, error) {
	if k.topics[f.Topic] == nil {
		return nil, nil
	}
	a := k.ask(ctx, f.Topic, request{answer: func(t *topic) response {
		found := map[string]bool{}
		for s := range t.fold.selected(f) {
			found[s.name] = true
		}
		for name := range t.fold.rejections.bySubject {
			if f.MatchesSubject(name) {
				found[name] = true
			}
		}
		return response{subjects: found}
	}})
	return slices.Collect(maps.Keys(a.subjects)), a.err
}

// AwaitJournals returns once every topic's journal has all events acknowledged before the call.
func (k *Keeper) AwaitJournals(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for name := range k.topics {
		group.Go(func() error { return k.ask(ctx, name, request{answer: (*topic).progress}).err })
	}
	return group.Wait()
}

// EraseHistory compacts a topic's journal and purges the older records. The journal then
// holds no value that was deleted or replaced before the call, and does not name the
// subjects that f selects and that are empty.
func (k *Keeper) EraseHistory(ctx context.Context, f subject.Filter) error {
	if k.topics[f.Topic] == nil {
		return nil
	}
	start := request{mark: opSubjectStatus, filter: f}
	marked := k.ask(ctx, f.Topic, start)
	if marked.err != nil {
		return marked.err
	}
	if err := wait.Sleep(ctx, purgeAfter); err != nil {
		return err
	}
	// A write by another bridge stops the compaction. If that bridge is erasing too, its
	// compaction serves both. So the pause before starting again doubles until one finishes.
	for pause, started := time.Second, time.Now(); ; {
		now := k.ask(ctx, f.Topic, request{answer: (*topic).progress})
		switch {
		case now.err != nil:
			return now.err
		case now.base > marked.seq:
			return k.store.purge(ctx, f.Topic, now.base)
		case !now.compacting && time.Since(started) > pause:
			if err := k.ask(ctx, f.Topic, start).err; err != nil {
				return err
			}
			pause, started = 2*pause, time.Now()
		}
		if err := wait.Sleep(ctx, compactionPollEvery); err != nil {
			return err
		}
	}
}

// progress says how far the journal and its compaction have come.
func (t *topic) progress() response {
	a := response{seq: t.last.seq, compacting: t.compaction != nil || t.compactionWanted}
	if !t.last.Restoring {
		a.base = t.last.Base
	}
	return a
}

// forgetEmpty returns the entries that remove the selected subjects that have no entities.
// In an incomplete topic such a subject is kept, to remember that it is complete.
func (f *fold) forgetEmpty(only subject.Filter) (entries []entry) {
	for s := range f.selected(only) {
		if len(s.entities) == 0 {
			entries = append(entries, entry{Op: opSubjectStatus, Subject: s.name})
		}
	}
	return entries
}
