package state

import (
	"hash/crc32"
	"maps"
	"strings"
)

// What an entity and a subject take in memory beside their text, maps included.
const (
	entityOverhead  = 112
	subjectOverhead = 352
)

// fold is the state of one topic. It does no I/O and is for one goroutine.
type fold struct {
	subjects map[string]*subject
	// missed is true from a gap until the operator vouches for the topic.
	missed bool
	// shed is true while the events' text is left out, to stay within the limit.
	shed bool
	// eventBytes counts the text, held or not; indexBytes counts the rest.
	eventBytes, indexBytes int64
	// sweep numbers the latest sweep that this process began.
	sweep uint32
}

type subject struct {
	entities map[key]*entity
	// start is the id of the open snapshot's start, or 0.
	start uint64
	// whole is true if a reset or a whole snapshot came after the topic's last gap.
	whole bool
}

type entity struct {
	id    uint64
	event string
	size  uint32
	// sum tells the event from another of the same id, from before a restart of the
	// stream. It is set only while the text is left out.
	sum uint32
	// sweep is the latest sweep whose records hold the entity.
	sweep uint32
}

func newFold() *fold { return &fold{subjects: map[string]*subject{}} }

func (f *fold) bytes() int64 { return f.eventBytes + f.indexBytes }

func (f *fold) apply(e *entry) {
	switch e.Op {
	case opGap:
		// An open snapshot ends too: it must not drop what was written in the gap.
		f.missed = true
		f.eachSubject(func(s *subject) { s.start, s.whole = 0, false })
	case opRestart:
		// These ids now belong to other events. Keeping them would put entities beyond the cursor.
		f.eachSubject(func(s *subject) { f.drop(s, func(id uint64) bool { return id >= e.ID }) })
	case opComplete:
		f.missed = false
		f.eachSubject(func(s *subject) { s.whole = false })
	case opIncomplete:
		f.missed = true
	default:
		s := f.subjects[e.Subject]
		if s == nil {
			s = &subject{entities: map[key]*entity{}}
			f.subjects[strings.Clone(e.Subject)] = s
			f.indexBytes += subjectOverhead + int64(len(e.Subject))
		}
		f.applyTo(s, e)
		f.forgetIfBare(e.Subject, s)
	}
}

func (f *fold) applyTo(s *subject, e *entry) {
	switch e.Op {
	case opPut:
		// The entity is replaced, not changed, as a copy of the subject may share it.
		k, put := e.key(), &entity{id: e.ID, event: e.Event, size: uint32(len(e.Event)), sweep: f.sweep}
		if f.shed {
			put.shed()
		}
		f.count(s.entities[k], -1)
		f.count(put, 1)
		s.entities[k] = put
	case opDelete:
		f.count(s.entities[e.key()], -1)
		delete(s.entities, e.key())
	case opReset:
		f.drop(s, func(uint64) bool { return true })
		s.whole = f.missed
	case opSnapshotStart:
		s.start = e.ID
	case opSnapshotEnd:
		if s.start != 0 {
			f.drop(s, func(id uint64) bool { return id < s.start })
			s.start, s.whole = 0, f.missed
		}
	case opMarks:
		s.start, s.whole = e.ID, e.Whole
	}
}

func (f *fold) count(e *entity, sign int64) {
	if e != nil {
		f.eventBytes += sign * int64(e.size)
		f.indexBytes += sign * entityOverhead
	}
}

// drop deletes from the map in place, so that a sweep that is ranging over it sees.
func (f *fold) drop(s *subject, doomed func(id uint64) bool) {
	for k, e := range s.entities {
		if doomed(e.id) {
			f.count(e, -1)
			delete(s.entities, k)
		}
	}
	if len(s.entities) == 0 {
		s.entities = map[key]*entity{} // A map never gives its room back.
	}
}

func (f *fold) eachSubject(change func(*subject)) {
	for name, s := range f.subjects {
		change(s)
		f.forgetIfBare(name, s)
	}
}

func (f *fold) forgetIfBare(name string, s *subject) {
	if len(s.entities) == 0 && s.start == 0 && !s.whole {
		delete(f.subjects, name)
		f.indexBytes -= subjectOverhead + int64(len(name))
	}
}

// entities ranges over all entities.
func (f *fold) entities(yield func(*entity) bool) {
	for _, s := range f.subjects {
		for _, e := range s.entities {
			if !yield(e) {
				return
			}
		}
	}
}

// shedText frees the events' text. The fold goes on knowing which events are live.
func (f *fold) shedText() {
	f.shed = true
	for e := range f.entities {
		e.shed()
	}
}

func (e *entity) shed() {
	if e.event != "" {
		e.event, e.sum = "", crc32.ChecksumIEEE([]byte(e.event))
	}
}

// textless returns the entity whose left-out text the stored entry holds, if there is one.
func (f *fold) textless(stored *entry) *entity {
	s := f.subjects[stored.Subject]
	if stored.Op != opPut || s == nil {
		return nil
	}
	e := s.entities[stored.key()]
	if e == nil || e.id != stored.ID || e.event != "" || e.sum != crc32.ChecksumIEEE([]byte(stored.Event)) {
		return nil
	}
	return e
}

// preview returns the subjects that pending touches as they will be after it, and
// leaves f as it is. It looks only at one subject, unless only is empty.
// pending must hold no gap.
func (f *fold) preview(pending []entry, only string) map[string]*subject {
	touched, scratch := map[string]*subject{}, &fold{missed: f.missed}
	for i := range pending {
		e := &pending[i]
		if only != "" && e.Subject != only {
			continue
		}
		s := touched[e.Subject]
		if s == nil {
			s = &subject{entities: map[key]*entity{}}
			if now := f.subjects[e.Subject]; now != nil {
				*s = subject{maps.Clone(now.entities), now.start, now.whole}
			}
			touched[e.Subject] = s
		}
		scratch.applyTo(s, e)
	}
	return touched
}
