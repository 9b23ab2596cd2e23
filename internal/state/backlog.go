package state

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// A full backlog pauses its tail, which later catches up like any slow reader.
const (
	maxBacklogBytes = 16 << 20
	maxSegments     = 1024
)

// segment holds one topic's changes from a range of the log that has no gap inside.
type segment struct {
	from, through event.Position
	// missed is true if a gap comes before the entries, and restarted if the stream restarted there.
	missed, restarted bool
	// firstID is the first id of the new generation, if restarted.
	firstID uint64
	entries []entry
	// ids indexes the entries by subject, once the segment is in the backlog.
	ids map[string][]uint64
	// arrived is when this process read the segment's beginning.
	arrived time.Time
}

// search returns the index of the first entry whose id is at least id.
func (s *segment) search(id uint64) int {
	i, _ := slices.BinarySearchFunc(s.entries, id, func(e entry, id uint64) int { return cmp.Compare(e.ID, id) })
	return i
}

func (s *segment) index(entries []entry) {
	if s.ids == nil {
		s.ids = map[string][]uint64{}
	}
	for i := range entries {
		e := &entries[i]
		s.ids[e.Subject] = append(s.ids[e.Subject], e.ID)
	}
}

// changes are the entries of a segment that one read includes.
type changes struct {
	count int
	// first and last are their lowest and highest ids, or 0.
	first, last uint64
	all         iter.Seq[*entry]
}

// changes selects the entries that a filter matches, without looking at the others.
func (s *segment) changes(only subject.Filter) changes {
	count, at := len(s.entries), func(i int) *entry { return &s.entries[i] }
	if !only.WholeTopic() {
		ids := s.idsOf(only)
		count, at = len(ids), func(i int) *entry { return &s.entries[s.search(ids[i])] }
	}
	c := changes{count: count, all: func(yield func(*entry) bool) {
		for i := range count {
			if !yield(at(i)) {
				return
			}
		}
	}}
	if count > 0 {
		c.first, c.last = at(0).ID, at(count-1).ID
	}
	return c
}

// idsOf returns, in order, the ids of the entries of one subject or of a pattern.
func (s *segment) idsOf(only subject.Filter) (ids []uint64) {
	if !only.Pattern {
		return s.ids[only.Subject]
	}
	for name, more := range s.ids {
		if only.MatchesSubject(name) {
			ids = append(ids, more...)
		}
	}
	slices.Sort(ids)
	return ids
}

// readSegments sends the topic's segments of the log until ctx ends.
func (t *topic) readSegments(ctx context.Context, from event.Position, out chan<- segment) {
	if from.Epoch == "" {
		if start := t.startPosition(ctx); start != from {
			out <- segment{from: from, through: start, arrived: time.Now()} // out is buffered and still empty.
			from = start
		}
	}
	for tail := t.source.Tail(from); ; {
		span, err := tail.Next(ctx)
		if err != nil {
			return
		}
		span.Through.Proof = event.Proof{}
		s := segment{from: from, through: span.Through, missed: span.Missed, restarted: span.Restarted, firstID: span.Through.ID + 1, arrived: time.Now()}
		if len(span.Events) > 0 {
			s.firstID = span.Events[0].ID
		}
		s.entries = t.entriesOf(span)
		select {
		case out <- s:
			from = span.Through
		case <-ctx.Done():
			return
		}
	}
}

// entriesOf returns the topic's changes and rejections in a span, in id order.
func (t *topic) entriesOf(span bridge.Span) (entries []entry) {
	for _, ev := range span.Events {
		if ev.Topic == t.topic {
			entries = append(entries, entryOf(ev))
		}
	}
	valid := len(entries)
	for _, r := range span.Rejected {
		if r.Topic == t.topic {
			entries = append(entries, entry{Op: opRejected, Subject: r.Subject, Key: keyOf(r.Change), ID: r.ID, Rules: t.opts.Rules[t.topic]})
		}
	}
	if len(entries) > valid {
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.ID, b.ID) })
	}
	return entries
}

// backlog is what this process has read of the log beyond the journal's cursor.
// Every segment but the first begins with a gap.
type backlog struct {
	segments []*segment
	bytes    int
}

func (b *backlog) first() *segment {
	if len(b.segments) == 0 {
		return nil
	}
	return b.segments[0]
}

func (b *backlog) full() bool { return b.bytes >= maxBacklogBytes || len(b.segments) >= maxSegments }

func (b *backlog) restarts() bool {
	return slices.ContainsFunc(b.segments, func(s *segment) bool { return s.restarted })
}

func (b *backlog) add(s segment) {
	b.bytes += sizeOf(s.entries)
	if n := len(b.segments); n > 0 && !s.missed {
		last := b.segments[n-1]
		last.entries, last.through = append(last.entries, s.entries...), s.through
		last.index(s.entries)
		return
	}
	if first := b.first(); len(b.segments) == 1 && first.from.Epoch == "" && len(first.entries) == 0 && !first.missed {
		s.from, b.segments = first.from, nil // The first segment only gave the position where the stream begins.
	}
	s.index(s.entries)
	b.segments = append(b.segments, &s)
}

// align drops the entries that the journal now holds. It reports false if the backlog does
// not continue from cursor, and the log must be read again from there.
func (b *backlog) align(cursor event.Position) bool {
	for s := b.first(); s != nil && s.from != cursor; s = b.first() {
		switch {
		case s.from.Epoch != cursor.Epoch || s.from.ID > cursor.ID:
			return false
		case s.restarted:
			s.from = cursor // The writer went further in the old generation, which changes nothing.
		case s.missed:
			return false // The writer may have read what this process missed.
		default:
			b.advance(event.Position{Epoch: cursor.Epoch, ID: min(cursor.ID, s.through.ID)})
		}
	}
	return true
}

// peek returns about one record of entries from the first segment, and the cursor after them.
func (b *backlog) peek() (entries []entry, through event.Position) {
	s := b.first()
	if s.missed {
		entries = append(entries, entry{Op: opGap})
	}
	if s.restarted {
		entries = append(entries, entry{Op: opRestart, ID: s.firstID})
	}
	size := 0
	for i := range s.entries {
		if size += s.entries[i].size(); size >= recordBytes {
			return append(entries, s.entries[:i+1]...), event.Position{Epoch: s.through.Epoch, ID: s.entries[i].ID}
		}
	}
	return append(entries, s.entries...), s.through
}

// advance drops the first segment up to a position inside it.
func (b *backlog) advance(to event.Position) {
	s := b.first()
	n := s.search(to.ID + 1)
	for i := range n {
		name := s.entries[i].Subject
		if s.ids[name] = s.ids[name][1:]; len(s.ids[name]) == 0 {
			delete(s.ids, name)
		}
	}
	b.bytes -= sizeOf(s.entries[:n])
	clear(s.entries[:n])
	s.entries, s.from, s.missed, s.restarted = s.entries[n:], to, false, false
	if to == s.through {
		b.segments = slices.Delete(b.segments, 0, 1)
	}
}

func sizeOf(entries []entry) (size int) {
	for i := range entries {
		size += entries[i].size()
	}
	return size
}
