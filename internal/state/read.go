package state

import (
	"math"
	"slices"
	"time"
	"weak"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// resultCache holds the large result sets started since the journal last changed, by filter.
type resultCache map[subject.Filter]cachedResult

type cachedResult struct {
	result weak.Pointer[resultSet]
	// first and last are the ids of the first and last backlog entries that it includes, or 0.
	first, last uint64
}

// respond replies to the reads that are ready. Requests that have waited too long get errNotYet.
func (t *topic) respond() {
	t.waiting = slices.DeleteFunc(t.waiting, func(r *request) bool {
		var err error
		if r.view == nil {
			r.view, err = t.read(r)
		}
		switch {
		case err != nil:
			r.finish(err)
		case r.answer != nil && t.journalCovers(r):
			r.send(r.answer(t))
		case r.view != nil && !t.fold.scanning(r.view.result):
			r.finish(nil)
		case r.view == nil && time.Since(r.arrived) >= recheckHeadAfter:
			r.finish(errNotYet)
		default:
			return false
		}
		return true
	})
}

// covers reports whether a request may be answered at a position. A position beyond every
// id that the bridge knows is not used, because it may come from before a rollback.
func (t *topic) covers(r *request, at event.Position) bool {
	return r.synced && at.Epoch == r.target.Epoch && at.ID >= r.target.ID &&
		(at.ID <= r.head || at.ID <= t.source.Stats().Position.ID)
}

// journalCovers reports whether the fold alone, without the backlog, is recent enough for a request.
func (t *topic) journalCovers(r *request) bool {
	return t.usable() && !t.backlog.restarts() && t.fold.rejections.worst(subject.Filter{}) != undecided && t.covers(r, t.last.position())
}

func (t *topic) subjectList() response {
	a := response{subjects: make(map[string]bool, len(t.fold.subjects)), complete: !t.fold.incomplete}
	for name, s := range t.fold.subjects {
		a.subjects[name] = a.complete || s.complete
	}
	for _, r := range t.fold.rejections.byID {
		if r.verdict == lost {
			a.subjects[r.subject], a.complete = false, false
		}
	}
	return a
}

// read returns the view for a request, or nil if the request must wait. A scan may still be filling the view.
func (t *topic) read(r *request) (*View, error) {
	if !isRead(r) || !t.usable() || t.backlog.restarts() {
		return nil, nil
	}
	at, pending := t.last.position(), &segment{}
	// The backlog is left out if it could take the state past the limit. The read then waits for the writer.
	if s := t.backlog.first(); s != nil && !s.missed && t.bytes.Load()+int64(t.backlog.bytes+len(s.entries)*(entityOverhead+subjectOverhead)) <= t.maxBytes {
		at, pending = s.through, s
	}
	changes, rejected := pending.changes(r.filter), t.fold.rejections.worst(r.filter)
	if rejected == lost && changes.count > 0 {
		// These changes may make the state complete again, which shows only once they are in the journal.
		at, changes = t.last.position(), new(segment).changes(r.filter)
	}
	switch {
	case !t.covers(r, at), rejected == undecided:
		return nil, nil
	case t.bytes.Load() > t.maxBytes:
		return nil, t.overLimit()
	case t.fold.evicted:
		return nil, nil
	}
	result, err := t.openResult(r.filter, changes)
	if result == nil {
		return nil, err
	}
	return &View{cursor: at, complete: result.complete && rejected == invalid, result: result, keeper: t.Keeper}, nil
}

// openResult returns an acquired result set, or nil if it needs a scan while another is running.
// It reserves the memory before it copies anything, so a refusal costs almost nothing.
func (t *topic) openResult(only subject.Filter, pending changes) (*resultSet, error) {
	cached := t.resultCache[only]
	if result := cached.result.Value(); result != nil && cached.first == pending.first && cached.last == pending.last {
		if err := t.acquire(result); err != nil {
			return nil, err
		}
		return result, nil
	}
	limit := math.MaxInt
	if t.fold.scan != nil {
		limit = scanStep // A larger read must wait, and is tried again after each step of the scan.
	}
	size := t.fold.count(only, limit) + pending.count
	if size > scanStep && t.fold.scan != nil {
		return nil, nil
	}
	result := &resultSet{}
	if size >= largeResult {
		result.bytes = int64(size) * itemBytes
	}
	if err := t.acquire(result); err != nil {
		return nil, err
	}
	if size >= largeResult {
		if t.resultCache == nil {
			t.resultCache = resultCache{}
		}
		t.resultCache[only] = cachedResult{weak.Make(result), pending.first, pending.last}
	}
	if q := t.fold.newQuery(only, pending, result, size); size > scanStep {
		t.fold.startScan(q, scanStep)
	} else {
		q.run()
	}
	return result, nil
}
