package state

import (
	"cmp"
	"context"
	"slices"

	"github.com/jetbridge/jetbridge/internal/event"
)

// A bridge whose rules differ from those that rejected a message reads that message from
// the stream again. It writes the outcome to the journal as an entry with the message's id.
//
//   - If the message is valid now, the outcome is the change itself. That is exact, because any
//     later change to the entity would have ended the loss.
//   - If the message is still invalid, the outcome is the loss with this bridge's rules. The bridge
//     then need not read the message again at its next start.
//   - If the stream no longer has the message, the outcome is the loss with no rules.

// revalidation tracks the reading of unchecked losses and the writing of their outcomes, a record at a time.
type revalidation struct {
	// queue has the losses that are yet to be read, in id order.
	queue []entry
	// cancel is set while a goroutine reads the losses at the front of queue. That goroutine sends its outcomes to done.
	cancel context.CancelFunc
	done   chan []entry
	// unwritten are the outcomes that the journal still lacks.
	unwritten []entry
}

// startRevalidation reads the next unchecked losses on another goroutine, unless that is under way.
func (t *topic) startRevalidation(ctx context.Context) {
	r, epoch := &t.revalidation, t.journal.last.Epoch
	// While the journal has yet to record a restart of the stream, the losses' ids may name other messages.
	if t.fold.unchecked == 0 || r.cancel != nil || len(r.unwritten) > 0 || t.condition != sound ||
		t.backlog.hasRestart() || t.keeper.source.Stats().Position.Epoch != epoch {
		return
	}
	if len(r.queue) == 0 {
		r.queue = t.fold.uncheckedLosses()
	}
	queue, done := r.queue, make(chan []entry, 1)
	ctx, r.cancel = context.WithCancel(ctx)
	r.done = done
	t.readers.Go(func() {
		if outcomes, err := t.readAgain(ctx, epoch, queue); err == nil {
			done <- outcomes
		}
	})
}

func (t *topic) stopRevalidation() {
	if t.revalidation.cancel != nil {
		t.revalidation.cancel()
	}
	t.revalidation = revalidation{}
}

func (f *fold) uncheckedLosses() (losses []entry) {
	for s := range f.lossy {
		for k, l := range s.lost {
			if l.unchecked {
				losses = append(losses, l.entry(s, k))
			}
		}
	}
	slices.SortFunc(losses, func(a, b entry) int { return cmp.Compare(a.ID, b.ID) })
	return losses
}

// readAgain returns an outcome for each loss in turn, until they fill about one record. Its only error is that of ctx.
func (t *topic) readAgain(ctx context.Context, epoch string, losses []entry) (outcomes []entry, err error) {
	var read stretch
	for size := 0; len(losses) > 0 && size < recordBytes; losses = losses[1:] {
		outcome := losses[0]
		if read.through.ID < outcome.ID {
			if read, err = t.readAt(ctx, event.Position{Epoch: epoch, ID: outcome.ID}); err != nil {
				return nil, err
			}
		}
		outcome.Rules = "" // This is the outcome if the message is not found.
		if i := read.search(outcome.ID); i < len(read.entries) {
			if e := read.entries[i]; e.ID == outcome.ID && e.Subject == outcome.Subject && e.Key == outcome.Key {
				outcome = e
			}
		}
		outcomes, size = append(outcomes, outcome), size+outcome.size()
	}
	return outcomes, nil
}

// readAt returns the topic's entries from a position on. It returns none if the stream has restarted since.
func (t *topic) readAt(ctx context.Context, at event.Position) (stretch, error) {
	tail := t.keeper.source.Tail(event.Position{Epoch: at.Epoch, ID: at.ID - 1})
	for {
		span, err := tail.Next(ctx)
		switch {
		case err != nil, span.Restarted:
			return stretch{}, err
		case span.Through.ID >= at.ID:
			return stretch{through: span.Through, entries: entriesOf(span, t.name, t.opts.Rules)}, nil
		}
	}
}

// takeOutcomes keeps what readAgain found, for writing.
func (t *topic) takeOutcomes(outcomes []entry) {
	r := &t.revalidation
	r.cancel()
	if *r = (revalidation{queue: r.queue[len(outcomes):]}); len(r.queue) == 0 {
		r.queue = nil // This frees its array.
	}
	gone := 0
	for _, outcome := range outcomes {
		s, l := t.fold.applicableLoss(&outcome)
		if l == nil || !l.unchecked {
			continue
		}
		if r.unwritten = append(r.unwritten, outcome); outcome.Op == opLoss && outcome.Rules == "" {
			gone++
		}
		if outcome.Op == opLoss {
			t.fold.setChecked(s, l) // Reads need not wait for an outcome that changes nothing.
		}
	}
	if gone > 0 {
		t.logger.Warn("messages that other schemas or limits rejected are no longer in the stream; their subjects say complete: false until those entities are published again",
			"messages", gone)
	}
}

// applicableLoss returns the loss that an outcome is about, unless it has ended or can no longer be applied.
func (f *fold) applicableLoss(outcome *entry) (*subjectState, *loss) {
	if s := f.subjects[outcome.Subject]; s != nil {
		if l := s.lost[outcome.Key]; l != nil && l.id == outcome.ID && l.rules != "" {
			return s, l
		}
	}
	return nil, nil
}

// writeRevalidated appends the unwritten outcomes. It does not leave that to the writer, which may have other rules.
func (t *topic) writeRevalidated(ctx context.Context) error {
	// The journal may have moved on since the messages were read.
	outcomes := slices.DeleteFunc(slices.Clone(t.revalidation.unwritten), func(outcome entry) bool {
		_, l := t.fold.applicableLoss(&outcome)
		return l == nil
	})
	if len(outcomes) > 0 {
		// Outcomes have old ids, which the end of an open snapshot must drop. A bridge that loads from
		// the compaction's first record may not know of that snapshot yet, so the compaction is abandoned.
		t.stopCompaction()
		if err := t.appendRecord(ctx, outcomes, t.header()); err != nil {
			return err
		}
	}
	t.revalidation.unwritten = nil
	return nil
}
