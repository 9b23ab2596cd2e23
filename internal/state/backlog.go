package state

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// A full backlog pauses its tail, which later catches up like any slow reader.
const (
	maxBacklogBytes = 16 << 20
	maxStretches    = 1024
)

// stretch holds one topic's changes from a range of the event stream in which no message was missed.
// It may still hold a gap that a mark declares.
type stretch struct {
	// The range is after from, up to and including through. from has no epoch while the journal has no cursor.
	from, through event.Position
	// missed is true if a gap comes before the entries, and restarted if the stream restarted there.
	missed, restarted bool
	// firstID matters only if restarted is set. From this id on, the stream may have reused ids for other messages.
	firstID uint64
	entries []entry
	// bySubject has the ids of each subject's entries, once the stretch is in the backlog.
	bySubject map[string][]uint64
	// lastTopicWide is the id of the latest entry that concerns every subject, or 0.
	lastTopicWide uint64
	// recordEnds divide the entries into records. Each is the end of a span, so it has a proof and
	// is not inside a transaction. undivided is the size of the entries after the last of these ends.
	recordEnds []event.Position
	undivided  int
	// arrived is when this process read the stretch's beginning.
	arrived time.Time
}

// search returns the index of the first entry whose id is at least id.
func (s *stretch) search(id uint64) int {
	i, _ := slices.BinarySearchFunc(s.entries, id, func(e entry, id uint64) int { return cmp.Compare(e.ID, id) })
	return i
}

func (s *stretch) noteIDs(entries []entry) {
	if s.bySubject == nil {
		s.bySubject = map[string][]uint64{}
	}
	for i := range entries {
		e := &entries[i]
		s.bySubject[e.Subject] = append(s.bySubject[e.Subject], e.ID)
		if e.topicWide() {
			s.lastTopicWide = e.ID
		}
	}
}

// changes are the entries of a stretch that one read includes.
type changes struct {
	count int
	// first and last are their lowest and highest ids, or 0.
	first, last uint64
	all         iter.Seq[*entry]
}

// changes selects the entries that a filter matches, without looking at the others.
func (s *stretch) changes(only subject.Filter) changes {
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
func (s *stretch) idsOf(only subject.Filter) (ids []uint64) {
	if !only.Pattern {
		return s.bySubject[only.Subject]
	}
	for name, more := range s.bySubject {
		if only.MatchesSubject(name) {
			ids = append(ids, more...)
		}
	}
	slices.Sort(ids)
	return ids
}

// backlog is what this process has read of the event stream beyond the journal's cursor.
// Every stretch but the first begins with a gap.
type backlog struct {
	stretches []*stretch
	bytes     int
}

func (b *backlog) first() *stretch {
	if len(b.stretches) == 0 {
		return nil
	}
	return b.stretches[0]
}

func (b *backlog) full() bool { return b.bytes >= maxBacklogBytes || len(b.stretches) >= maxStretches }

// hasRestart reports whether the stream restarted at a point that the journal has yet to reach.
func (b *backlog) hasRestart() bool {
	return slices.ContainsFunc(b.stretches, func(s *stretch) bool { return s.restarted })
}

// add joins a stretch to the last one, unless a gap comes between them.
func (b *backlog) add(next stretch) {
	if first := b.first(); next.missed && len(b.stretches) == 1 && first.from.Epoch == "" && len(first.entries) == 0 && !first.missed {
		next.from, b.stretches = first.from, nil // The first stretch only gave the position where the stream begins.
	}
	s := &next
	if n := len(b.stretches); n > 0 && !next.missed {
		s = b.stretches[n-1]
		s.entries, s.through = append(s.entries, next.entries...), next.through
	} else {
		b.stretches = append(b.stretches, s)
	}
	s.noteIDs(next.entries)
	size := sizeOf(next.entries)
	b.bytes += size
	if s.undivided += size; s.undivided >= recordBytes {
		s.recordEnds, s.undivided = append(s.recordEnds, s.through), 0
	}
}

// align drops the entries that the journal now holds. It reports false if the backlog does
// not continue from cursor, and the event stream must be read again from there.
func (b *backlog) align(cursor event.Position) bool {
	for s := b.first(); s != nil && !s.from.SamePlace(cursor); s = b.first() {
		switch {
		case s.from.Epoch != cursor.Epoch || s.from.ID > cursor.ID:
			return false
		case s.restarted:
			s.from = cursor // The writer read more of the old generation. The restart still comes next.
		case s.missed:
			return false // The writer may have read what this process missed.
		case cursor.ID < s.through.ID:
			b.advance(cursor)
		default:
			b.advance(s.through)
		}
	}
	return true
}

// peek returns about one record of entries from the first stretch, and the cursor after them.
func (b *backlog) peek() (entries []entry, through event.Position) {
	s := b.first()
	if s.missed {
		entries = append(entries, entry{Op: opGap})
	}
	if s.restarted {
		entries = append(entries, entry{Op: opRestart, ID: s.firstID})
	}
	if through = s.through; len(s.recordEnds) > 0 {
		through = s.recordEnds[0]
	}
	return append(entries, s.entries[:s.search(through.ID+1)]...), through
}

// advance drops the first stretch up to a position inside it.
func (b *backlog) advance(to event.Position) {
	s := b.first()
	n := s.search(to.ID + 1)
	for i := range n {
		name := s.entries[i].Subject
		if s.bySubject[name] = s.bySubject[name][1:]; len(s.bySubject[name]) == 0 {
			delete(s.bySubject, name)
		}
	}
	b.bytes -= sizeOf(s.entries[:n])
	clear(s.entries[:n])
	s.entries, s.from, s.missed, s.restarted = s.entries[n:], to, false, false
	s.recordEnds = slices.DeleteFunc(s.recordEnds, func(end event.Position) bool { return end.ID <= to.ID })
	if to.SamePlace(s.through) {
		b.stretches = slices.Delete(b.stretches, 0, 1)
	}
}

func sizeOf(entries []entry) (size int) {
	for i := range entries {
		size += entries[i].size()
	}
	return size
}
