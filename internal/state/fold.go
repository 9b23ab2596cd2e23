package state

import (
	"hash/crc32"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// The memory that an entity and a subject take, with their map slots but without their strings.
const (
	entityOverhead  = 112
	subjectOverhead = 352
)

// fold is the state of one topic. It does no I/O and is not safe for concurrent use.
type fold struct {
	subjects map[string]*subjectState
	// names indexes the subjects for reads of a pattern. It is nil unless the topic has wildcards.
	names      *subject.Tree
	rejections rejections
	// incomplete is true from a gap until the operator marks the topic complete.
	incomplete bool
	// evicted is true while the events' JSON is dropped from memory, to stay within the limit.
	evicted bool
	// eventBytes counts the events' JSON, even if it is evicted. indexBytes counts everything else.
	eventBytes, indexBytes int64
	// generation counts the compactions that this process has started.
	generation  uint32
	entityCount int
	// scan is the running scan, or nil. scans counts those that were started.
	scan  *scan
	scans uint32
}

type subjectState struct {
	name     string
	entities map[key]*entity
	// snapshotStart is the id of the open snapshot's start, or 0.
	snapshotStart uint64
	// complete is true if a reset or a full snapshot came after the topic's last gap.
	complete bool
}

type entity struct {
	id    uint64
	event string
	size  uint32
	// checksum is set while the event is evicted. After a restart of the stream, the journal
	// may hold two events with this id, and the checksum identifies the right one.
	checksum uint32
	// generation is that of the latest compaction whose records hold the entity.
	generation uint32
	// scan is the number of the latest scan that has visited the entity, or that must skip it.
	scan uint32
}

func newFold(rules string) *fold {
	return &fold{subjects: map[string]*subjectState{}, rejections: newRejections(rules)}
}

func (f *fold) bytes() int64 { return f.eventBytes + f.indexBytes }

func (f *fold) apply(e *entry) {
	switch e.Op {
	case opGap:
		// Open snapshots are abandoned, because their end would drop entities that were written in the gap.
		f.incomplete = true
		f.eachSubject(func(s *subjectState) { s.snapshotStart, s.complete = 0, false })
		clear(f.rejections.overflow) // The gap covers them.
	case opRestart:
		// These ids now belong to other events. Keeping them would put entities beyond the cursor.
		reused := func(id uint64) bool { return id >= e.ID }
		f.eachSubject(func(s *subjectState) { f.drop(s, reused) })
		f.rejections.forgetInTopic(reused)
	case opComplete:
		f.incomplete = false
		f.eachSubject(func(s *subjectState) { s.complete = false })
		// What the current rules reject is not missing now, but a later schema may accept it, so it stays tracked.
		f.rejections.forgetInTopic(func(id uint64) bool { return f.rejections.byID[id].rules != e.Rules })
		clear(f.rejections.overflow)
	case opRejected:
		f.rejections.add(e)
	case opRejectedMore:
		f.rejections.overflow[e.Rules] = true
	case opIncomplete:
		f.incomplete = true
	default:
		s := f.subjects[e.Subject]
		if s == nil {
			s = f.addSubject(e.Subject)
		}
		f.supersede(s, e)
		f.applyTo(s, e)
		f.removeIfEmpty(e.Subject, s)
	}
}

// supersede forgets the rejections that no longer matter once e is applied.
func (f *fold) supersede(s *subjectState, e *entry) {
	switch e.Op {
	case opPut, opDelete:
		f.rejections.forget(e.Subject, e.key(), func(id uint64) bool { return id <= e.ID })
	case opReset:
		f.rejections.forgetInSubject(e.Subject, func(uint64) bool { return true })
	case opSnapshotEnd:
		f.rejections.forgetInSubject(e.Subject, func(id uint64) bool { return id < s.snapshotStart })
	}
}

func (f *fold) applyTo(s *subjectState, e *entry) {
	switch e.Op {
	case opPut:
		k, put := e.key(), &entity{id: e.ID, event: e.Event, size: uint32(len(e.Event)), generation: f.generation, scan: f.scans}
		if f.evicted {
			put.evict()
		}
		f.retire(s, k, s.entities[k])
		f.tally(put, 1)
		s.entities[k] = put
	case opDelete:
		f.retire(s, e.key(), s.entities[e.key()])
		delete(s.entities, e.key())
	case opReset:
		f.drop(s, func(uint64) bool { return true })
		s.complete = f.incomplete
	case opSnapshotStart:
		s.snapshotStart = e.ID
	case opSnapshotEnd:
		if s.snapshotStart != 0 {
			f.drop(s, func(id uint64) bool { return id < s.snapshotStart })
			s.snapshotStart, s.complete = 0, f.incomplete
		}
	case opSubjectStatus:
		s.snapshotStart, s.complete = e.ID, e.Whole
	}
}

func (f *fold) tally(e *entity, sign int) {
	f.entityCount += sign
	f.eventBytes += int64(sign) * int64(e.size)
	f.indexBytes += int64(sign) * entityOverhead
}

// retire must be called before an entity is replaced or deleted. e may be nil.
func (f *fold) retire(s *subjectState, k key, e *entity) {
	if e != nil {
		f.visit(s, k, e)
		f.tally(e, -1)
	}
}

// drop deletes from the map in place, so that a compaction that is ranging over the map skips the deleted entities.
func (f *fold) drop(s *subjectState, match func(id uint64) bool) {
	for k, e := range s.entities {
		if match(e.id) {
			f.retire(s, k, e)
			delete(s.entities, k)
		}
	}
	if len(s.entities) == 0 {
		s.entities = map[key]*entity{} // A Go map never shrinks.
	}
}

func (f *fold) eachSubject(change func(*subjectState)) {
	for name, s := range f.subjects {
		change(s)
		f.removeIfEmpty(name, s)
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

// evictEvents frees the events' JSON. The fold still knows which entities are live.
func (f *fold) evictEvents() {
	f.finishScan()
	f.evicted = true
	for e := range f.entities {
		e.evict()
	}
}

func (e *entity) evict() {
	if e.event != "" {
		e.event, e.checksum = "", crc32.ChecksumIEEE([]byte(e.event))
	}
}

// findEvicted returns the entity whose evicted event is in the stored entry, or nil.
func (f *fold) findEvicted(stored *entry) *entity {
	s := f.subjects[stored.Subject]
	if stored.Op != opPut || s == nil {
		return nil
	}
	e := s.entities[stored.key()]
	if e == nil || e.id != stored.ID || e.event != "" || e.checksum != crc32.ChecksumIEEE([]byte(stored.Event)) {
		return nil
	}
	return e
}
