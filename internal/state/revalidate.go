package state

import (
	"context"
	"slices"

	"github.com/jetbridge/jetbridge/internal/event"
)

// A bridge whose rules differ from those that rejected a message reads that message from
// the stream again. If the message is valid now, the bridge writes it to the journal under
// its original id. That is exact, because any later change to the entity would have removed
// the rejection. If it is still invalid, the bridge writes the rejection again with its own
// rules, so that a restart need not read it. If the stream no longer has it, its subject is
// incomplete on this bridge.

// revalidation is one batch of rejected messages on its way from the stream to the journal.
type revalidation struct {
	cancel context.CancelFunc
	// done delivers an entry for each id. The entry has no Op if the message is gone.
	done chan []entry
	// unwritten are the entries that the journal still lacks, once done has delivered.
	unwritten []entry
}

// startRevalidation reads the undecided rejections on another goroutine, unless that is under way.
func (t *topic) startRevalidation(ctx context.Context) {
	rs, epoch := &t.fold.rejections, t.last.Epoch
	if rs.counts[undecided] == 0 || t.revalidation.cancel != nil || !t.usable() ||
		t.backlog.restarts() || t.source.Stats().Position.Epoch != epoch {
		return
	}
	var ids []uint64
	for id, r := range rs.byID {
		if r.verdict == undecided {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan []entry, 1)
	t.revalidation = revalidation{cancel: cancel, done: done}
	t.tails.Go(func() {
		if entries, err := t.readAgain(ctx, epoch, ids); err == nil {
			done <- entries
		}
	})
}

func (t *topic) stopRevalidation() {
	if t.revalidation.cancel != nil {
		t.revalidation.cancel()
	}
	t.revalidation = revalidation{}
}

// readAgain returns about one record of entries, for the first of the ids. Its only error is that of ctx.
func (t *topic) readAgain(ctx context.Context, epoch string, ids []uint64) (entries []entry, err error) {
	var span segment
	for size := 0; len(ids) > 0 && size < recordBytes; ids = ids[1:] {
		if id := ids[0]; span.through.ID < id {
			if span, err = t.readAt(ctx, event.Position{Epoch: epoch, ID: id}); err != nil {
				return nil, err
			}
		}
		e := entry{ID: ids[0]}
		if i := span.search(e.ID); i < len(span.entries) && span.entries[i].ID == e.ID {
			e = span.entries[i]
		}
		entries, size = append(entries, e), size+e.size()
	}
	return entries, nil
}

// readAt returns the topic's entries from a position on. It returns none if that generation has ended.
func (t *topic) readAt(ctx context.Context, at event.Position) (segment, error) {
	tail := t.source.Tail(event.Position{Epoch: at.Epoch, ID: at.ID - 1})
	for {
		span, err := tail.Next(ctx)
		switch {
		case err != nil, span.Restarted:
			return segment{}, err
		case span.Through.ID >= at.ID:
			return segment{through: span.Through, entries: t.entriesOf(span)}, nil
		}
	}
}

// takeVerdicts records what readAgain found, and keeps the entries that must be written.
func (t *topic) takeVerdicts(entries []entry) {
	rs, missing := &t.fold.rejections, 0
	for _, e := range entries {
		r := rs.byID[e.ID]
		if r == nil {
			continue
		}
		same := e.Subject == r.subject && e.key() == r.key
		switch {
		case same && e.Op == opRejected:
			rs.decide(r, invalid)
		case same && (e.Op == opPut || e.Op == opDelete):
			// It stays undecided until the journal has it.
		default:
			// The message is gone, or is a control message, which cannot be applied out of order.
			rs.decide(r, lost)
			missing++
			continue
		}
		t.revalidation.unwritten = append(t.revalidation.unwritten, e)
	}
	if missing > 0 {
		t.logger.Warn("messages that were rejected before the topic's schema or limits changed cannot be applied now; their subjects say complete: false until they are published again",
			"messages", missing)
	}
	if len(t.revalidation.unwritten) == 0 {
		t.stopRevalidation()
	}
	t.publishStats()
}

func (t *topic) revalidationDue() bool {
	return len(t.revalidation.unwritten) > 0 || t.fold.rejections.overflowedElsewhere()
}

// writeRevalidated appends the batch's entries. It does not wait for the lease, as the writer may have other rules.
func (t *topic) writeRevalidated(ctx context.Context) error {
	rs := &t.fold.rejections
	// The journal may have moved on since the messages were read.
	entries := slices.DeleteFunc(slices.Clone(t.revalidation.unwritten), func(e entry) bool { return rs.byID[e.ID] == nil })
	overflowed := rs.overflowedElsewhere()
	if overflowed {
		entries = append(entries, entry{Op: opGap})
	}
	if len(entries) > 0 {
		if err := t.appendRecord(ctx, entries, t.last.header); err != nil {
			return err
		}
	}
	if overflowed {
		t.logger.Warn("more messages were rejected than are tracked, and the topic's schema or limits have changed since; the state says complete: false until it is published again",
			"tracked", maxRejections)
	}
	t.stopRevalidation()
	return nil
}
