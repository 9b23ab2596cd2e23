package state

import (
	"iter"
	"time"
)

// scanStep is how many entities are copied without a pause. It takes well under a millisecond.
const scanStep = 4096

// scan runs a large query in steps, so that small reads and the writer need not wait for it.
// The fold changes between steps, but the result is the state from when the scan started:
// the scan skips newer entities, and the fold hands it each entity that it is about to remove.
// A fold has at most one scan at a time.
type scan struct {
	*query
	// newest is fold.newest as it was when the scan started. It becomes 0 when the scan needs no more entities from the fold.
	newest uint64
	// removed holds, by id, the events that the fold handed over. The scan may have copied them already.
	removed map[uint64]string
	// next runs one step. It returns false once the scan is finished.
	next func() (struct{}, bool)
}

func (f *fold) startScan(q *query, step int) {
	sc := &scan{query: q, newest: f.newest, removed: map[uint64]string{}}
	f.scan = sc
	// Every scan runs to its end, so the iterator needs no stop.
	sc.next, _ = iter.Pull(func(pause func(struct{}) bool) {
		n := 0
		sc.run(func() {
			if n++; n%step == 0 {
				pause(struct{}{})
			}
		})
	})
}

// run calls mayPause after each piece of work.
func (sc *scan) run(mayPause func()) {
	result := sc.result
	for s := range sc.subjects {
		o := sc.overlays[s]
		for k, e := range s.entities.all {
			if e.id <= sc.newest && o.keeps(k, e.id) {
				result.items = append(result.items, item{e.id, e.event})
			}
			mayPause()
		}
	}
	// Each entity is now in the result, in sc.removed, or in both. Add those that are only in sc.removed.
	sc.newest = 0
	for i := 0; i < len(result.items) && len(sc.removed) > 0; i++ {
		delete(sc.removed, result.items[i].id)
		mayPause()
	}
	for id, event := range sc.removed {
		result.items = append(result.items, item{id, event})
		mayPause()
	}
}

// save takes an entity that the fold is about to replace or remove.
func (sc *scan) save(s *subjectState, k key, e entity) {
	if e.id <= sc.newest && sc.only.MatchesSubject(s.name) && sc.overlays[s].keeps(k, e.id) {
		sc.removed[e.id] = e.event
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
