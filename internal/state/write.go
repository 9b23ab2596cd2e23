package state

import (
	"context"
	"errors"
	"slices"
	"time"
)

// writeNext does the next write, if one is due.
func (t *topic) writeNext(ctx context.Context) (wrote bool, err error) {
	write, at := t.nextWrite()
	if time.Now().Before(at) {
		return false, nil
	}
	if err = write(t, ctx); err != nil {
		t.stopCompaction() // Its iterator may have moved past entities that were not stored.
	}
	return true, err
}

// header describes the journal after a record that changes neither its cursor nor its base.
func (t *topic) header() header {
	next := t.journal.last.header
	next.Compacting = t.compaction != nil
	return next
}

// appendRecord stores a record and applies it. next describes the journal after the record.
func (t *topic) appendRecord(ctx context.Context, entries []entry, next header) error {
	m, err := t.journal.appendRecord(ctx, entries, next)
	if err != nil {
		return err
	}
	return t.applyMessage(m, entries)
}

// writeChanges appends a record with the next part of the compaction, if there is one,
// and the next part of the backlog, if there is one.
func (t *topic) writeChanges(ctx context.Context) error {
	if adopted, err := t.adoptEpoch(ctx); adopted || err != nil {
		return err
	}
	var entries []entry
	next := t.header()
	if t.compaction != nil {
		var err error
		if entries, err = t.compaction.take(&next); err != nil {
			return err
		}
	}
	s := t.backlog.first()
	// A compaction's record also carries changes that are not due yet. A gap always waits until it is due.
	advances := s != nil && (!s.missed || !time.Now().Before(t.backlogDueAt()))
	if advances {
		if err := t.checkEpoch(ctx, s); err != nil {
			return err
		}
		changes, through := t.backlog.peek()
		entries, next.Epoch, next.Cursor, next.Proof = append(entries, changes...), through.Epoch, through.ID, through.Proof
	}
	if err := t.appendRecord(ctx, entries, next); err != nil {
		return err
	}
	if t.compaction != nil && !next.Compacting {
		t.stopCompaction()
		t.schedule.compactedAt = time.Now()
	}
	if advances {
		// The gap with which a StartsIncomplete topic begins is expected.
		if s.missed && (s.from.Epoch != "" || !t.opts.StartsIncomplete) {
			t.logger.Warn("the state may have missed events, and says complete: false until it is published again", "after", s.from.ID, "stream_restarted", s.restarted)
		}
		t.backlog.advance(next.position())
	}
	return nil
}

// checkEpoch fails if the stream was replaced again, so that a slow bridge cannot move the state to an old epoch.
func (t *topic) checkEpoch(ctx context.Context, s *stretch) error {
	if !s.restarted {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	head, err := t.keeper.source.Head(bounded)
	if err == nil && head.Epoch != s.through.Epoch {
		t.restartTail(ctx)
		return errors.New("the stream was replaced again")
	}
	return err
}

// canAppend reports whether a request is to append an entry, and the journal has all events before it.
func (t *topic) canAppend(r *request) bool { return r.kind == appendRequest && t.journalCovers(r) }

// writeRequested serves the oldest appendRequest that can be served now.
func (t *topic) writeRequested(ctx context.Context) error {
	i := slices.IndexFunc(t.requests, t.canAppend)
	if i < 0 {
		return nil // The stream was rolled back or replaced since nextWrite looked.
	}
	r := t.requests[i]
	if err := t.appendRecord(ctx, []entry{r.entry}, t.header()); err != nil {
		return err
	}
	if r.entry.Op == opComplete {
		t.logger.Info("the state was marked complete", "cursor", t.journal.last.Cursor)
	}
	t.requests = slices.Delete(t.requests, i, i+1)
	r.finish(nil)
	return nil
}
