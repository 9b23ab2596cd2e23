package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// largeValueBytes is the size from which the mirror keeps a value. Postgres moves columns out of a row at about twice that.
const largeValueBytes = 1024

// errOvertaken makes a row a loss until its next change, which is already in the log.
var errOvertaken = errors.New("the row has changed again")

// restoreUnlogged completes the row of an update that left a large column alone, if the log has no
// old row and so lacks that column. It returns nil if it cannot tell which subjects the row is for.
func (b *batch) restoreUnlogged(ctx context.Context, e effect, oldKey string, partial *row) *row {
	t, table := e.topic, e.topic.table.Load()
	var names []string
	for _, i := range e.unlogged {
		names = append(names, table.inputs[i].Name)
	}
	onlyValues := !slices.ContainsFunc(names, func(name string) bool {
		return slices.Contains(t.Table.Subject, name) || slices.Contains(t.Table.Readers, name) || mentions(t.Table.Where, name) ||
			slices.ContainsFunc(table.computed, func(c *column) bool { return mentions(c.Expression, name) })
	})
	if onlyValues && len(partial.subjects) == 0 {
		return partial
	}
	// During a load, what was last published may be wrong.
	if was := t.mirror[oldKey]; onlyValues && len(was) > 0 && partial.unfit == nil && t.load == nil {
		if value, ok := copyMembers(partial.value, was[0].value, names); ok {
			partial.value, partial.hash = value, maphash.Bytes(hashSeed, value)
			return partial
		}
	}

	// The table has the column too, but a later value of it may be meant for other readers. So the row must still be the same otherwise.
	logged := b.tuples[t][e.after]
	now, err := table.readRow(ctx, b.db, logged)
	if err != nil {
		return nil
	}
	isSame := now != nil
	for i := range now {
		isSame = isSame && (slices.Contains(e.unlogged, i) || sameText(now[i], logged[i]))
	}
	if isSame {
		if rows, err := table.renderer.render(ctx, b.db, []tuple{now}); err == nil {
			return t.rowOf(table, rows[0])
		}
	} else if onlyValues {
		partial.unfit, partial.hash = errOvertaken, lostHash
		return partial
	}
	return nil
}

// readRow returns the inputs of the row that has the same key as a tuple, or nil.
func (t *table) readRow(ctx context.Context, db *pool, like tuple) (found tuple, _ error) {
	var key tuple
	for _, c := range t.key {
		key = append(key, like[slices.Index(t.inputs, c)])
	}
	sql := fmt.Sprintf("select %s from %s t%s", joinEach(t.inputs, ", ", (*column).rawText), t.source(), t.keyCondition("="))
	err := t.selectTuples(ctx, db, sql, key, func(tup tuple) bool { found = tup; return false })
	return found, err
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
