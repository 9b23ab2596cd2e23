package query

import (
	"strconv"
	"strings"
)

// This file finds fields in JSON that is known to be valid. A query reads every row, so this code
// does not validate, and rarely allocates. A JSON library's tokenizer takes several times as long.

// fieldTree holds the fields that a query reads, so that one pass over a row finds them all.
type fieldTree struct {
	name     string
	children []*fieldTree
	// slot is the field's index among a row's fields.
	slot int
}

func (t *fieldTree) child(name string) *fieldTree {
	for _, c := range t.children {
		if c.name == name {
			return c
		}
	}
	return nil
}

// read stores the JSON of the value at s[i], and of the fields within it, in their slots. It returns the value's end.
func (t *fieldTree) read(s string, i int, fields []string) int {
	start := i
	switch {
	case t.children == nil || s[i] != '{' && s[i] != '[':
		i = skipValue(s, i)
	case s[i] == '{':
		for i = skipSeparators(s, i+1); s[i] != '}'; i = skipSeparators(s, i) {
			var name string
			name, i = readName(s, i)
			i = t.readChild(name, s, i, fields)
		}
		i++
	default:
		i = skipSeparators(s, i+1)
		for index := 0; s[i] != ']'; index++ {
			i = skipSeparators(s, t.readChild(strconv.Itoa(index), s, i, fields))
		}
		i++
	}
	fields[t.slot] = s[start:i]
	return i
}

func (t *fieldTree) readChild(name, s string, i int, fields []string) int {
	c := t.child(name)
	if c == nil {
		return skipValue(s, i)
	}
	if fields[c.slot] != "" {
		c.forget(fields) // Of two members with one name the last counts, as in JavaScript.
	}
	return c.read(s, i, fields)
}

func (t *fieldTree) forget(fields []string) {
	fields[t.slot] = ""
	for _, c := range t.children {
		c.forget(fields)
	}
}

// readName reads the member name at s[i], and returns where the member's value starts.
func readName(s string, i int) (name string, next int) {
	end := i + 1
	for s[end] != '"' && s[end] != '\\' {
		end++
	}
	if s[end] == '"' {
		return s[i+1 : end], skipSeparators(s, end+1)
	}
	end = skipString(s, i)
	return unquote(s[i:end]), skipSeparators(s, end)
}

// skipSeparators skips white space, commas and colons.
func skipSeparators(s string, i int) int {
	for s[i] == ',' || s[i] == ':' || s[i] <= ' ' {
		i++
	}
	return i
}

// skipValue returns the end of the value at s[i], which must be within an object or an array.
func skipValue(s string, i int) int {
	switch s[i] {
	case '"':
		return skipString(s, i)
	case '{', '[':
		return skipComposite(s, i)
	}
	for s[i] != ',' && s[i] != '}' && s[i] != ']' && s[i] > ' ' {
		i++
	}
	return i
}

func skipString(s string, i int) int {
	for {
		i += 1 + strings.IndexByte(s[i+1:], '"')
		backslashes := 0
		for s[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

func skipComposite(s string, i int) int {
	for depth := 0; ; i++ {
		switch s[i] {
		case '"':
			i = skipString(s, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
}

// entity is what identifies a row, as JSON.
type entity struct{ subject, typ, key string }

// readEvent finds the entity and the fields of an event as the bridge encodes it: id, topic,
// subject, occurred_at and data, in that order. The producer chose the order within data.
func (t *fieldTree) readEvent(s string, fields []string) (e entity) {
	clear(fields)
	i := len(`{"id":`)
	i += strings.IndexByte(s[i:], ',') + len(`,"topic":`)
	i = skipString(s, i) + len(`,"subject":`)
	end := skipValue(s, i)
	e.subject = s[i:end]
	i = skipString(s, end+len(`,"occurred_at":`)) + len(`,"data":`)
	i = skipSeparators(s, i) + len(`{`)
	for missing := 3; missing > 0; { // type, key and value
		if i = skipSeparators(s, i); s[i] == '}' {
			break
		}
		name, start := readName(s, i)
		switch name {
		case "type":
			i = skipString(s, start)
			e.typ = s[start:i]
		case "key":
			i = skipString(s, start)
			e.key = s[start:i]
		case "value":
			i = t.read(s, start, fields)
		default:
			i = skipValue(s, start)
			continue
		}
		missing--
	}
	return e
}
