package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/charset"
	"github.com/jetbridge/jetbridge/internal/event"
)

// maxReasonBytes is how much is kept of the reason for a declared loss.
const maxReasonBytes = 256

// highestMaxDepth is the highest value that limits.max_event_depth may have.
const highestMaxDepth = 10_000

// The most permissive rules that settings can give a topic: anyChange with state, and anyJSON without.
// Compiling them cannot fail.
var (
	anyChange, _ = schema.Compile(nil, nil, schema.Options{Lenient: true})
	anyJSON, _   = schema.Compile(nil, []byte("true"), schema.Options{})
)

// Loss returns what the readers of a rejected message are missing: an event with no JSON.
// It reports false if no reader need be told. That is so if nobody could have read the message,
// or if its body names no change (on a topic with state) or is not JSON (on any other topic).
func (t *Topic) Loss(subj string, m event.Message) (_ event.Event, ok bool) {
	if t.checkStored(subj, m) != nil {
		return event.Event{}, false
	}
	lost := event.Event{ID: m.ID, Topic: t.Name, Subject: subj, Stored: m.Stored}
	if subj == "" && t.OwnedBySubject {
		return lost, false
	}
	if t.State { // All readers of a subject share its state, so no audience applies.
		lost.Change = intendedChange(m.Body)
		return lost, lost.Change != nil
	}
	h, _ := readHeaders(m.Header)
	if lost.Audience = h.audienceOfLoss(); t.NeedsAudience() && !h.has(audienceHeader) && h.unknown == "" {
		return lost, false
	}
	_, err := anyJSON.Check(m.Body, highestMaxDepth)
	return lost, err == nil
}

// audienceOfLoss returns who must be told that the message is lost. An audience that is malformed, or that may be
// wholly or partly under a mistyped name, could have held anyone. The result is nil then, so all readers of the subject are told.
func (h *headers) audienceOfLoss() []string {
	if h.unknown != "" {
		return nil
	}
	return h.audience
}

// intendedChange returns what a rejected message was meant to do to the state, or nil if it names nothing.
// Only /publish splits an array into a transaction, so an array sent over NATS is one rejected message.
// If it holds several changes, it counts as a lost reset, which makes the whole subject incomplete.
func intendedChange(body []byte) (intended *event.Change) {
	var parts []json.RawMessage
	if json.Unmarshal(charset.ToUTF8(body), &parts) != nil {
		return namedChange(body)
	}
	for _, part := range parts {
		change := namedChange(part)
		if change != nil && intended != nil {
			return &event.Change{Op: schema.OpReset}
		}
		intended = cmp.Or(change, intended)
	}
	return intended
}

// namedChange reads one change or control message. A body that breaks the State Protocol, but has
// a type and a key, counts as an update of that entity. Any other body gives nil.
func namedChange(body []byte) *event.Change {
	if msg, err := anyChange.Check(body, highestMaxDepth); err == nil {
		return &event.Change{Op: msg.Op, Type: msg.Type, Key: msg.Key}
	}
	var named struct {
		Type string
		Key  json.RawMessage
	}
	if json.Unmarshal(charset.ToUTF8(body), &named) != nil {
		return nil
	}
	var key string
	if json.Unmarshal(named.Key, &key) != nil && json.Unmarshal(named.Key, new(json.Number)) == nil {
		key = string(named.Key)
	}
	if named.Type == "" || key == "" {
		return nil
	}
	return &event.Change{Op: schema.OpUpdate, Type: named.Type, Key: key}
}

// Mark returns what a stored message declares, or nil if it is not a valid mark. A declared loss counts
// whatever is wrong with its subject, body or other headers, as ignoring it would hide the loss.
func (t *Topic) Mark(subj string, m event.Message) *event.Mark {
	if m.ID > event.MaxID {
		return nil
	}
	h, headerErr := readHeaders(m.Header)
	mark, markErr := t.readMark(subj, &h, m.Body)
	if mark == nil || mark.Kind != event.Lost && cmp.Or(headerErr, markErr, h.checkKnown(), t.checkStored(subj, m)) != nil {
		return nil
	}
	mark.ID = m.ID
	return mark
}

// readMark returns nil and no error for a message that does not claim to be a mark. For one that does,
// it returns the mark and, if the claim is malformed, an error too. An entity header alone gives only an error.
func (t *Topic) readMark(subj string, h *headers, body []byte) (mark *event.Mark, err error) {
	switch {
	case h.has(lostHeader):
		mark, err = t.readLost(subj, h)
	case h.has(entityHeader):
		return nil, fmt.Errorf("the %s header goes only with %s", event.EntityHeader, event.LostHeader)
	case h.has(completeHeader):
		mark = &event.Mark{Kind: event.Complete, Topic: t.Name}
		if subj != "" {
			err = errors.New("only a whole topic can be marked complete; send it with no subject")
		} else if !strings.EqualFold(h.values[completeHeader][0], "true") {
			err = fmt.Errorf("the %s header must be true", event.CompleteHeader)
		}
	case h.has(sourceHeader) && len(body) == 0:
		mark = &event.Mark{Kind: event.Note, Topic: t.Name, Subject: subj}
	}
	if mark != nil && len(body) > 0 {
		err = fmt.Errorf("a message with the %s or %s header has no body", event.LostHeader, event.CompleteHeader)
	}
	return mark, err
}

func (t *Topic) readLost(subj string, h *headers) (mark *event.Mark, err error) {
	reason := h.values[lostHeader][0]
	reason = strings.ToValidUTF8(strings.Clone(reason[:min(len(reason), maxReasonBytes)]), "")
	mark = &event.Mark{Kind: event.Lost, Topic: t.Name, Subject: subj, Reason: reason}
	if !t.State { // With state there is no audience, as all readers of a subject share it and must be told.
		mark.Audience = h.audienceOfLoss()
	}
	// A loss that names several entities, or one that cannot be read, is of the whole subject.
	if entities := h.values[entityHeader]; len(entities) == 1 {
		mark.Change, err = parseEntity(entities[0])
	}
	if h.has(completeHeader) {
		err = fmt.Errorf("the %s and %s headers do not go together", event.LostHeader, event.CompleteHeader)
	}
	return mark, err
}
