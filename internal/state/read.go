package state

import (
	"math"
	"weak"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// resultCache holds the large result sets started since the fold last changed, by filter.
type resultCache map[subject.Filter]cachedResult

type cachedResult struct {
	result weak.Pointer[resultSet]
	// first and last are the ids of the first and last backlog entries that it includes, or 0.
	first, last uint64
}

// read returns the view for a request, or nil if the request must wait. A scan may still be filling the view.
func (t *topic) read(r *request) (*View, error) {
	at, pending := t.journal.last.position(), &stretch{}
	if s := t.backlog.first(); s != nil && t.canReadThrough(s) {
		at, pending = s.through, s
	}
	switch {
	case !t.covers(r, at), t.fold.hasUnchecked(r.filter):
		return nil, nil
	case t.keeper.bytes.Load() > t.keeper.maxBytes:
		return nil, t.keeper.overLimit()
	case t.fold.evicted:
		return nil, nil // visitStore reads the events back.
	}
	result, err := t.openResult(r.filter, pending.changes(r.filter))
	if result == nil {
		return nil, err
	}
	return &View{cursor: at, result: result, keeper: t.keeper}, nil
}

// canReadThrough reports whether a read may include the backlog's first stretch, instead of
// waiting for the writer. It may not if the stretch affects the whole topic, or could take the state past the limit.
func (t *topic) canReadThrough(s *stretch) bool {
	// At worst, each entry adds a subject and a loss, which takes more than an entity.
	growth := int64(t.backlog.bytes + len(s.entries)*(lossOverhead+subjectOverhead))
	return !s.missed && s.lastTopicWide <= s.from.ID && t.keeper.bytes.Load()+growth <= t.keeper.maxBytes
}

// openResult returns an acquired result set, or nil if it needs a scan while another is running.
// It reserves the memory before it copies anything, so a refusal costs almost nothing.
func (t *topic) openResult(only subject.Filter, pending changes) (*resultSet, error) {
	cached := t.resultCache[only]
	if result := cached.result.Value(); result != nil && cached.first == pending.first && cached.last == pending.last {
		if err := t.keeper.acquire(result); err != nil {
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
	if err := t.keeper.acquire(result); err != nil {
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
