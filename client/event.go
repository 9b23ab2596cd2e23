package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"time"
)

// Event is a message that the bridge has accepted.
type Event struct {
	ID    uint64
	Topic string
	// Subject is empty if the event has none.
	Subject    string
	OccurredAt time.Time
	// Data is the producer's JSON, with its digits unchanged.
	Data json.RawMessage
	// Cursor is where to go on from once the event is handled. The events of a state have none.
	Cursor Cursor
	// JSON is the whole event as the bridge sent it.
	JSON json.RawMessage
}

// MarshalJSON returns the event as the bridge sent it.
func (e Event) MarshalJSON() ([]byte, error) { return e.JSON.MarshalJSON() }

// UnmarshalJSON reads an event as the bridge sends it.
func (e *Event) UnmarshalJSON(data []byte) error {
	var m message
	err := json.Unmarshal(data, &m)
	if err == nil {
		*e, err = m.event(data)
	}
	return err
}

// message is an event, or a notice about a subscription if it has a type.
type message struct {
	ID             uint64
	Topic, Subject string
	OccurredAt     string `json:"occurred_at"`
	Data           json.RawMessage

	// These are a notice's. Only a subscribed notice has Head and Truncated.
	Type      string
	Head      uint64
	Truncated bool
}

func (m *message) event(data []byte) (Event, error) {
	// RFC 3339 has leap seconds, and package time does not.
	at, err := time.Parse(time.RFC3339, strings.Replace(m.OccurredAt, "T23:59:60", "T23:59:59", 1))
	return Event{ID: m.ID, Topic: m.Topic, Subject: m.Subject, OccurredAt: at, Data: m.Data, JSON: bytes.Clone(data)}, err
}

// Change is a State Protocol message: a change to one entity, or a control message.
type Change struct {
	// Operation is insert, update, upsert or delete. In a control message it is reset, snapshot-start or snapshot-end.
	Operation string
	Type, Key string
	Value     json.RawMessage
}

// Change reads the event's data as a State Protocol message. On a topic with state, every event is one.
func (e Event) Change() (Change, error) {
	var m struct {
		Type, Key string
		Value     json.RawMessage
		// Headers is a map because struct fields match in any case, and would take a producer's own header "Control" for "control".
		Headers map[string]json.RawMessage
	}
	if err := json.Unmarshal(e.Data, &m); err != nil {
		return Change{}, err
	}
	c := Change{Type: m.Type, Key: m.Key, Value: m.Value}
	for _, name := range []string{"operation", "control"} {
		if raw := m.Headers[name]; raw != nil {
			err := json.Unmarshal(raw, &c.Operation)
			return c, err
		}
	}
	return Change{}, errors.New("the event's data is not a State Protocol message")
}
