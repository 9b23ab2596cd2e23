package state

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"
)

const (
	// recordBytes is the size at which a record is written without waiting.
	recordBytes = 256 << 10
	// maxLastPart keeps a journal's newest message small, as every request fetches it.
	maxLastPart = 4 << 10
	// minLoadCost is the least that a record counts, because loading it takes a round trip.
	minLoadCost = 16 << 10
)

var never = time.Unix(1<<40, 0)

// writeAt is when this process should next write, if no other bridge writes first.
func (t *topic) writeAt() time.Time {
	var now time.Time
	switch {
	case !t.loaded, !t.usable() && t.stopping:
		return never
	case !t.usable():
		return t.progressAt.Add(gapAfter)
	case t.last.Restoring, t.markDue(), t.revalidationDue(), !t.stopping && (t.compaction != nil || t.needsCompaction()):
		return now
	}
	return t.backlogDueAt()
}

func (t *topic) backlogDueAt() time.Time {
	var now time.Time
	s := t.backlog.first()
	if s == nil {
		return never
	}
	since := later(s.arrived, t.progressAt)
	switch {
	case s.missed && t.stopping:
		return never
	case s.missed && (s.restarted || s.from.Epoch == ""):
		return now // No other bridge can have what is missing.
	case s.missed && t.last.Writer == "":
		return since.Add(2 * flushAfter)
	case s.missed:
		return since.Add(gapAfter)
	case t.stopping, slices.ContainsFunc(t.waiting, func(r *request) bool { return r.mark != 0 }):
		return now
	case t.last.Writer != "" && !t.isWriter():
		return since.Add(lease)
	case t.backlog.bytes >= recordBytes:
		return now
	case len(t.waiting) > 0:
		return t.wroteAt.Add(flushForReadAfter)
	}
	return s.arrived.Add(flushAfter)
}

// write appends the next record that is due.
func (t *topic) write(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			t.stopCompaction() // It has marked entities as written that were not stored.
		}
	}()
	switch {
	case !t.usable():
		return t.repair(ctx)
	case t.revalidationDue():
		return t.writeRevalidated(ctx)
	case t.markDue():
		return t.writeMark(ctx)
	case t.compaction == nil && (t.last.Restoring || t.needsCompaction() && !t.stopping):
		return t.startCompaction(ctx, t.last.Base)
	}

	if adopted, err := t.adoptEpoch(ctx); adopted || err != nil {
		return err
	}

	next := t.last.header
	var entries []entry
	var compacted bool
	if t.compaction != nil {
		if entries, compacted, err = t.compaction.take(); err != nil {
			return err
		}
		if compacted {
			next.Base, next.LoadCost, next.Restoring = t.compaction.base, next.LoadCost-t.compaction.costBefore, false
		}
	}
	s := t.backlog.first()
	advances := s != nil && (!s.missed || !time.Now().Before(t.backlogDueAt()))
	if advances {
		if err := t.checkEpoch(ctx, s); err != nil {
			return err
		}
		changes, through := t.backlog.peek()
		entries, next.Epoch, next.Cursor = append(entries, changes...), through.Epoch, through.ID
	}
	if err := t.appendRecord(ctx, entries, next); err != nil {
		return err
	}
	if compacted {
		t.stopCompaction()
	}
	if advances {
		if s.missed {
			t.logger.Warn("the state may have missed events, and says complete: false until it is published again", "after", s.from.ID, "stream_restarted", s.restarted)
		}
		t.backlog.advance(next.position())
	}
	return nil
}

// checkEpoch fails if the stream was replaced again, so that a slow bridge cannot move the state to an old epoch.
func (t *topic) checkEpoch(ctx context.Context, s *segment) error {
	if !s.restarted {
		return nil
	}
	ask, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	head, err := t.source.Head(ask)
	if err == nil && head.Epoch != s.through.Epoch {
		t.restartTail(ctx)
		return errors.New("the stream was replaced again")
	}
	return err
}

// appendRecord writes a record and applies it. next describes the journal after the record.
func (t *topic) appendRecord(ctx context.Context, entries []entry, next header) error {
	payload, err := encodeEntries(entries)
	if err != nil {
		return err
	}
	next.LoadCost += int64(max(len(payload), minLoadCost))
	size := t.store.partBytes()
	for part := 0; ; part++ {
		m := message{header: next, part: payload}
		more := len(payload) > min(size, maxLastPart)
		if more {
			n := min(size, len(payload))
			m.header, m.part, payload = t.last.header, payload[:n], payload[n:]
		}
		m.Part, m.More, m.Writer = part, more, t.name
		if m, err = t.appendMessage(ctx, m, t.last.seq); err != nil {
			return err
		}
		// Earlier parts are kept in t.parts, because sync needs them if the last part is stored but its ack is lost.
		if !more {
			t.parts = assembler{}
			return t.commit(m, entries)
		}
		if _, err := t.parts.add(m); err != nil {
			return err
		}
		t.last = message{header: m.header, seq: m.seq}
	}
}

// appendMessage chains m to the fold's last message, and stores it if the journal ends at after.
func (t *topic) appendMessage(ctx context.Context, m message, after uint64) (_ message, err error) {
	m.Version, m.N, m.Prev, m.Tag = formatVersion, t.last.N+1, t.last.Tag, rand.Text()[:12]
	m.seq, err = t.store.append(ctx, t.topic, m, after)
	t.wroteAt = time.Now()
	return m, err
}

// restore starts a new journal after a sequence. A compaction then fills it from the fold.
func (t *topic) restore(ctx context.Context, after uint64) error {
	t.stopCompaction()
	m := message{header: t.last.header}
	m.Part, m.More, m.Writer, m.Base, m.LoadCost = 0, false, t.name, 0, 0
	m.Restoring = len(t.fold.subjects) > 0 || t.fold.incomplete || !t.fold.rejections.empty()
	m, err := t.appendMessage(ctx, m, after)
	if err != nil {
		return err
	}
	if t.usable() {
		t.logger.Warn("the stored state was removed or went back in time; writing it again from memory")
	}
	m.Base = m.seq
	t.last, t.parts, t.oldBase, t.purged = m, assembler{}, 0, 0
	if !t.loaded {
		t.loaded = true
		t.restartTail(ctx)
	}
	return nil
}

// repair replaces a damaged or partial journal with what could be loaded, and marks the topic incomplete.
func (t *topic) repair(ctx context.Context) error {
	t.fold.apply(&entry{Op: opGap})
	oldBase := t.last.Base
	if err := t.restore(ctx, t.last.seq); err != nil {
		t.loaded = false
		return err
	}
	t.logger.Error("part of the stored state is lost; it says complete: false until it is published again")
	t.partial, t.damaged = false, false
	return t.startCompaction(ctx, oldBase)
}

// markDue reports whether a request to mark the topic waits, and the journal has all events before it.
func (t *topic) markDue() bool { return slices.ContainsFunc(t.waiting, t.canMark) }

func (t *topic) canMark(r *request) bool { return r.mark != 0 && t.journalCovers(r) }

// writeMark serves the oldest request that is due.
func (t *topic) writeMark(ctx context.Context) error {
	i := slices.IndexFunc(t.waiting, t.canMark)
	if i < 0 {
		return nil
	}
	r := t.waiting[i]
	entries, erases := []entry{{Op: r.mark, Rules: t.opts.Rules[t.topic]}}, r.mark == opSubjectStatus
	if erases {
		entries = t.fold.forgetEmpty(r.filter)
	}
	if err := t.appendRecord(ctx, entries, t.last.header); err != nil {
		return err
	}
	// A compaction that is under way may already have copied what is being erased, so another follows it.
	t.compactionWanted = t.compactionWanted || erases
	if r.mark == opComplete {
		t.logger.Info("the state was marked complete", "cursor", t.last.Cursor)
	}
	t.waiting = slices.Delete(t.waiting, i, i+1)
	r.send(t.progress())
	return nil
}

// releaseLease lets the next bridge write without waiting for the lease.
func (t *topic) releaseLease(ctx context.Context) error {
	if !t.isWriter() {
		return nil
	}
	t.store.recordLifetime(ctx, true)
	m := message{header: t.last.header}
	m.Part, m.More, m.Writer, m.LoadCost = 0, false, "", m.LoadCost+minLoadCost
	if _, err := t.appendMessage(ctx, m, t.last.seq); !errors.Is(err, errFenced) {
		return err
	}
	return nil
}
