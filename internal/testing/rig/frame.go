package rig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/kaptinlin/jsonschema"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
)

// Frame is what a socket received, with the Action Cable envelope opened.
type Frame struct {
	// Type is "event", "close", or the frame's own: "subscribed", "unsubscribed",
	// "welcome", "confirm_subscription", "reject_subscription", "ping", "caught_up", "commit" or "disconnect".
	Type string
	// Raw is the frame, or the message inside its envelope, as it was sent.
	Raw        string `json:"-"`
	Identifier string

	ID         uint64
	Topic      string
	Subject    string // empty for null
	OccurredAt string `json:"occurred_at"`
	Data       json.RawMessage

	Head      uint64
	Truncated bool
	Epoch     string
	Cursor    uint64
	Proof     string
	Reason    string
	Reconnect bool
	Code      int `json:"-"` // of a close
}

// validating guards the schemas, whose patterns the library compiles at first use.
var validating sync.Mutex

var eventSchemas = sync.OnceValues(func() (map[string]*jsonschema.Schema, error) {
	root, err := jsonschema.NewCompiler().SetAssertFormat(true).Compile(schema.EventSchema)
	if err != nil {
		return nil, err
	}
	return map[string]*jsonschema.Schema{"event": root, "subscribed": root.Defs["subscribed"], "unsubscribed": root.Defs["unsubscribed"]}, nil
})

func parseFrame(raw []byte, kiosk bool) (Frame, error) {
	if !utf8.Valid(raw) {
		return Frame{}, errors.New("it is not UTF-8")
	}
	var envelope struct {
		Frame
		Message json.RawMessage
	}
	if kiosk {
		if err := json.Unmarshal(raw, &envelope); err != nil {
			return Frame{}, err
		}
		if envelope.Type != "" {
			envelope.Raw = string(raw)
			return envelope.Frame, nil
		}
		raw = envelope.Message
	}
	f := Frame{Identifier: envelope.Identifier, Raw: string(raw)}
	if err := json.Unmarshal(raw, &f); err != nil {
		return Frame{}, err
	}
	f.Type = cmp.Or(f.Type, "event")
	return f, validate(f.Type, raw)
}

func validate(kind string, raw []byte) error {
	schemas, err := eventSchemas()
	if err != nil {
		return err
	}
	if schemas[kind] == nil {
		return fmt.Errorf("the event schema has no %s message", kind)
	}
	// Decoded here, as the library's own decoder refuses the lone surrogates that events may hold.
	var members map[string]json.RawMessage
	if err := json.Unmarshal(raw, &members); err != nil {
		return err
	}
	message := make(map[string]any, len(members))
	for name, text := range members {
		var value any
		// data may be anything, numbers beyond a float64 included.
		if name != "data" {
			if err := json.Unmarshal(text, &value); err != nil {
				return err
			}
		}
		message[name] = value
	}
	validating.Lock()
	defer validating.Unlock()
	if result := schemas[kind].Validate(message); !result.IsValid() {
		return fmt.Errorf("it breaks the event schema: %v", result.DetailedErrors())
	}
	return nil
}
