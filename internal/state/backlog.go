package state

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

// A full backlog holds its tail back, which then reads the log like any slow reader.
const (
	maxBacklogBytes = 16 << 20
	maxStretches    = 1024
)

// stretch is one topic's share of a part of the log that has no gap inside.
type stretch struct {
	from, through port.Position
	// missed and restarted say what lies between from and the entries.
	missed, restarted bool
	// begins is the first id of the new history, if restarted.
	begins  uint64
	entries []entry
	// arrived is when this process read the stretch's beginning.
	arrived time.Time
}

// pump sends a topic's stretches of the log until ctx ends.
func pump(ctx context.Context, tail port.Tail, topic string, from port.Position, out chan<- stretch) {
	for {
		span, err := tail.Next(ctx)
		if err != nil {
			return
		}
		s := stretch{from: from, through: span.Through, missed: span.Missed, restarted: span.Restarted, begins: span.Through.ID + 1, arrived: time.Now()}
		for _, ev := range span.Events {
			s.begins = min(s.begins, ev.ID)
			if ev.Topic == topic {
				s.entries = append(s.entries, entryOf(ev))
			}
		}
		select {
		case out <- s:
			from = span.Through
		case <-ctx.Done():
			return
		}
	}
}

// backlog is what this process has read of the log beyond the journal's cursor.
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

func (b *backlog) restarts() bool {
	return slices.ContainsFunc(b.stretches, func(s *stretch) bool { return s.restarted })
}

func (b *backlog) add(s stretch) {
	b.bytes += sizeOf(s.entries)
	if n := len(b.stretches); n > 0 && !s.missed {
		last := b.stretches[n-1]
		last.entries, last.through = append(last.entries, s.entries...), s.through
		return
	}
	if first := b.first(); len(b.stretches) == 1 && first.from.Epoch == "" && len(first.entries) == 0 && !first.missed {
		s.from, b.stretches = first.from, nil // The first only said where the stream begins.
	}
	b.stretches = append(b.stretches, &s)
}

// align drops what the journal holds by now. It reports false if the backlog does
// not continue from cursor, and the log must be read again from there.
func (b *backlog) align(cursor port.Position) bool {
	for s := b.first(); s != nil && s.from != cursor; s = b.first() {
		switch {
		case s.from.Epoch != cursor.Epoch || s.from.ID > cursor.ID:
			return false
		case s.restarted:
			s.from = cursor // The writer went further in the old history, which changes nothing.
		case s.missed:
			return false // The writer may have read what this process missed.
		default:
			b.advance(port.Position{Epoch: cursor.Epoch, ID: min(cursor.ID, s.through.ID)})
		}
	}
	return true
}

// peek returns about a record's worth of the first stretch, and the cursor after it.
func (b *backlog) peek() (entries []entry, through port.Position) {
	s := b.first()
	if s.missed {
		entries = append(entries, entry{Op: opGap})
	}
	if s.restarted {
		entries = append(entries, entry{Op: opRestart, ID: s.begins})
	}
	size := 0
	for i := range s.entries {
		if size += s.entries[i].size(); size >= recordBytes {
			return append(entries, s.entries[:i+1]...), port.Position{Epoch: s.through.Epoch, ID: s.entries[i].ID}
		}
	}
	return append(entries, s.entries...), s.through
}

// advance drops the first stretch up to a position inside it.
func (b *backlog) advance(to port.Position) {
	s := b.first()
	n, _ := slices.BinarySearchFunc(s.entries, to.ID+1, func(e entry, id uint64) int { return cmp.Compare(e.ID, id) })
	b.bytes -= sizeOf(s.entries[:n])
	clear(s.entries[:n])
	s.entries, s.from, s.missed, s.restarted = s.entries[n:], to, false, false
	if to == s.through {
		b.stretches = slices.Delete(b.stretches, 0, 1)
	}
}

func sizeOf(entries []entry) (size int) {
	for i := range entries {
		size += entries[i].size()
	}
	return size
}
