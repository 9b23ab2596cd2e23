// Package memlog is a [bridge.Log] in memory, for simulations. A test holds it to the behaviour of JetStream.
package memlog

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
)

// Record is a message that was stored.
type Record struct {
	event.Message
	Removed bool
}

// History is all that a stream has stored since it was created. A rollback or a replacement
// gives the stream another History, so a test can still look at the old one.
type History struct {
	Epoch   string
	Origin  uint64
	records []*Record
}

// Last is the newest id.
func (h *History) Last() uint64 { return h.Origin - 1 + uint64(len(h.records)) }

// At returns the record with an id, or nil if none was stored.
func (h *History) At(id uint64) *Record {
	if id < h.Origin || id > h.Last() {
		return nil
	}
	return h.records[id-h.Origin]
}

// Holes counts the removed messages that follow a retained one.
func (h *History) Holes() uint64 {
	b, _ := h.bounds()
	return b.Holes
}

func (h *History) bounds() (b bridge.Bounds, holes []uint64) {
	b = bridge.Bounds{Epoch: h.Epoch, Origin: h.Origin, First: h.Origin, Last: h.Last()}
	for _, r := range h.records {
		if r.Removed && r.ID == b.First {
			b.First++
		} else if r.Removed {
			holes = append(holes, r.ID)
		}
		b.Newest = event.ProofOf(r.ID, r.Stored)
	}
	b.Holes = uint64(len(holes))
	return b, holes
}

// Stream is the store, which outlives the bridges that follow it. It is safe for concurrent use.
type Stream struct {
	mu       sync.Mutex
	history  *History
	epochs   int
	lastTime time.Time
	changed  chan struct{} // closed at each change
}

// NewStream returns an empty stream.
func NewStream(origin uint64) *Stream {
	s := &Stream{changed: make(chan struct{})}
	s.Replace(origin)
	return s
}

func (s *Stream) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	close(s.changed)
	s.changed = make(chan struct{})
}

// History returns the present history. Read it only while nothing changes the stream.
func (s *Stream) History() *History {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history
}

// Publish stores messages as one transaction. It sets their ids and times.
func (s *Stream) Publish(messages ...event.Message) {
	s.change(func() {
		for i, m := range messages {
			if s.lastTime = s.lastTime.Add(1); time.Now().After(s.lastTime) {
				s.lastTime = time.Now()
			}
			m.ID, m.Stored, m.NATSSubject = s.history.Last()+1, s.lastTime, m.Subject
			m.Transaction = event.Transaction{Earlier: uint16(i), Continues: i < len(messages)-1}
			s.history.records = append(s.history.records, &Record{Message: m})
		}
	})
}

// Remove removes the messages for which match is true, and returns them.
func (s *Stream) Remove(match func(event.Message) bool) (removed []*Record) {
	s.change(func() {
		for _, r := range s.history.records {
			if !r.Removed && match(r.Message) {
				r.Removed, removed = true, append(removed, r)
			}
		}
	})
	return removed
}

// RollBack forgets the messages above an id, so that their ids are used again.
func (s *Stream) RollBack(to uint64) {
	s.change(func() {
		h := *s.history
		h.records = slices.Clone(h.records[:to+1-h.Origin])
		s.history = &h
	})
}

// Replace makes the stream an empty one of another epoch.
func (s *Stream) Replace(origin uint64) {
	s.change(func() {
		s.epochs++
		s.history = &History{Epoch: fmt.Sprint("e", s.epochs), Origin: origin}
	})
}
