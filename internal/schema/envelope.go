package schema

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// members is a set of the members of a State Protocol message.
type members uint16

const (
	hasType members = 1 << iota
	hasKey
	hasValue
	hasOldValue
	hasHeaders
	hasOperation
	hasTxID
	hasTimestamp
	hasControl
	hasOffset

	ofControl = hasHeaders | hasControl | hasOffset
)

// paths names the members, in the order of their bits.
var paths = [...]string{
	"type", "key", "value", "old_value", "headers",
	"headers.operation", "headers.txid", "headers.timestamp", "headers.control", "headers.offset",
}

// first names the first member of a set, for an error.
func (m members) first() string { return `"` + paths[bits.TrailingZeros16(uint16(m))] + `"` }

var (
	operations = []string{OpInsert, OpUpdate, OpDelete}
	controls   = []string{OpReset, OpSnapshotStart, OpSnapshotEnd}
)

// envelope does in one pass what state-protocol.schema.json says, which through the
// library costs some ninety times as much. A property test holds the two equal.
type envelope struct {
	Message
	has   members
	value jsontext.Value
}

func (e *envelope) read(body []byte) error {
	r := newReader(body, lenient)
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

// readObject reads the message, or its headers if parent says so.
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
		case m == 0:
			return unknownMember(parent, string(name))
		case e.has&m != 0:
			return fmt.Errorf("%s is given twice", m.first())
		}
		e.has |= m
		if err := e.readMember(r, m); err != nil {
			return err
		}
	}
	_, err := r.ReadToken()
	return err
}

func memberOf(parent string, name []byte) members {
	if parent == "" {
		switch string(name) {
		case "type":
			return hasType
		case "key":
			return hasKey
		case "value":
			return hasValue
		case "old_value":
			return hasOldValue
		case "headers":
			return hasHeaders
		}
		return 0
	}
	switch string(name) {
	case "operation":
		return hasOperation
	case "txid":
		return hasTxID
	case "timestamp":
		return hasTimestamp
	case "control":
		return hasControl
	case "offset":
		return hasOffset
	}
	return 0
}

func unknownMember(parent, name string) error {
	hint := `put your own data in "value"`
	if lower := strings.ToLower(name); memberOf(parent, []byte(lower)) != 0 {
		hint = "write " + quote(lower)
	} else if parent == "" && memberOf("headers", []byte(name)) != 0 {
		hint = `it belongs in "headers"`
	}
	return fmt.Errorf("%s is not a member of a State Protocol message: %s", quote(join(parent, name)), hint)
}

func (e *envelope) readMember(r *reader, m members) error {
	if m == hasHeaders {
		if kind := r.PeekKind(); kind != '{' {
			return fmt.Errorf("%s must be an object, not %s", m.first(), kindName(kind))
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
		return fmt.Errorf("%s must be a string, not %s", m.first(), kindName(raw.Kind()))
	case len(raw) == len(`""`):
		return fmt.Errorf("%s must not be empty", m.first())
	}
	switch m {
	case hasType:
		e.Type = string(unquote(raw))
	case hasKey:
		e.Key = string(unquote(raw))
	case hasOperation:
		e.Op, err = pick(operations, unquote(raw))
	case hasControl:
		e.Op, err = pick(controls, unquote(raw))
	case hasTimestamp:
		e.OccurredAt, err = ParseTime(string(unquote(raw)))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", m.first(), err)
	}
	return nil
}

// pick returns the choice that equals s, which spares making a string of s.
func pick(choices []string, s []byte) (string, error) {
	if i := slices.IndexFunc(choices, func(c string) bool { return c == string(s) }); i >= 0 {
		return choices[i], nil
	}
	hint := ""
	if string(s) == "upsert" {
		hint = " (use update, which also creates)"
	}
	return "", fmt.Errorf("%s is none of %s%s", quote(string(s)), strings.Join(choices, ", "), hint)
}

// checkShape checks that the members make one change or one control message.
func (e *envelope) checkShape() error {
	if e.has&hasControl != 0 {
		if extra := e.has &^ ofControl; extra != 0 {
			return fmt.Errorf(`"headers.control" makes this a control message, which cannot have %s`, extra.first())
		}
		return nil
	}
	switch missing := (hasType | hasKey) &^ e.has; {
	case e.has&hasOperation == 0:
		return errors.New(`"headers.operation" is missing: a change needs it, and a control message needs "headers.control"`)
	case e.has&hasOffset != 0:
		return errors.New(`"headers.offset" is only for control messages`)
	case missing != 0:
		return fmt.Errorf("%s is missing", missing.first())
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
