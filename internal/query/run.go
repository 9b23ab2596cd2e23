package query

import (
	"iter"
	"slices"
	"strings"
)

// Page is the answer to a query.
type Page struct {
	// Events are the rows' events, as JSON, in the query's order.
	Events []string
	// Total counts the rows that match, on all pages.
	Total int
	// Next is the after of the next page, or empty on the last.
	Next string
}

// row is an event that matches. Its keys are the order's fields, and then its subject, type and key.
type row struct {
	event string
	keys  []value
}

// A pacer is told of work before it is done, in bytes to read. It may wait for a turn, and
// returns false once the query should stop. The page is then not valid.
type pacer func(work int) bool

// run answers the query from the events of a state, which may come in any order.
func (q *Query) run(unpaced iter.Seq[string], pace pacer) (Page, error) {
	events := func(yield func(string) bool) {
		for event := range prefetched(unpaced) {
			if !pace(len(event)*(1+q.conditions)) || !yield(event) {
				return
			}
		}
	}
	after, err := q.start(events)
	if err != nil {
		return Page{}, err
	}
	var page Page
	var rows []row
	// Once there are enough rows for the page, only one that sorts before worst can be on it.
	var worst, keys []value
	remaining, fields := 0, make([]string, q.slots)
	cut := func() {
		slices.SortFunc(rows, func(a, b row) int {
			if !pace(len(a.event) + len(b.event)) {
				return 0
			}
			return q.compareKeys(a.keys, b.keys)
		})
		rows = rows[:min(len(rows), q.limit)]
	}
	for event := range events {
		e := q.fields.readEvent(event, fields)
		if q.typ != "" && valueOf(e.typ).text != q.typ || !q.where(fields) {
			continue
		}
		page.Total++
		if keys = q.appendKeys(keys[:0], e, fields); after != nil && q.compareKeys(keys, after) <= 0 {
			continue
		}
		if remaining++; worst != nil && q.compareKeys(keys, worst) > 0 {
			continue
		}
		if rows = append(rows, row{event, slices.Clone(keys)}); len(rows)/2 >= q.limit {
			cut()
			worst = rows[q.limit-1].keys
		}
	}
	cut()
	page.Events = make([]string, len(rows))
	for i, r := range rows {
		page.Events[i] = r.event
	}
	if remaining > len(rows) {
		page.Next = q.cursorAfter(page.Events[len(rows)-1])
	}
	return page, nil
}

// memory estimates the bytes that run needs for a state of n entities.
func (q *Query) memory(n int) int64 {
	const rowBytes, keyBytes = 96, 24 // A row's share of two growing slices, and one value.
	return min(int64(n), 2*int64(q.limit)) * int64(rowBytes+keyBytes*(len(q.order)+3))
}

// start returns the sort keys after which the page starts, or nil for the first page.
func (q *Query) start(events iter.Seq[string]) ([]value, error) {
	if q.after == nil {
		return nil, nil
	}
	if q.after.hash == "" {
		return q.after.keys, nil
	}
	fields := make([]string, q.slots)
	for event := range events {
		if q.placeOf(event, fields) == q.after.hash {
			return q.appendKeys(nil, q.fields.readEvent(event, fields), fields), nil
		}
	}
	return nil, errRowIsGone
}

func (q *Query) appendKeys(keys []value, e entity, fields []string) []value {
	for _, f := range q.order {
		keys = append(keys, valueOf(fields[f.slot]))
	}
	return append(keys, valueOf(e.subject), valueOf(e.typ), valueOf(e.key))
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
