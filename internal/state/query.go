package state

import (
	"iter"
	"math"
	"time"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// scanStep is how many entities are copied without a pause. It takes well under a millisecond.
const scanStep = 4096

// query fills a result set with the entities that a filter selects, as they will
// be once the pending changes are applied. It does not change the fold's entities.
type query struct {
	result   *resultSet
	only     subject.Filter
	subjects iter.Seq[*subjectState]
	// overlays are keyed by the fold's subject that they cover.
	overlays map[*subjectState]*overlay
}

// overlay is the effect of the pending changes on one subject.
type overlay struct {
	// subjectState holds only the entities that the changes put.
	subjectState
	// The changes remove the fold's entities that have one of these keys, or an id below minID.
	keys  map[key]bool
	minID uint64
}

// newQuery puts the pending entities into result, with room for size in all. The caller
// then adds the fold's, with run or startScan.
func (f *fold) newQuery(only subject.Filter, pending changes, result *resultSet, size int) *query {
	q := &query{result: result, only: only, subjects: f.selected(only), overlays: map[*subjectState]*overlay{}}
	result.items, result.complete = make([]item, 0, size), !f.incomplete
	// After a gap, only a single subject can be known to be complete: a pattern may match one that was missed.
	if s := f.subjects[only.Subject]; s != nil && only.OneSubject() {
		result.complete = result.complete || s.complete
	}
	for name, o := range f.overlays(pending) {
		for _, e := range o.entities {
			result.items = append(result.items, item{e.id, e.event})
		}
		if s := f.subjects[name]; s != nil {
			q.overlays[s] = o
		}
		result.complete = result.complete || only.OneSubject() && o.complete
	}
	return q
}

func (f *fold) overlays(pending changes) map[string]*overlay {
	overlays, scratch := map[string]*overlay{}, &fold{incomplete: f.incomplete}
	for e := range pending.all {
		o := overlays[e.Subject]
		if o == nil {
			o = &overlay{subjectState: subjectState{entities: map[key]*entity{}}, keys: map[key]bool{}}
			if s := f.subjects[e.Subject]; s != nil {
				o.snapshotStart = s.snapshotStart
			}
			overlays[e.Subject] = o
		}
		switch e.Op {
		case opPut, opDelete:
			o.keys[e.key()] = true
		case opReset:
			o.minID = math.MaxUint64
		case opSnapshotEnd:
			o.minID = max(o.minID, o.snapshotStart)
		}
		scratch.applyTo(&o.subjectState, e)
	}
	return overlays
}

func (q *query) add(s *subjectState, k key, e *entity) {
	if o := q.overlays[s]; o == nil || e.id >= o.minID && !o.keys[k] {
		q.result.items = append(q.result.items, item{e.id, e.event})
	}
}

// run finishes the query at once.
func (q *query) run() {
	for s := range q.subjects {
		for k, e := range s.entities {
			q.add(s, k, e)
		}
	}
}

// scan runs a large query in steps, so that small reads and the writer need not wait for it.
// The fold changes between steps, but the result is the state from when the scan started:
// the scan skips newer entities, and the fold hands it each entity that it is about to remove.
// A fold has at most one scan at a time.
type scan struct {
	*query
	next func() (struct{}, bool)
}

func (f *fold) startScan(q *query, step int) {
	f.scans++
	f.scan = &scan{query: q}
	// Every scan runs to its end, so the iterator needs no stop.
	f.scan.next, _ = iter.Pull(func(pause func(struct{}) bool) {
		n := 0
		for s := range q.subjects {
			for k, e := range s.entities {
				f.visit(s, k, e)
				if n++; n%step == 0 {
					pause(struct{}{})
				}
			}
		}
	})
}

// visit gives an entity to the running scan, unless the scan has it already or started before it was put.
func (f *fold) visit(s *subjectState, k key, e *entity) {
	if f.scan != nil && e.scan != f.scans && f.scan.only.MatchesSubject(s.name) {
		e.scan = f.scans
		f.scan.add(s, k, e)
	}
}

func (f *fold) scanning(result *resultSet) bool { return f.scan != nil && f.scan.result == result }

// continueScan runs one step of the scan, if there is one, and more steps until the deadline.
func (f *fold) continueScan(deadline time.Time) {
	for more := true; more && f.scan != nil; more = time.Now().Before(deadline) {
		if _, ok := f.scan.next(); !ok {
			f.scan = nil
		}
	}
}

func (f *fold) finishScan() { f.continueScan(never) }
