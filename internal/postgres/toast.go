package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// largeValueBytes is the size from which the mirror keeps a value. At about twice that, Postgres may move a column
// out of its row (TOAST). The log then leaves that column out of the new row of an update that does not change it.
const largeValueBytes = 1024

// A batch waits at most maxCommitWait for commits to become visible.
const maxCommitWait, commitPoll = 200 * time.Millisecond, 5 * time.Millisecond

// errOvertaken says that a row's large value cannot be read from the table, as the row has changed again.
// The row is declared lost but not parked, because that later change is already in the log.
var errOvertaken = errors.New("the row has changed again")

// restoreToasted completes the new row of an update that left a large column alone, when the log has no old row to take it from.
// It tries the mirror, and then the table. It returns nil if neither can tell, so that the caller must declare a loss.
func (b *batch) restoreToasted(ctx context.Context, e effect, oldKey string, partial *row, txid uint64) *row {
	t, table := e.topic, e.topic.table.Load()
	var names []string
	for _, i := range e.toasted {
		names = append(names, table.inputs[i].Name)
	}
	// If the missing columns decide no subject, filter or generated column, partial is right but for their values.
	onlyInValue := !slices.ContainsFunc(names, func(name string) bool {
		return slices.Contains(t.Table.Subject, name) || slices.Contains(t.Table.Readers, name) || mentions(t.Table.Where, name) ||
			slices.ContainsFunc(table.computed, func(c *column) bool { return mentions(c.Expression, name) })
	})
	if onlyInValue && len(partial.subjects) == 0 {
		return partial
	}
	// During a load, what was last published may be wrong.
	if was := t.mirror[oldKey]; onlyInValue && len(was) > 0 && partial.unfit == nil && t.load == nil {
		if value, ok := copyMembers(partial.value, was[0].value, names); ok {
			partial.value, partial.hash = value, maphash.Bytes(hashSeed, value)
			return partial
		}
	}

	// The table has the column too, but its value is sure to be the right one only if this very transaction last wrote the row.
	if !b.awaitSeen(ctx, txid) {
		return nil
	}
	logged := b.tuples[t][e.after]
	current, writerXID, err := table.readRow(ctx, b.db, logged)
	if err != nil {
		return nil
	}
	restIsSame := current != nil
	for i := range current {
		restIsSame = restIsSame && (slices.Contains(e.toasted, i) || sameText(current[i], logged[i]))
	}
	if restIsSame && writerXID == fmt.Sprint(uint32(txid)) {
		if rows, err := table.renderer.render(ctx, b.db, []tuple{current}); err == nil {
			return b.rowOf(t.Topic, table, rows[0])
		}
	} else if !restIsSame && onlyInValue {
		partial.unfit, partial.hash = errOvertaken, lostHash
		return partial
	}
	return nil
}

// awaitSeen waits briefly until queries see a transaction from the log.
func (b *batch) awaitSeen(ctx context.Context, txid uint64) bool {
	for !b.snapshot.sees(txid) {
		if b.waited >= maxCommitWait || b.db.QueryRow(ctx, `select pg_current_snapshot()::text`).Scan(&b.snapshot) != nil {
			return false
		} else if !b.snapshot.sees(txid) {
			time.Sleep(commitPoll)
			b.waited += commitPoll
		}
	}
	return true
}

// readRow returns the inputs of the row that has the same key as a tuple, or nil, and the id of the transaction that wrote it.
func (t *table) readRow(ctx context.Context, db *pool, like tuple) (found tuple, writerXID string, _ error) {
	var key tuple
	for _, c := range t.key {
		key = append(key, like[slices.Index(t.inputs, c)])
	}
	sql := fmt.Sprintf("select t.xmin::text::bytea, %s from %s t%s", joinEach(t.inputs, ", ", (*column).rawText), t.source(), t.keyCondition("="))
	err := t.selectTuples(ctx, db, sql, key, func(tup tuple) bool { writerXID, found = string(tup[0]), tup[1:]; return false })
	return found, writerXID, err
}

// copyMembers returns a compact JSON object, with the named members' values taken from another that has the same members.
func copyMembers(object []byte, from string, names []string) (_ []byte, ok bool) {
	to, old := jsontext.NewDecoder(bytes.NewBuffer(object)), jsontext.NewDecoder(bytes.NewBufferString(from))
	for _, d := range []*jsontext.Decoder{to, old} {
		if start, err := d.ReadToken(); err != nil || start.Kind() != '{' {
			return nil, false
		}
	}
	var out []byte
	copied := 0 // the length of object that out stands for
	for to.PeekKind() == '"' {
		token, err := to.ReadToken()
		name := token.String()
		if other, otherErr := old.ReadToken(); err != nil || otherErr != nil || other.String() != name {
			return nil, false
		}
		value, err := to.ReadValue()
		oldValue, oldErr := old.ReadValue()
		if err != nil || oldErr != nil {
			return nil, false
		}
		if end := int(to.InputOffset()); slices.Contains(names, name) {
			out, copied = append(append(out, object[copied:end-len(value)]...), oldValue...), end
		}
	}
	return append(out, object[copied:]...), true
}
