package query

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// condition reports whether a row matches, given the JSON of its fields.
type condition func(fields []string) bool

// noField is the slot of a condition that is not within a field.
const noField = -1

// whereParser compiles the URL's where parameter.
type whereParser struct {
	*jsontext.Decoder
	query    *Query
	patterns int // the uses of $ilike so far
}

func (q *Query) parseWhere(source string) (condition, error) {
	if len(source) > maxWhereBytes {
		return nil, invalid("where", "it has %d bytes, and may have %d", len(source), maxWhereBytes)
	}
	// JavaScript writes a lone surrogate when a string was cut inside an emoji.
	lenient := jsontext.AllowInvalidUTF8(true)
	if err := new(jsontext.Value(source)).Compact(lenient, jsontext.AllowDuplicateNames(false)); err != nil {
		if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return nil, invalid(place(bad.JSONPointer), "it is not valid JSON at byte %d: %v", bad.ByteOffset, bad.Err)
		}
		return nil, invalid("where", "it is not valid JSON")
	}
	p := whereParser{Decoder: jsontext.NewDecoder(strings.NewReader(source), lenient), query: q}
	return p.object(noField)
}

func place(pointer jsontext.Pointer) string { return "where" + string(pointer) }

// refuse returns an error that points at the token that was read last.
func (p *whereParser) refuse(format string, args ...any) *refusal.Error {
	return invalid(place(p.StackPointer()), format, args...)
}

// raw reads the next value or member name. It cannot fail, as the JSON is valid.
func (p *whereParser) raw() string {
	v, _ := p.ReadValue()
	return string(v)
}

// open enters the next value, which must be an object or an array as kind says.
func (p *whereParser) open(kind jsontext.Kind, expected string) error {
	if token, _ := p.ReadToken(); token.Kind() != kind {
		return p.refuse("it must be %s", expected)
	}
	if p.StackDepth() > maxDepth {
		return p.refuse("objects and arrays may be nested %d deep", maxDepth)
	}
	return nil
}

// more reports whether the open object or array has another member. If not, it reads the closing bracket.
func (p *whereParser) more() bool {
	if kind := p.PeekKind(); kind != '}' && kind != ']' {
		return true
	}
	_, _ = p.ReadToken()
	return false
}

// object reads members that must all hold. Within a field, they are operators on that field.
func (p *whereParser) object(slot int) (condition, error) {
	if err := p.open('{', "an object"); err != nil {
		return nil, err
	}
	var members []condition
	for p.more() {
		c, err := p.member(unquote(p.raw()), slot)
		if err != nil {
			return nil, err
		}
		members = append(members, c)
	}
	if members == nil {
		if slot != noField {
			return nil, p.refuse("it needs an operator, such as $eq")
		}
		// An empty object costs a call for each row, so it counts too. So does an empty array.
		if err := p.countCondition(); err != nil {
			return nil, err
		}
	}
	return allOf(members), nil
}

func (p *whereParser) countCondition() error {
	if p.query.conditions++; p.query.conditions > maxConditions {
		return p.refuse("a query may have %d conditions; $in counts as one", maxConditions)
	}
	return nil
}

func (p *whereParser) member(name string, slot int) (condition, error) {
	isField := !strings.HasPrefix(name, "$")
	switch {
	case name == "$not":
		c, err := p.object(slot)
		return not(c), err
	case name == "$and":
		list, err := p.objects(slot)
		return allOf(list), err
	case name == "$or":
		list, err := p.objects(slot)
		return func(fields []string) bool {
			return slices.ContainsFunc(list, func(c condition) bool { return c(fields) })
		}, err
	case isField && slot != noField:
		return nil, p.refuse("it is not an operator; write a nested field as a JSON Pointer, such as /address/city")
	case slot != noField:
		return p.operator(name, slot)
	case !isField:
		return nil, p.refuse("only $and, $or and $not may stand outside a field; write a field that starts with $ as /$name")
	}
	slot, err := p.query.addField(name)
	if err != nil {
		return nil, p.refuse("%v", err)
	}
	if p.PeekKind() == '{' {
		return p.object(slot)
	}
	return p.operator("$eq", slot)
}

func (p *whereParser) objects(slot int) (list []condition, err error) {
	if err := p.open('[', "an array of objects"); err != nil {
		return nil, err
	}
	for p.more() {
		c, err := p.object(slot)
		if err != nil {
			return nil, err
		}
		list = append(list, c)
	}
	if list == nil {
		err = p.countCondition()
	}
	return list, err
}

// comparisons has each operator's result for a field that is below, equal to and above the operand.
// $ne has the results of $eq, which operator then negates.
var comparisons = map[string][3]bool{
	"$eq": {false, true, false}, "$ne": {false, true, false},
	"$lt": {true, false, false}, "$lte": {true, true, false},
	"$gt": {false, false, true}, "$gte": {false, true, true},
}

func (p *whereParser) operator(name string, slot int) (condition, error) {
	if err := p.countCondition(); err != nil {
		return nil, err
	}
	switch name {
	case "$in":
		return p.in(slot)
	case "$ilike":
		return p.ilike(slot)
	}
	results, known := comparisons[name]
	if !known {
		return nil, p.refuse("it is none of $eq, $ne, $gt, $gte, $lt, $lte, $in, $ilike, $and, $or and $not")
	}
	operand, err := p.operand()
	// Null has no order, so $lt, $lte, $gt and $gte with it match nothing.
	applies := operand.kind != null || name == "$eq" || name == "$ne"
	c := func(fields []string) bool {
		v := valueOf(fields[slot])
		return applies && v.kind == operand.kind && results[compare(v, operand)+1]
	}
	if name == "$ne" {
		return not(c), err
	}
	return c, err
}

func (p *whereParser) operand() (value, error) {
	v := valueOf(p.raw())
	switch {
	case v.kind == composite:
		return v, p.refuse("it must be a string, a number, a boolean or null; $in takes a list")
	case v.kind == number && len(v.text) > maxNumberBytes:
		return v, p.refuse("a number may have %d characters", maxNumberBytes)
	}
	return v, nil
}

func (p *whereParser) in(slot int) (condition, error) {
	if err := p.open('[', "an array"); err != nil {
		return nil, err
	}
	var list []value
	for p.more() {
		v, err := p.operand()
		if err != nil {
			return nil, err
		}
		if list = append(list, v); len(list) > maxIn {
			return nil, p.refuse("$in may have %d values", maxIn)
		}
	}
	slices.SortFunc(list, compare)
	return func(fields []string) bool {
		_, found := slices.BinarySearchFunc(list, valueOf(fields[slot]), compare)
		return found
	}, nil
}

func (p *whereParser) ilike(slot int) (condition, error) {
	operand := valueOf(p.raw())
	if operand.kind != text {
		return nil, p.refuse("it must be a string")
	}
	if p.patterns++; p.patterns > maxPatterns {
		return nil, p.refuse("a query may have %d patterns", maxPatterns)
	}
	like, err := parsePattern(operand.text)
	if err != nil {
		return nil, p.refuse("%v", err)
	}
	return func(fields []string) bool {
		v := valueOf(fields[slot])
		return v.kind == text && like.matches(v.text)
	}, nil
}

func not(c condition) condition { return func(fields []string) bool { return !c(fields) } }

func allOf(list []condition) condition {
	if len(list) == 1 {
		return list[0]
	}
	return func(fields []string) bool {
		for _, c := range list {
			if !c(fields) {
				return false
			}
		}
		return true
	}
}
