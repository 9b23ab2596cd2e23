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
	// largeListing is the length from which a listing is shared, and counts against the bound.
	largeListing = 1024
	itemBytes    = 24
)

// View is a state as of its cursor. It holds no lock, and later changes do not touch it.
type View struct {
	cursor  port.Position
	listing *listing
	keeper  *Keeper
}

// Cursor is the position that the view is exact at.
func (v *View) Cursor() port.Position { return v.cursor }

// Complete is false if the fold may have missed events.
func (v *View) Complete() bool { return v.listing.complete }

// Events ranges over the latest event of each live entity, as JSON, in id order.
func (v *View) Events(yield func(string) bool) {
	l := v.listing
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
	if v.listing.readers.Add(-1) == 0 {
		v.keeper.listedBytes.Add(-v.listing.bytes)
	}
}

// open bounds the memory that slow readers of a changing state can hold.
func (v *View) open(k *Keeper) error {
	v.keeper = k
	if l := v.listing; l.readers.Add(1) == 1 && l.bytes > 0 {
		if all := k.listedBytes.Add(l.bytes); all > k.maxListedBytes && all > l.bytes {
			v.Close()
			return port.Refuse(port.Full, "too many large states are being sent for limits.max_state_bytes; try again")
		}
	}
	return nil
}

// listing points at the fold's own text.
type listing struct {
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

// listings are the large ones made since the journal last changed, by subject.
type listings map[string]sharedListing

type sharedListing struct {
	listing weak.Pointer[listing]
	// first and last are the ids of the backlog's entries that it takes in, or 0.
	first, last uint64
}

// answer replies to the reads that can be answered, and sends back what has waited long.
func (t *topic) answer() {
	t.waiting = slices.DeleteFunc(t.waiting, func(r *request) bool {
		a, ok := t.read(r)
		if !ok && time.Since(r.arrived) >= askAgainAfter {
			a, ok = answer{err: errNotYet}, true
		}
		if ok {
			r.reply <- a
		}
		return ok
	})
}

// covers reports whether a position will do for a request. One beyond all that the
// bridge knows of may be from a history that was rolled back.
func (t *topic) covers(r *request, at port.Position) bool {
	return r.synced && at.Epoch == r.floor.Epoch && at.ID >= r.floor.ID &&
		(at.ID <= r.head || at.ID <= t.source.Stats().Position.ID)
}

func (t *topic) read(r *request) (answer, bool) {
	if r.vouch || !t.usable() || t.backlog.restarts() {
		return answer{}, false
	}
	at := t.last.position()
	var pending []entry
	// Near the limit, only the fold can tell which side of it the backlog leads to.
	if s := t.backlog.first(); s != nil && !s.missed && t.bytes.Load()+int64(t.backlog.bytes+len(s.entries)*(entityOverhead+subjectOverhead)) <= t.maxBytes {
		at, pending = s.through, s.entries
	}
	switch {
	case !t.covers(r, at):
		return answer{}, false
	case t.bytes.Load() > t.maxBytes:
		return answer{err: t.overLimit()}, true
	case t.fold.shed:
		return answer{}, false
	}
	return answer{view: &View{cursor: at, listing: t.list(r.subject, pending)}}, true
}

func (t *topic) list(only string, pending []entry) *listing {
	var first, last uint64
	if len(pending) > 0 {
		first, last = pending[0].ID, pending[len(pending)-1].ID
	}
	shared := t.listings[only]
	if l := shared.listing.Value(); l != nil && shared.first == first && shared.last == last {
		return l
	}
	l := t.fold.list(only, pending)
	if len(l.items) >= largeListing {
		l.bytes = int64(len(l.items)) * itemBytes
		if t.listings == nil {
			t.listings = listings{}
		}
		t.listings[only] = sharedListing{weak.Make(l), first, last}
	}
	return l
}

// list gives a subject, or all if only is empty, as it will be after pending.
func (f *fold) list(only string, pending []entry) *listing {
	l := &listing{complete: !f.missed}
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
		subjects, l.complete = []*subject{s}, l.complete || s.whole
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
