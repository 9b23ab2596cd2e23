package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/event"
)

// maxReasonBytes is how much is kept of the reason for a declared loss.
const maxReasonBytes = 256

// widestDepth stands for any limits.max_event_depth.
const widestDepth = 10_000

// The widest rules that settings can give a topic, with state and without. Both compile.
var (
	anyChange, _ = schema.Compile(nil, nil, schema.Options{Lenient: true})
	anyJSON, _   = schema.Compile(nil, []byte("true"), schema.Options{})
)

// Loss returns what the readers of a rejected message are missing: an event with no JSON.
// It reports false if no settings could accept the message, or nobody could have read it.
func (t *Topic) Loss(subj string, m event.Message) (_ event.Event, ok bool) {
	if t.checkStored(subj, m) != nil {
		return event.Event{}, false
	}
	h, err := readHeaders(m.Header)
	if err != nil || h.audience == nil && t.NeedsAudience() || subj == "" && t.OwnedBySubject {
		return event.Event{}, false
	}
	lost := event.Event{ID: m.ID, Topic: t.Name, Subject: subj, Stored: m.Stored, Audience: h.audience}
	if !t.State {
		_, err = anyJSON.Check(m.Body, widestDepth)
		return lost, err == nil
	}
	msg, err := anyChange.Check(m.Body, widestDepth)
	// All readers of a subject share its state, so all of them are told.
	lost.Audience, lost.Change = nil, &event.Change{Op: msg.Op, Type: msg.Type, Key: msg.Key}
	return lost, err == nil
}

// Mark returns what a stored message declares, or nil if it is not a mark. A declared loss
// counts whatever else is wrong with its message, as ignoring it would hide the loss.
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

// readMark returns nil and no error for a message that does not claim to be a mark. For
// one that does, it returns the mark and, if the claim is malformed, an error too.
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
	if !t.State { // All readers of a subject share its state, so all of them are told.
		mark.Audience = h.audience
	}
	if h.has(entityHeader) {
		mark.Change, err = parseEntity(h.values[entityHeader][0])
	}
	if h.has(completeHeader) {
		err = fmt.Errorf("the %s and %s headers do not go together", event.LostHeader, event.CompleteHeader)
	}
	return mark, err
}
