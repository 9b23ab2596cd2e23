// Package schema validates the bodies of messages. It checks the State Protocol's own rules
// by hand, in one pass, and users' JSON Schemas with github.com/kaptinlin/jsonschema,
// which the comments here call "the library".
package schema

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/charset"
)

// Rule validates the message bodies of one topic. It is safe for concurrent use.
type Rule struct {
	types    map[string]*validator // the allowed entity types; empty allows all
	payload  *validator            // replaces the State Protocol, if set
	lenient  bool
	document []byte
}

// Message is a body that passed its rule.
type Message struct {
	// Data is the producer's JSON without a byte order mark or whitespace between tokens.
	// It is valid UTF-8 and has no line break.
	Data []byte
	// Op is the value of headers.operation or headers.control. It is empty under a payload schema.
	Op string
	// Type and Key name the entity of a change. So that they compare as JavaScript strings do,
	// a lone surrogate is kept (see unquote). They may thus be invalid UTF-8: store them as bytes.
	Type, Key string
	// OccurredAt is headers.timestamp in UTC, or empty.
	OccurredAt string
}

// The values of [Message.Op].
const (
	OpInsert        = "insert"
	OpUpdate        = "update"
	OpUpsert        = "upsert" // only on a lenient topic, where it means the same as update
	OpDelete        = "delete"
	OpReset         = "reset"
	OpSnapshotStart = "snapshot-start"
	OpSnapshotEnd   = "snapshot-end"
)

// Options change what a [Rule] accepts.
type Options struct {
	// Lenient also accepts the operation upsert and any further members in "headers".
	// The helpers of the npm package @durable-streams/state produce both.
	Lenient bool
	// IgnoreFormats treats "format" in the topic's own schemas as an annotation.
	IgnoreFormats bool
}

// Compile makes the rule for a topic from JSON Schemas: one for the value of each
// allowed entity type, or one for the whole body. With neither, any State Protocol
// message passes.
func Compile(types map[string][]byte, payload []byte, opts Options) (*Rule, error) {
	if len(payload) > 0 {
		if len(types) > 0 {
			return nil, errors.New("types and payload_schema do not go together: keep one")
		}
		if opts.Lenient {
			return nil, errors.New("lenient is for State Protocol messages, so it does not go with payload_schema: keep one")
		}
		v, err := loadSchema(payload, opts)
		if err != nil {
			return nil, fmt.Errorf("payload_schema: %w", err)
		}
		return &Rule{payload: v, document: v.source}, nil
	}

	r := &Rule{types: make(map[string]*validator, len(types)), lenient: opts.Lenient}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		if name == "" {
			return nil, errors.New("types: an entity type needs a name")
		}
		v, err := loadSchema(types[name], opts)
		if err != nil {
			return nil, fmt.Errorf("type %s: %w", quote(name), err)
		}
		r.types[name] = v
	}
	var err error
	if r.document, err = stateDocument(r.types, r.lenient); err != nil {
		return nil, fmt.Errorf("types: %w", err)
	}
	return r, nil
}

// CheckSchema returns the error that [Compile] would give for one schema.
func CheckSchema(doc []byte) error {
	_, err := loadSchema(doc, Options{})
	return err
}

// Document returns a self-contained JSON Schema for the bodies that pass. The
// caller must not change it.
func (r *Rule) Document() []byte { return r.document }

// Check validates a body whose arrays and objects may nest maxDepth deep. An error is
// one short sentence that names the invalid member.
func (r *Rule) Check(body []byte, maxDepth int) (Message, error) {
	hasWhitespace, err := checkUTF8AndDepth(body, maxDepth)
	if err != nil {
		return Message{}, fmt.Errorf("the message %w", err)
	}
	body = charset.ToUTF8(body)
	var m Message
	if r.payload != nil {
		err = r.payload.check(body, "")
	} else {
		m, err = r.checkStateProtocol(body)
	}
	if err != nil {
		// A syntax error is the real cause of any other error, so it is reported instead.
		if broken := checkSyntax(body, likeJavaScript); broken != nil {
			err = fmt.Errorf("the message %w", broken)
		}
		return Message{}, err
	}
	if hasWhitespace {
		if body, err = jsontext.AppendFormat(nil, body, likeJavaScript, jsontext.PreserveRawStrings(true)); err != nil {
			return Message{}, err
		}
	}
	m.Data = body
	return m, nil
}

func (r *Rule) checkStateProtocol(body []byte) (Message, error) {
	e := envelope{lenient: r.lenient}
	if err := e.read(body); err != nil {
		return Message{}, err
	}
	if len(r.types) == 0 || e.has&hasOperation == 0 { // A control message has no type.
		return e.Message, nil
	}
	v, ok := r.types[e.Type]
	if !ok {
		return Message{}, fmt.Errorf(`"type" is %s, which is not among the topic's types`, quote(e.Type))
	}
	if e.Op == OpDelete {
		return e.Message, nil
	}
	return e.Message, v.check(e.value, "value")
}
