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
	// minWeight stands for the round trip that loading any record costs.
	minWeight = 16 << 10
)

var never = time.Unix(1<<40, 0)

// writeAt is when this process should next write, if no other does first.
func (t *topic) writeAt() time.Time {
	var now time.Time
	switch {
	case !t.loaded, !t.usable() && t.leaving:
		return never
	case !t.usable():
		return t.progressAt.Add(gapAfter)
	case t.last.Restoring, t.vouchable(), !t.leaving && (t.sweep != nil || t.needsSweep()):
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
	case s.missed && t.leaving:
		return never
	case s.missed && (s.restarted || s.from.Epoch == ""):
		return now // No other bridge can have what is missing.
	case s.missed && t.last.Writer == "":
		return since.Add(2 * flushAfter)
	case s.missed:
		return since.Add(gapAfter)
	case t.leaving, slices.ContainsFunc(t.waiting, func(r *request) bool { return r.vouch }):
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
			t.endSweep() // It has handed out entities that are not stored.
		}
	}()
	switch {
	case !t.usable():
		return t.salvage(ctx)
	case t.vouchable():
		return t.vouch(ctx)
	case t.sweep == nil && (t.last.Restoring || t.needsSweep() && !t.leaving):
		return t.beginSweep(ctx)
	}

	next := t.last.header
	var entries []entry
	var swept bool
	if t.sweep != nil {
		if entries, swept, err = t.sweep.take(); err != nil {
			return err
		}
		if swept {
			next.Base, next.Weight, next.Restoring = t.sweep.base, next.Weight-t.sweep.weightBefore, false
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
	if err := t.append(ctx, entries, next); err != nil {
		return err
	}
	if swept {
		t.endSweep()
	}
	if advances {
		if s.missed {
			t.logger.Warn("the state may have missed events, and says complete: false until it is published again", "after", s.from.ID, "stream_restarted", s.restarted)
		}
		t.backlog.advance(next.position())
	}
	return nil
}

// checkEpoch keeps a bridge that has not noticed a new stream yet from taking the state back to the old one.
func (t *topic) checkEpoch(ctx context.Context, s *stretch) error {
	if !s.restarted {
		return nil
	}
	ask, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	head, err := t.source.Head(ask)
	if err == nil && head.Epoch != s.through.Epoch {
		t.retail(ctx)
		return errors.New("the stream was replaced again")
	}
	return err
}

// append writes a record and applies it. next says what the journal is after it.
func (t *topic) append(ctx context.Context, entries []entry, next header) error {
	payload, err := encodeEntries(entries)
	if err != nil {
		return err
	}
	next.Weight += int64(max(len(payload), minWeight))
	size := t.store.partBytes()
	for part := 0; ; part++ {
		m := message{header: next, part: payload}
		more := len(payload) > min(size, maxLastPart)
		if more {
			n := min(size, len(payload))
			m.header, m.part, payload = t.last.header, payload[:n], payload[n:]
		}
		m.Part, m.More, m.Writer = part, more, t.name
		if m, err = t.link(ctx, m, t.last.seq); err != nil {
			return err
		}
		// Should the last part be stored but its answer lost, following it needs the others.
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

// link chains m to the fold's last message, and stores it if the journal ends at after.
func (t *topic) link(ctx context.Context, m message, after uint64) (_ message, err error) {
	m.Version, m.N, m.Prev, m.Tag = formatVersion, t.last.N+1, t.last.Tag, rand.Text()[:12]
	m.seq, err = t.store.append(ctx, t.topic, m, after)
	t.wroteAt = time.Now()
	return m, err
}

// restore begins the journal anew after a sequence. Sweeps then fill it from the fold.
func (t *topic) restore(ctx context.Context, after uint64) error {
	t.endSweep()
	m := message{header: t.last.header}
	m.Part, m.More, m.Writer, m.Base, m.Weight = 0, false, t.name, 0, 0
	m.Restoring = len(t.fold.subjects) > 0 || t.fold.missed
	m, err := t.link(ctx, m, after)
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
		t.retail(ctx)
	}
	return nil
}

// salvage makes what could be loaded the state, marked as incomplete.
func (t *topic) salvage(ctx context.Context) error {
	t.fold.apply(&entry{Op: opGap})
	oldBase := t.last.Base
	if err := t.restore(ctx, t.last.seq); err != nil {
		t.loaded = false
		return err
	}
	t.logger.Error("part of the stored state is lost; it says complete: false until it is published again")
	t.unfinished, t.damaged = false, false
	return t.beginSweepFrom(ctx, oldBase)
}

// vouchable reports whether an operator waits whose earlier events are all in the journal.
func (t *topic) vouchable() bool { return slices.ContainsFunc(t.waiting, t.canVouch) }

func (t *topic) canVouch(r *request) bool {
	return r.vouch && !t.backlog.restarts() && t.covers(r, t.last.position())
}

func (t *topic) vouch(ctx context.Context) error {
	if err := t.append(ctx, []entry{{Op: opComplete}}, t.last.header); err != nil {
		return err
	}
	t.logger.Info("the state was marked complete", "cursor", t.last.Cursor)
	t.waiting = slices.DeleteFunc(t.waiting, func(r *request) bool {
		done := t.canVouch(r)
		if done {
			r.reply <- answer{}
		}
		return done
	})
	return nil
}

// resign lets the next bridge write without waiting for the lease.
func (t *topic) resign(ctx context.Context) error {
	if !t.isWriter() {
		return nil
	}
	m := message{header: t.last.header}
	m.Part, m.More, m.Writer, m.Weight = 0, false, "", m.Weight+minWeight
	if _, err := t.link(ctx, m, t.last.seq); !errors.Is(err, errFenced) {
		return err
	}
	return nil
}
