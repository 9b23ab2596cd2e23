package state

import (
	"context"
	"errors"
	"slices"
	"time"
)

// This file decides when a topic visits its journal in NATS, and what it writes there. The times only
// avoid wasted work. NATS's sequence check keeps the journal correct whoever writes.

const (
	// recordBytes is the size at which a record is written without waiting.
	recordBytes = 256 << 10
	// flushAfter is how long the writer batches changes, and how often other bridges poll the journal.
	flushAfter = 250 * time.Millisecond
	// flushForRequestAfter replaces flushAfter while a request waits for the journal.
	flushForRequestAfter = 25 * time.Millisecond
	// takeOverAfter is how long the writer may leave work undone before another bridge does it.
	takeOverAfter = 2 * time.Second
	// gapAfter is how long a bridge waits to record a gap, in case another bridge has the events.
	gapAfter = takeOverAfter + time.Second
	// retryAfter is the pause after a visit that failed.
	retryAfter = 500 * time.Millisecond
)

// atOnce and never are before and after every other time.
var atOnce, never = time.Time{}, time.Unix(1<<40, 0)

type schedule struct {
	// otherWroteAt is when another bridge was last seen to write, or when the journal was loaded if that is later.
	otherWroteAt time.Time
	// compactedAt is when this bridge last finished a compaction.
	compactedAt time.Time
	// pollAt is when to look again for another bridge's writes, if some are expected.
	pollAt time.Time
	// retryAt ends the pause after an error.
	retryAt time.Time
}

// wakeAt is when the loop must run again, even if nothing arrives.
func (t *topic) wakeAt() time.Time {
	switch {
	case t.fold.scan != nil:
		return atOnce
	case len(t.requests) > 0:
		return earlier(t.visitAt(), time.Now().Add(flushAfter)) // respond must notice a request that has waited too long.
	}
	return t.visitAt()
}

// visitAt is when the topic must next read or write its journal.
func (t *topic) visitAt() time.Time {
	if t.condition == unloaded || slices.ContainsFunc(t.requests, func(r *request) bool { return !r.synced }) {
		return t.schedule.retryAt // That is at once, except after an error.
	}
	_, at := t.nextWrite()
	if at = earlier(at, t.upkeep.checkAt); t.expectsWrites() {
		at = earlier(at, t.schedule.pollAt)
	}
	return later(at, t.schedule.retryAt)
}

// expectsWrites reports whether another bridge is likely to write soon. A bridge that keeps up
// with those writes need not load the journal again when a compaction's purge follows them.
func (t *topic) expectsWrites() bool {
	return len(t.erasures) > 0 ||
		!t.journal.isWriter() && (t.backlog.first() != nil || t.condition != sound || t.otherIsWriting())
}

func (t *topic) otherIsWriting() bool {
	return t.journal.hasOtherWriter() && time.Since(t.schedule.otherWroteAt) < takeOverAfter
}

// nextWrite returns the write that this process should do next, and when, if no other bridge writes first.
func (t *topic) nextWrite() (write func(*topic, context.Context) error, at time.Time) {
	restoring := t.journal.last.Restoring
	switch {
	case t.condition == unloaded, t.condition != sound && t.stopping:
		return nil, never
	case t.condition != sound:
		return (*topic).repair, t.schedule.otherWroteAt.Add(gapAfter) // Another bridge may yet restore it with no gap.
	case len(t.revalidation.unwritten) > 0:
		return (*topic).writeRevalidated, atOnce
	case slices.ContainsFunc(t.requests, t.canAppend):
		return (*topic).writeRequested, atOnce
	case t.stopping && !restoring:
		// A compaction is left to the next writer.
	case t.compaction != nil:
		return (*topic).writeChanges, atOnce
	case restoring, t.erasureDue(), t.journalTooLarge():
		return (*topic).compact, atOnce
	}
	return (*topic).writeChanges, t.backlogDueAt()
}

// backlogDueAt is when this process should write the backlog's first stretch.
func (t *topic) backlogDueAt() time.Time {
	s := t.backlog.first()
	if s == nil {
		return never
	}
	// The waits below count from the stretch's arrival, or from another bridge's last write if that is later.
	since := later(s.arrived, t.schedule.otherWroteAt)
	switch {
	case s.missed && t.stopping:
		return never
	case s.missed && (s.restarted || s.from.Epoch == ""):
		return atOnce // After the stream's restart, or before the journal's first cursor, no other bridge can have what is missing.
	case s.missed && t.journal.last.Writer == "":
		return since.Add(2 * flushAfter) // The writer has stepped down, so wait only for another bridge's next flush.
	case s.missed:
		return since.Add(gapAfter)
	case t.stopping:
		return atOnce
	case t.journal.hasOtherWriter():
		return since.Add(takeOverAfter)
	case t.backlog.bytes >= recordBytes:
		return atOnce
	case len(t.requests) > 0:
		return s.arrived.Add(flushForRequestAfter)
	}
	return s.arrived.Add(flushAfter)
}

func (t *topic) retryLater(err error) {
	if errors.Is(err, errFenced) { // Nothing is wrong, and requests may be waiting, so the pause is short.
		t.schedule.retryAt = time.Now().Add(flushForRequestAfter)
		return
	}
	t.schedule.retryAt = time.Now().Add(retryAfter)
	t.warn(err)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
