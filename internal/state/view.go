package state

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	// largeResult is the length from which a result set is shared and counts towards maxResultBytes.
	largeResult = 1024
	itemBytes   = 24
)

// View is a state as of its cursor. It holds no lock, and later changes do not affect it.
type View struct {
	cursor    port.Position
	resultSet *resultSet
	keeper    *Keeper
}

// Cursor is the position in the stream as of which the view is exact.
func (v *View) Cursor() port.Position { return v.cursor }

// Complete is false if the fold may have missed events.
func (v *View) Complete() bool { return v.resultSet.complete }

// Events ranges over the latest event of each live entity, as JSON, in id order.
func (v *View) Events(yield func(string) bool) {
	l := v.resultSet
	// Sorting here keeps it off the fold's goroutine.
	l.sorted.Do(func() { slices.SortFunc(l.items, func(a, b item) int { return cmp.Compare(a.id, b.id) }) })
	for _, it := range l.items {
		if !yield(it.event) {
			return
		}
	}
}

// Close releases the view.
func (v *View) Close() {
	if v.resultSet.readers.Add(-1) == 0 {
		v.keeper.resultBytes.Add(-v.resultSet.bytes)
	}
}

// open bounds the memory that slow readers of a changing state can hold.
func (v *View) open(k *Keeper) error {
	v.keeper = k
	if l := v.resultSet; l.readers.Add(1) == 1 && l.bytes > 0 {
		if all := k.resultBytes.Add(l.bytes); all > k.maxResultBytes && all > l.bytes {
			v.Close()
			return port.Refuse(port.Full, "too many large states are being sent for limits.max_state_bytes; try again")
		}
	}
	return nil
}

// resultSet holds the events of a view. It shares their strings with the fold.
type resultSet struct {
	items    []item
	complete bool
	bytes    int64
	sorted   sync.Once
	readers  atomic.Int64
}

type item struct {
	id    uint64
	event string
}

// resultCache caches the large result sets made since the journal last changed, by subject.
type resultCache map[string]cachedResult

type cachedResult struct {
	resultSet weak.Pointer[resultSet]
	// first and last are the ids of the first and last backlog entries that it includes, or 0.
	first, last uint64
}

// respond replies to the reads that are ready. Requests that have waited too long get errNotYet.
func (t *topic) respond() {
	t.waiting = slices.DeleteFunc(t.waiting, func(r *request) bool {
		a, ok := t.read(r)
		if !ok && time.Since(r.arrived) >= recheckHeadAfter {
			a, ok = response{err: errNotYet}, true
		}
		if ok {
			r.reply <- a
		}
		return ok
	})
}

// covers reports whether a request may be answered at a position. A position beyond every
// id that the bridge knows is not used, because it may come from before a rollback.
func (t *topic) covers(r *request, at port.Position) bool {
	return r.synced && at.Epoch == r.target.Epoch && at.ID >= r.target.ID &&
		(at.ID <= r.head || at.ID <= t.source.Stats().Position.ID)
}

func (t *topic) read(r *request) (response, bool) {
	if r.markComplete || !t.usable() || t.backlog.restarts() {
		return response{}, false
	}
	at := t.last.position()
	var pending []entry
	// The backlog is left out if it could take the state past the limit. The read then waits for the writer.
	if s := t.backlog.first(); s != nil && !s.missed && t.bytes.Load()+int64(t.backlog.bytes+len(s.entries)*(entityOverhead+subjectOverhead)) <= t.maxBytes {
		at, pending = s.through, s.entries
	}
	switch {
	case !t.covers(r, at):
		return response{}, false
	case t.bytes.Load() > t.maxBytes:
		return response{err: t.overLimit()}, true
	case t.fold.evicted:
		return response{}, false
	}
	return response{view: &View{cursor: at, resultSet: t.list(r.subject, pending)}}, true
}

func (t *topic) list(only string, pending []entry) *resultSet {
	var first, last uint64
	if len(pending) > 0 {
		first, last = pending[0].ID, pending[len(pending)-1].ID
	}
	shared := t.resultCache[only]
	if l := shared.resultSet.Value(); l != nil && shared.first == first && shared.last == last {
		return l
	}
	l := t.fold.list(only, pending)
	if len(l.items) >= largeResult {
		l.bytes = int64(len(l.items)) * itemBytes
		if t.resultCache == nil {
			t.resultCache = resultCache{}
		}
		t.resultCache[only] = cachedResult{weak.Make(l), first, last}
	}
	return l
}

// list returns the entities of one subject, or of all if only is empty, with pending applied.
func (f *fold) list(only string, pending []entry) *resultSet {
	l := &resultSet{complete: !f.incomplete}
	touched := f.preview(pending, only)
	var subjects []*subject
	if only == "" {
		for _, s := range touched {
			subjects = append(subjects, s)
		}
		for name, s := range f.subjects {
			if touched[name] == nil {
				subjects = append(subjects, s)
			}
		}
	} else if s := cmp.Or(touched[only], f.subjects[only]); s != nil {
		subjects, l.complete = []*subject{s}, l.complete || s.complete
	}
	n := 0
	for _, s := range subjects {
		n += len(s.entities)
	}
	l.items = make([]item, 0, n)
	for _, s := range subjects {
		for _, e := range s.entities {
			l.items = append(l.items, item{e.id, e.event})
		}
	}
	return l
}
