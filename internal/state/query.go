package state

import (
	"iter"
	"math"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// query fills a result set with the entities that a filter selects, as they will
// be once the pending changes, those in the backlog, are applied. It does not change the fold.
// It has nothing to do with the package query.
type query struct {
	result   *resultSet
	only     subject.Filter
	subjects iter.Seq[*subjectState]
	// overlays are keyed by the fold's subject that they cover.
	overlays map[*subjectState]*overlay
}

// overlay is the effect of the pending changes on one subject.
type overlay struct {
	// subjectState has the subject's status after the changes, and only the entities and losses that they add.
	subjectState
	// The changes remove the fold's entities and losses that have one of these keys, or an id below minID.
	keys  map[key]bool
	minID uint64
}

// keeps reports whether one of the fold's entities or losses outlasts the changes. o may be nil.
func (o *overlay) keeps(k key, id uint64) bool { return o == nil || id >= o.minID && !o.keys[k] }

// newQuery gives result room for size items, and adds the entities that the pending changes
// write. The caller then adds the fold's entities, with run or startScan.
func (f *fold) newQuery(only subject.Filter, pending changes, result *resultSet, size int) *query {
	q := &query{result: result, only: only, subjects: f.selected(only), overlays: map[*subjectState]*overlay{}}
	overlays := f.overlays(pending)
	result.items, result.complete = make([]item, 0, size), f.isComplete(only, overlays)
	for name, o := range overlays {
		for _, e := range o.entities.all {
			result.items = append(result.items, item{e.id, e.event})
		}
		if s := f.subjects[name]; s != nil {
			q.overlays[s] = o
		}
	}
	return q
}

func (f *fold) overlays(pending changes) map[string]*overlay {
	overlays, scratch := map[string]*overlay{}, &fold{incomplete: f.incomplete}
	for e := range pending.all {
		o := overlays[e.Subject]
		if o == nil {
			o = &overlay{keys: map[key]bool{}}
			if s := f.subjects[e.Subject]; s != nil {
				o.snapshotStart, o.completeSinceGap, o.lostAt = s.snapshotStart, s.completeSinceGap, s.lostAt
			}
			overlays[e.Subject] = o
		}
		switch e.Op {
		case opPut, opDelete:
			o.keys[e.Key] = true
		case opReset:
			o.minID = math.MaxUint64
		case opSnapshotEnd:
			o.minID = max(o.minID, o.snapshotStart)
		}
		scratch.applyTo(&o.subjectState, e)
	}
	return overlays
}

// isComplete reports whether no gap and no loss affects what a filter selects, once the overlays are applied.
func (f *fold) isComplete(only subject.Filter, overlays map[string]*overlay) bool {
	if f.incomplete {
		s := f.subjects[only.Subject]
		if o := overlays[only.Subject]; o != nil {
			s = &o.subjectState
		}
		// Only a single subject can be known to be complete, as a pattern may match one that was missed.
		if !only.OneSubject() || s == nil || !s.completeSinceGap {
			return false
		}
	}
	for _, o := range overlays {
		if o.hasLoss() {
			return false
		}
	}
	for s := range f.lossySelected(only) {
		o := overlays[s.name]
		if o == nil {
			return false
		}
		for k, l := range s.lost {
			if o.keeps(k, l.id) {
				return false
			}
		}
	}
	return true
}

// run finishes the query at once.
func (q *query) run() {
	for s := range q.subjects {
		o := q.overlays[s]
		for k, e := range s.entities.all {
			if o.keeps(k, e.id) {
				q.result.items = append(q.result.items, item{e.id, e.event})
			}
		}
	}
}
