package schema

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// memberSet is a set of the members of a State Protocol message.
type memberSet uint16

const (
	hasType memberSet = 1 << iota
	hasKey
	hasValue
	hasOldValue
	hasHeaders
	hasOperation
	hasTxID
	hasTimestamp
	hasControl
	hasOffset

	controlMembers = hasHeaders | hasControl | hasOffset
)

// members names the members, in the order of their bits.
var members = [...]struct{ parent, name string }{
	{"", "type"}, {"", "key"}, {"", "value"}, {"", "old_value"}, {"", "headers"},
	{"headers", "operation"}, {"headers", "txid"}, {"headers", "timestamp"}, {"headers", "control"}, {"headers", "offset"},
}

// memberOf returns the empty set for a name that the protocol does not have.
func memberOf(parent string, name []byte) memberSet {
	for i := range members {
		if m := &members[i]; m.name == string(name) && m.parent == parent {
			return 1 << i
		}
	}
	return 0
}

// firstName returns the quoted name of the first member in the set, for an error.
func (m memberSet) firstName() string {
	first := members[bits.TrailingZeros16(uint16(m))]
	return quote(join(first.parent, first.name))
}

var (
	operations        = []string{OpInsert, OpUpdate, OpDelete}
	lenientOperations = []string{OpInsert, OpUpdate, OpUpsert, OpDelete}
	controls          = []string{OpReset, OpSnapshotStart, OpSnapshotEnd}
)

// setLenient is the advice for a message that only a lenient topic accepts.
const setLenient = "set lenient: true on the topic"

// envelope is a State Protocol message with its "value" left as raw JSON. Its read method parses the
// message and applies the rules of state-protocol.schema.json in one pass. The library takes about
// 90 times as long for that. A property test checks that the two agree.
type envelope struct {
	Message
	lenient bool
	has     memberSet // the members that have been read
	value   jsontext.Value
}

func (e *envelope) read(body []byte) error {
	r := newReader(body, likeJavaScript)
	defer r.release()
	if kind := r.PeekKind(); kind != '{' {
		hint := ""
		if kind == '"' {
			hint = " (was it encoded twice?)"
		}
		return fmt.Errorf("the message must be a JSON object, not %s%s", kindName(kind), hint)
	}
	if err := e.readObject(r, ""); err != nil {
		return err
	}
	if err := r.end(); err != nil {
		return err
	}
	return e.checkShape()
}

// readObject reads the message if parent is empty, and its headers if parent is "headers".
func (e *envelope) readObject(r *reader, parent string) error {
	if _, err := r.ReadToken(); err != nil {
		return err
	}
	for r.PeekKind() != '}' {
		raw, err := r.ReadValue()
		if err != nil {
			return err
		}
		name := unquote(raw)
		m := memberOf(parent, name)
		switch {
		case m == 0 && e.lenient && parent == "headers":
			if err := r.SkipValue(); err != nil {
				return err
			}
			continue
		case m == 0:
			return unknownMember(parent, string(name))
		case e.has&m != 0:
			return fmt.Errorf("%s is given twice", m.firstName())
		}
		e.has |= m
		if err := e.readMember(r, m); err != nil {
			return err
		}
	}
	_, err := r.ReadToken()
	return err
}

func unknownMember(parent, name string) error {
	hint := `put your own data in "value"`
	if lower := strings.ToLower(name); memberOf(parent, []byte(lower)) != 0 {
		hint = "write " + quote(lower)
	} else if parent == "" && memberOf("headers", []byte(name)) != 0 {
		hint = `it belongs in "headers"`
	} else if parent == "headers" {
		hint += ", or " + setLenient
	}
	return fmt.Errorf("%s is not a member of a State Protocol message: %s", quote(join(parent, name)), hint)
}

func (e *envelope) readMember(r *reader, m memberSet) error {
	if m == hasHeaders {
		if kind := r.PeekKind(); kind != '{' {
			return fmt.Errorf("%s must be an object, not %s", m.firstName(), kindName(kind))
		}
		return e.readObject(r, "headers")
	}
	raw, err := r.ReadValue()
	switch {
	case err != nil || m == hasOldValue:
		return err
	case m == hasValue:
		e.value = raw
		return nil
	case raw.Kind() != '"':
		return fmt.Errorf("%s must be a string, not %s", m.firstName(), kindName(raw.Kind()))
	case len(raw) == len(`""`):
		return fmt.Errorf("%s must not be empty", m.firstName())
	}
	switch m {
	case hasType:
		e.Type = string(unquote(raw))
	case hasKey:
		e.Key = string(unquote(raw))
	case hasOperation:
		e.Op, err = e.operation(unquote(raw))
	case hasControl:
		e.Op, err = lookUp(controls, unquote(raw))
	case hasTimestamp:
		e.OccurredAt, err = ParseTime(string(unquote(raw)))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", m.firstName(), err)
	}
	return nil
}

func (e *envelope) operation(name []byte) (string, error) {
	if e.lenient {
		return lookUp(lenientOperations, name)
	}
	op, err := lookUp(operations, name)
	if string(name) == OpUpsert {
		err = fmt.Errorf("%w (use update, which also creates, or %s)", err, setLenient)
	}
	return op, err
}

// lookUp returns the choice that equals s, without allocating a string.
func lookUp(choices []string, s []byte) (string, error) {
	if i := slices.IndexFunc(choices, func(c string) bool { return c == string(s) }); i >= 0 {
		return choices[i], nil
	}
	return "", fmt.Errorf("%s is none of %s", quote(string(s)), strings.Join(choices, ", "))
}

// checkShape checks that the members make one change or one control message.
func (e *envelope) checkShape() error {
	if e.has&hasControl != 0 {
		const cannotHave = `"headers.control" makes this a control message, which cannot have %s`
		if extra := e.has &^ (controlMembers | hasTxID | hasTimestamp); extra != 0 {
			return fmt.Errorf(cannotHave, extra.firstName())
		}
		if extra := e.has &^ controlMembers; extra != 0 && !e.lenient {
			return fmt.Errorf(cannotHave+": leave it out, or %s", extra.firstName(), setLenient)
		}
		return nil
	}
	switch missing := (hasType | hasKey) &^ e.has; {
	case e.has&hasOperation == 0:
		return errors.New(`"headers.operation" is missing: a change needs it, and a control message needs "headers.control"`)
	case e.has&hasOffset != 0 && !e.lenient:
		return errors.New(`"headers.offset" is only for control messages: leave it out, or ` + setLenient)
	case missing != 0:
		return fmt.Errorf("%s is missing", missing.firstName())
	case e.has&hasValue == 0 && e.Op != OpDelete:
		return fmt.Errorf(`"value" is missing: an %s needs one`, e.Op)
	}
	return nil
}

func kindName(k jsontext.Kind) string {
	switch k {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case '0':
		return "a number"
	case 'n':
		return "null"
	default:
		return "a boolean"
	}
}
