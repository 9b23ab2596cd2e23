package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/event"
)

// maxChunkBytes is the size at which a chunk of a table ends.
const maxChunkBytes = 4 << 20

// rawText is the SQL for a column's text as the log would have it.
func (c *column) rawText() string {
	return fmt.Sprintf("case when num_nulls(t.%[1]s) = 0 then convert_to(format('%%s', t.%[1]s), 'SQL_ASCII') end", quote(c.Name))
}

// keyCondition compares the key with the parameters.
func (t *table) keyCondition(operator string) string {
	n := 0
	parameters := joinEach(t.key, ", ", func(c *column) string { n++; return c.parse(fmt.Sprintf("$%d::bytea", n)) })
	return fmt.Sprintf(" where (%s) %s (%s)", t.keyList(), operator, parameters)
}

func (t *table) keyList() string {
	return joinEach(t.key, ", ", func(c *column) string { return "t." + quote(c.Name) })
}

// selectTuples passes each row of a query to a function, until that returns false. It locks no row.
func (t *table) selectTuples(ctx context.Context, db *pool, sql string, key tuple, each func(tuple) bool) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		// The key must be compared by the operators that order its index, which may be an extension's.
		schemas := joinEach(t.key, ", ", func(c *column) string { return c.Operators })
		if _, err := tx.Exec(ctx, `select set_config('search_path', concat_ws(', ', nullif(current_setting('search_path'), ''), $1::text), true)`, schemas); err != nil {
			return err
		}
		args := make([]any, len(key))
		for i, text := range key {
			args[i] = text
		}
		rows, _ := tx.Query(ctx, sql, args...) // The rows have the error too.
		for more := true; more && rows.Next(); {
			tup := make(tuple, len(rows.FieldDescriptions()))
			into := make([]any, len(tup))
			for i := range tup {
				into[i] = &tup[i]
			}
			more = rows.Scan(into...) == nil && each(tup)
		}
		rows.Close()
		return rows.Err()
	})
}

// scan reads a table in the order of its key, a chunk at a time. Each chunk has a snapshot of its own, so none is held for long.
type scan struct {
	table *table
	// after is the key of the last row, and nil at the start.
	after tuple
	size  int
	done  bool
}

func (s *scan) next(ctx context.Context, db *pool) (chunk []tuple, _ error) {
	t := s.table
	sql := fmt.Sprintf("select %s from %s t", joinEach(slices.Concat(t.inputs, t.key), ", ", (*column).rawText), t.source())
	if s.after != nil {
		sql += t.keyCondition(">")
	}
	after, bytes := s.after, 0
	err := t.selectTuples(ctx, db, fmt.Sprintf("%s order by %s limit %d", sql, t.keyList(), s.size), s.after, func(tup tuple) bool {
		chunk, after, bytes = append(chunk, tup[:len(t.inputs)]), tup[len(t.inputs):], bytes+tup.size()
		return bytes < maxChunkBytes
	})
	if err != nil {
		return nil, err
	}
	switch s.after = after; {
	case bytes >= maxChunkBytes:
		s.size = max(s.size/4, 1)
	case len(chunk) < s.size:
		s.done = true
	case bytes < maxChunkBytes/4:
		s.size = min(2*s.size, event.MaxTransaction)
	}
	return chunk, nil
}
