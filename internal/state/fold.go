package state

import (
	"github.com/jetbridge/jetbridge/internal/subject"
)

// The memory that an entity and a subject take, with their map slots but without their strings.
const (
	entityOverhead  = 96
	subjectOverhead = 160
)

// fold is the state of one topic. It does no I/O and is not safe for concurrent use.
type fold struct {
	subjects map[string]*subjectState
	// names finds the subjects that a pattern matches. It is nil unless the topic has wildcards.
	names *subject.Tree
	// incomplete is true from a gap until the topic is marked complete.
	incomplete bool
	// gaps rises at each gap, and each time the journal is loaded; see [Losses.Gaps].
	gaps int
	// newest is an upper bound on the entities' ids.
	newest      uint64
	entityCount int

	// rules identify this bridge's schemas and limits for the topic. A message that other rules
	// rejected is validated again; see revalidate.go.
	rules string
	// lossy holds the subjects that have a loss; see losses.go.
	lossy map[*subjectState]struct{}
	// lostEntities counts the losses of entities. unchecked counts those of them that wait for revalidation.
	lostEntities, unchecked int

	// evicted is true while the events are dropped from memory, to stay within the limit.
	evicted bool
	// eventBytes counts the events, even if they are evicted. overheadBytes counts everything else.
	eventBytes, overheadBytes int64

	// scan is the running scan, or nil.
	scan *scan
}

type subjectState struct {
	name     string
	entities entities
	// snapshotStart is the id of a snapshot-start message whose snapshot-end has not come yet, or 0.
	// Such a snapshot is open. Its end drops the entities that are older than its start.
	snapshotStart uint64
	// completeSinceGap is true if the topic is incomplete, but a reset or a full snapshot of this subject
	// came after the last gap. The gap then no longer affects this subject.
	completeSinceGap bool
	// lostAt is the id of the latest loss that names no entity, or 0. lost has those that name one.
	lostAt uint64
	lost   map[key]*loss
	// unchecked counts the losses in lost that wait for revalidation.
	unchecked int
}

func newFold(rules string) *fold {
	return &fold{subjects: map[string]*subjectState{}, rules: rules, lossy: map[*subjectState]struct{}{}}
}

func (f *fold) bytes() int64 { return f.eventBytes + f.overheadBytes }

func (f *fold) apply(e *entry) {
	switch e.Op {
	case opGap:
		// Open snapshots are abandoned, because their end would drop entities that were written in the gap.
		f.incomplete = true
		f.gaps++
		f.eachSubject(func(s *subjectState) { s.snapshotStart, s.completeSinceGap = 0, false })
	case opUntracked:
		f.incomplete = true
		f.eachSubject(func(s *subjectState) { s.completeSinceGap = false })
	case opIncomplete:
		f.incomplete = true
	case opRestart:
		// The ids from e.ID on now belong to other events. Entities with those ids could lie beyond the cursor.
		f.finishScan()
		f.eachSubject(func(s *subjectState) { f.drop(s, func(id uint64) bool { return id >= e.ID }) })
		f.newest = min(f.newest, e.ID-1)
	case opComplete:
		f.eachSubject(func(s *subjectState) { f.markComplete(s, e) })
		f.incomplete = false
	default:
		s := f.subjects[e.Subject]
		if s == nil {
			s = f.addSubject(e.Subject)
		}
		f.applyTo(s, e)
		f.settle(s)
	}
}

func (f *fold) applyTo(s *subjectState, e *entry) {
	switch e.Op {
	case opPut:
		f.endLoss(s, e.Key, e.ID)
		f.put(s, e)
	case opDelete:
		f.endLoss(s, e.Key, e.ID)
		if old, found := s.entities.get(e.Key); found {
			f.remove(s, e.Key, old)
		}
	case opReset:
		f.drop(s, func(uint64) bool { return true })
		s.completeSinceGap = f.incomplete
	case opSnapshotStart:
		s.snapshotStart = e.ID
	case opSnapshotEnd:
		if s.snapshotStart != 0 {
			f.drop(s, func(id uint64) bool { return id < s.snapshotStart })
			s.snapshotStart, s.completeSinceGap = 0, f.incomplete
		}
	case opSubjectStatus:
		s.snapshotStart, s.completeSinceGap, s.lostAt = e.ID, e.Whole, e.LostAt
	case opLoss:
		f.addLoss(s, e)
	}
}

func (f *fold) put(s *subjectState, e *entry) {
	old, found := s.entities.get(e.Key)
	if found && old.id == e.ID {
		return // A compaction repeats it.
	}
	if e.ID <= f.newest {
		f.finishScan() // A scan tells by their ids which entities came after its start.
	}
	if found {
		f.retire(s, e.Key, old)
	}
	put := entity{id: e.ID, event: e.Text, size: uint32(len(e.Text))}
	if f.evicted {
		put = put.evicted()
	}
	s.entities.set(e.Key, put)
	f.tally(put, 1)
	f.newest = max(f.newest, e.ID)
}

func (f *fold) remove(s *subjectState, k key, e entity) {
	f.retire(s, k, e)
	s.entities.delete(k)
}

// retire hands an entity to the running scan, and takes it out of the totals. Call it before the entity is replaced or removed.
func (f *fold) retire(s *subjectState, k key, e entity) {
	if f.scan != nil {
		f.scan.save(s, k, e)
	}
	f.tally(e, -1)
}

func (f *fold) tally(e entity, sign int) {
	f.entityCount += sign
	f.eventBytes += int64(sign) * int64(e.size)
	f.overheadBytes += int64(sign) * entityOverhead
}

// drop removes a subject's entities and losses whose ids match.
func (f *fold) drop(s *subjectState, match func(id uint64) bool) {
	for k, e := range s.entities.all {
		if match(e.id) {
			f.remove(s, k, e)
		}
	}
	for k, l := range s.lost {
		if match(l.id) {
			f.endLoss(s, k, l.id)
		}
	}
	if match(s.lostAt) {
		s.lostAt = 0
	}
}

func (f *fold) eachSubject(change func(*subjectState)) {
	for _, s := range f.subjects {
		change(s)
		f.settle(s)
	}
}
