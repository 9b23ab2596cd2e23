package query

import (
	"iter"
	"slices"
	"strings"
)

// Page is the answer to a query.
type Page struct {
	// Total counts the rows that match, on all pages.
	Total int
	// Examined counts all rows of the state. It tells a client what asking again would cost.
	Examined int
	// Next is the after parameter that asks for the next page. It is empty on the last page.
	Next string

	rows []stored
	from Rows // It unpacks rows, and may be closed already.
}

// JSON ranges over the page's events, in the query's order. Each is valid only until the next.
func (p Page) JSON(yield func([]byte) bool) {
	var b []byte
	for _, row := range p.rows {
		if b = p.from.AppendJSON(b[:0], row.id, row.event); !yield(b) {
			return
		}
	}
}

// match is a row that matches. Its keys are the order's fields, and then its subject, type and key.
type match struct {
	stored
	keys []value
}

// A pacer is called before each piece of work, with the number of bytes to be read. It may wait for
// a turn (see [Runner]). It returns false once the query should stop, and the page is then not valid.
type pacer func(work int) bool

// run answers the query from a state.
func (q *Query) run(rows Rows, pace pacer) (Page, error) {
	paced := func(yield func(stored) bool) {
		eachRow(rows, func(row stored) bool { return pace(len(row.event)*(1+q.conditions)) && yield(row) })
	}
	reader := &rowReader{rows: rows, tree: &q.fields, fields: make([]string, q.slots)}
	after, err := q.startKeys(paced, reader)
	if err != nil {
		return Page{}, err
	}
	page := Page{from: rows, Examined: rows.Len()}
	var best []match
	// Once there are enough rows for the page, only one that sorts before worst can be on it.
	var worst, keys []value
	afterCursor := 0 // the matches on this page and on later ones
	sortAndTrim := func() {
		slices.SortFunc(best, func(a, b match) int {
			if !pace(len(a.event) + len(b.event)) {
				return 0
			}
			return q.compareKeys(a.keys, b.keys)
		})
		best = best[:min(len(best), q.limit)]
	}
	for row := range paced {
		subject, entityType, key := reader.read(row)
		if q.typ != "" && entityType.text != q.typ || !q.where(reader.fields) {
			continue
		}
		page.Total++
		if keys = append(q.appendKeys(keys[:0], reader.fields), subject, entityType, key); after != nil && q.compareKeys(keys, after) <= 0 {
			continue
		}
		if afterCursor++; worst != nil && q.compareKeys(keys, worst) > 0 {
			continue
		}
		// Trimming at twice the limit bounds the memory with few sorts.
		if best = append(best, match{row, cloneKeys(keys, row)}); len(best)/2 >= q.limit {
			sortAndTrim()
			worst = best[q.limit-1].keys
		}
	}
	sortAndTrim()
	page.rows = make([]stored, len(best))
	for i, m := range best {
		page.rows[i] = m.stored
	}
	if afterCursor > len(best) {
		page.Next = q.cursorAfter(reader.json(best[len(best)-1].stored))
	}
	return page, nil
}

// cloneKeys returns a row's keys in a form that outlasts the next row.
func cloneKeys(keys []value, row stored) []value {
	keys = slices.Clone(keys)
	if row.packed() {
		for i := range keys {
			keys[i].text = strings.Clone(keys[i].text)
		}
	}
	return keys
}

// memory estimates the bytes that run needs for a state of n entities.
func (q *Query) memory(n int) int64 {
	const matchBytes, keyBytes = 120, 24 // What a match takes in the growing slice and in the page, and what one sort key takes.
	return min(int64(n), 2*int64(q.limit)) * int64(matchBytes+keyBytes*(len(q.order)+tieBreakers)+maxPackedBytes)
}

// startKeys returns the sort keys after which the page starts, or nil for the first page.
func (q *Query) startKeys(rows iter.Seq[stored], reader *rowReader) ([]value, error) {
	if q.after == nil {
		return nil, nil
	}
	if q.after.hash == "" {
		return q.after.keys, nil
	}
	for row := range rows {
		if q.encodeKeys(reader.json(row), reader.fields) == q.after.hash {
			subject, entityType, key := reader.read(row)
			return cloneKeys(append(q.appendKeys(nil, reader.fields), subject, entityType, key), row), nil
		}
	}
	return nil, errRowIsGone
}

func (q *Query) appendKeys(keys []value, fields []string) []value {
	for _, f := range q.order {
		keys = append(keys, valueOf(fields[f.slot]))
	}
	return keys
}

func (q *Query) compareKeys(a, b []value) int {
	for i, f := range q.order {
		if c := compare(a[i], b[i]); c != 0 {
			// Null is the lowest kind, and goes last in both directions.
			if f.descending || a[i].kind == null || b[i].kind == null {
				return -c
			}
			return c
		}
	}
	for i := len(q.order); i < len(a); i++ {
		if c := strings.Compare(a[i].text, b[i].text); c != 0 {
			return c
		}
	}
	return 0
}
