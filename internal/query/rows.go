package query

import (
	"runtime"
	"unsafe"
)

// Rows is a state that does not change.
type Rows interface {
	Len() int
	// Stored ranges over each entity's event, in any order. An event that begins with a brace
	// is its JSON. Any other is packed, and has at most maxPackedBytes as JSON.
	Stored(yield func(id uint64, event string) bool)
	// AppendJSON appends the JSON of what Stored gave. It works after Close too.
	AppendJSON(b []byte, id uint64, event string) []byte
	Close()
}

const maxPackedBytes = 1024

// stored is an event as the state holds it. Keeping one copies nothing.
type stored struct {
	id    uint64
	event string
}

func (s stored) packed() bool { return s.event[0] != '{' }

// eachEvent calls visit with the JSON of each row, until that returns false. The JSON of a packed
// row is in a buffer that the next one overwrites, so visit must clone any part that it keeps.
//
// It first touches a batch of rows. They are scattered in memory, and the CPU then fetches
// many at once instead of waiting for each, which saves about a fifth of a query's time.
func eachEvent(rows Rows, visit func(row stored, json string) bool) {
	const batchSize, cacheLine = 32, 64
	batch := make([]stored, 0, batchSize)
	var buffer []byte
	flush := func() bool {
		var sum byte
		for _, row := range batch {
			for i := min(len(row.event), maxPackedBytes) - 1; i >= 0; i -= cacheLine {
				sum += row.event[i]
			}
			sum += row.event[0]
		}
		runtime.KeepAlive(sum) // Otherwise the compiler drops the reads.
		for _, row := range batch {
			json := row.event
			if row.packed() {
				// A copy of each row would keep the garbage collector, and so live events, waiting.
				buffer = rows.AppendJSON(buffer[:0], row.id, row.event)
				json = unsafe.String(unsafe.SliceData(buffer), len(buffer))
			}
			if !visit(row, json) {
				return false
			}
		}
		batch = batch[:0]
		return true
	}
	for id, event := range rows.Stored {
		if batch = append(batch, stored{id, event}); len(batch) == batchSize && !flush() {
			return
		}
	}
	flush()
}
