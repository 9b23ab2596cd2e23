package state

import (
	"sync"
	"sync/atomic"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

const (
	// largeResult is the number of items from which readers share a result set, and it counts towards maxResultBytes.
	largeResult = 1024
	// itemBytes is the size of an item, without the event that it shares with the fold.
	itemBytes = 24
)

// View is a state as of its cursor. It holds no lock, and later changes do not affect it.
type View struct {
	cursor event.Position
	result *resultSet
	keeper *Keeper
}

// Cursor is the position in the stream as of which the view is exact.
func (v *View) Cursor() event.Position { return v.cursor }

// Complete is false if a change to what the view selects may be missing.
func (v *View) Complete() bool { return v.result.complete }

// Events ranges over the latest event of each live entity, as JSON, in id order.
func (v *View) Events(yield func(string) bool) { yieldEvents(v.result.inOrder(), yield) }

// Unordered is [View.Events] without the sorting.
func (v *View) Unordered(yield func(string) bool) { yieldEvents(v.result.current(), yield) }

// JSON is [View.Events] without an allocation for each event. Each slice is valid only until the next is yielded.
func (v *View) JSON(yield func([]byte) bool) {
	var event []byte
	for _, it := range v.result.inOrder() {
		if event = appendUnpacked(event[:0], it.id, it.event); !yield(event) {
			return
		}
	}
}

func yieldEvents(items []item, yield func(string) bool) {
	for _, it := range items {
		if !yield(unpack(it.id, it.event)) {
			return
		}
	}
}

// Len counts the view's entities.
func (v *View) Len() int { return len(v.result.current()) }

// Close releases the view.
func (v *View) Close() { v.keeper.release(v.result) }

// resultSet holds the events of a view. It shares their strings with the fold.
type resultSet struct {
	// mu guards items once a view has been handed out.
	mu    sync.Mutex
	items []item
	// complete is false if a gap or a loss affects the result.
	complete bool
	// bytes counts towards maxResultBytes while the result set has readers.
	bytes    int64
	readers  atomic.Int64 // the open views
	sortOnce sync.Once
}

func (r *resultSet) current() []item {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.items
}

// inOrder runs on a reader's goroutine, not on the fold's. It sorts a copy, as another reader may be using the items.
func (r *resultSet) inOrder() []item {
	r.sortOnce.Do(func() {
		items := sortedByID(r.items)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.items = items
	})
	return r.current()
}

type item struct {
	id uint64
	// event is packed.
	event string
}

// acquire adds a reader to a result set. It bounds the memory that slow readers of a changing state can hold.
func (k *Keeper) acquire(r *resultSet) error {
	if r.readers.Add(1) == 1 && r.bytes > 0 {
		// A result set that is the only one counted is allowed whatever its size.
		if total := k.resultBytes.Add(r.bytes); total > k.maxResultBytes && total > r.bytes {
			k.release(r)
			return refusal.New(refusal.Full, "too many large states are being sent for limits.max_state_bytes; try again")
		}
	}
	return nil
}

func (k *Keeper) release(r *resultSet) {
	if r.readers.Add(-1) == 0 {
		k.resultBytes.Add(-r.bytes)
	}
}
