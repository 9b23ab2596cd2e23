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
	// AppendJSON appends the JSON of an event that Stored gave. It works after Close too.
	AppendJSON(b []byte, id uint64, event string) []byte
	// Split finds the parts of an event that Stored gave, without unpacking it. If ok is false, use AppendJSON.
	// The subject is JSON, and the type and the key are text. rest is the value's JSON, followed by at least one more byte.
	Split(event string) (subject, entityType, key, rest string, ok bool)
	Close()
}

// maxPackedBytes is the size above which the state does not pack an event. To pack is to shorten its envelope.
const maxPackedBytes = 1024

// stored is an event as the state holds it. Keeping one copies nothing.
type stored struct {
	id    uint64
	event string
}

func (s stored) packed() bool { return s.event[0] != '{' }

// rowReader finds the entity and the fields of one row after another.
type rowReader struct {
	rows   Rows
	tree   *fieldTree
	fields []string // the JSON of the current row's fields, by slot; empty for a missing one
	buffer []byte   // the JSON of the row that was last unpacked
}

// read fills r.fields. The fields and the results may point into a buffer that the next
// row overwrites, so the caller must clone what it keeps of a packed row.
func (r *rowReader) read(row stored) (subject, entityType, key value) {
	if subject, entityType, key, rest, ok := r.rows.Split(row.event); ok {
		clear(r.fields)
		r.tree.read(rest, skipSeparators(rest, 0), r.fields)
		return valueOf(subject), value{text, entityType}, value{text, key}
	}
	e := r.tree.readEvent(r.json(row), r.fields)
	return valueOf(e.subject), valueOf(e.typ), valueOf(e.key)
}

// json returns a row's JSON, which is valid until the next call. A copy of each
// row would keep the garbage collector busy, and so delay live events.
func (r *rowReader) json(row stored) string {
	if !row.packed() {
		return row.event
	}
	r.buffer = r.rows.AppendJSON(r.buffer[:0], row.id, row.event)
	return unsafe.String(unsafe.SliceData(r.buffer), len(r.buffer))
}

// eachRow calls visit with each row, until that returns false.
//
// It first touches a batch of rows. They are scattered in memory, and the CPU then fetches
// many at once instead of waiting for each, which saves about a fifth of a query's time.
func eachRow(rows Rows, visit func(stored) bool) {
	const batchSize, cacheLine = 32, 64
	batch := make([]stored, 0, batchSize)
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
			if !visit(row) {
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
