// Package query filters, sorts and pages the entities of a state. docs/state.md has the rules.
// The browser client applies the same rules to live events, and both pass testdata/cases.json.
package query

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// A query is untrusted input. These limits bound what it can cost for each row. A row is one entity's latest event.
const (
	maxWhereBytes  = 32 << 10
	maxDepth       = 16 // of the nesting in where, and of a JSON Pointer
	maxConditions  = 64
	maxIn          = 1000 // values of one $in
	maxPatterns    = 16   // uses of $ilike
	maxPattern     = 255  // characters of one $ilike pattern
	maxNumberBytes = 400
	maxOrder       = 8 // fields in order
	maxLimit       = math.MaxInt32
)

// Params are the URL parameters that make a query.
var Params = []string{"where", "order", "limit", "type", "after"}

// Query is a parsed query. It is immutable.
type Query struct {
	// fields is the tree of the fields that where and order name. Its root, in slot 0, is the entity's value.
	// A slot is an index into the slice that holds the JSON of one row's fields.
	fields fieldTree
	slots  int
	where  condition
	// conditions counts the conditions in where. Each may read the whole row.
	conditions int
	// typ is empty for all types.
	typ   string
	order []sortField
	// orderText is the URL's order parameter. A cursor is valid only with the order that it was made for.
	orderText string
	limit     int     // maxLimit if the URL gives none
	after     *cursor // nil for the first page
}

type sortField struct {
	slot       int
	descending bool
}

// Parse reads a query from a URL's parameters. It returns nil if they hold none.
// An error is a *refusal.Error whose text starts with the place of the mistake.
func Parse(params url.Values) (*Query, error) {
	if !slices.ContainsFunc(Params, params.Has) {
		return nil, nil
	}
	for _, name := range Params {
		if len(params[name]) > 1 {
			return nil, invalid(name, "it is given more than once")
		}
		if !utf8.ValidString(params.Get(name)) {
			return nil, invalid(name, "it is not UTF-8")
		}
	}
	q := &Query{slots: 1, where: allOf(nil), typ: params.Get("type"), orderText: params.Get("order"), limit: maxLimit}
	var err error
	if params.Has("type") && q.typ == "" {
		return nil, invalid("type", "it is empty; leave it out to read all types")
	}
	if params.Has("where") {
		if q.where, err = q.parseWhere(params.Get("where")); err != nil {
			return nil, err
		}
	}
	if err := q.parseOrder(); err != nil {
		return nil, err
	}
	if params.Has("limit") {
		if q.limit, err = strconv.Atoi(params.Get("limit")); err != nil || q.limit < 1 || q.limit > maxLimit {
			return nil, invalid("limit", "it must be a whole number from 1 to %d", maxLimit)
		}
	}
	if after := params.Get("after"); after != "" {
		if q.after, err = q.parseCursor(after); err != nil {
			return nil, err
		}
	}
	return q, nil
}

func invalid(place, format string, args ...any) *refusal.Error {
	return refusal.New(refusal.Invalid, "%.200s: %s", place, fmt.Sprintf(format, args...))
}

func (q *Query) parseOrder() error {
	if q.orderText == "" {
		return nil
	}
	for field := range strings.SplitSeq(q.orderText, ",") {
		place := "order/" + strconv.Itoa(len(q.order))
		if len(q.order) == maxOrder {
			return invalid(place, "an order may have %d fields", maxOrder)
		}
		field, descending := strings.CutPrefix(field, "-")
		if strings.TrimSpace(field) != field {
			return invalid(place, "it starts or ends with a space; write the fields as in -priority,title")
		}
		slot, err := q.addField(field)
		if err != nil {
			return invalid(place, "%v", err)
		}
		q.order = append(q.order, sortField{slot, descending})
	}
	return nil
}

// addField returns the slot of a member's name or a JSON Pointer.
func (q *Query) addField(field string) (slot int, err error) {
	path := []string{field}
	if field == "" {
		return 0, errors.New("the field's name is empty")
	}
	if field[0] == '/' {
		if !jsontext.Pointer(field).IsValid() {
			return 0, errors.New("in a JSON Pointer, ~ is written ~0, and / within a name ~1")
		}
		if path = slices.Collect(jsontext.Pointer(field).Tokens()); len(path) > maxDepth {
			return 0, fmt.Errorf("a JSON Pointer may have %d parts", maxDepth)
		}
	}
	t := &q.fields
	for _, name := range path {
		child := t.child(name)
		if child == nil {
			child = &fieldTree{name: name, slot: q.slots}
			t.children = append(t.children, child)
			q.slots++
		}
		t = child
	}
	return t.slot, nil
}
