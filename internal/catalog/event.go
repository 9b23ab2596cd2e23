package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// ErrMark is what [Catalog.Decode] returns for a valid mark, which is neither an event nor rejected.
var ErrMark = errors.New("the message is a mark")

// Route returns the topic and the subject that a stored message was published to. m.Subject is "topic" or
// "topic.subject": the stream's prefix or the topic's NATSSubject has already been translated.
// The topic is nil if the catalog has none of that name on the stream.
func (c *Catalog) Route(stream string, m event.Message) (_ *Topic, subject string) {
	name, subject, _ := strings.Cut(m.Subject, ".")
	if t := c.topics[name]; t != nil && t.Stream == stream {
		return t, subject
	}
	return nil, ""
}

// Decode validates a stored message of a topic, and encodes it for its readers.
// The error is [ErrMark], or the reason for which the message is rejected.
func (c *Catalog) Decode(t *Topic, subj string, m event.Message) (e event.Event, err error) {
	if err := t.checkStored(subj, m); err != nil {
		return e, err
	}
	msg, audience, err := c.validate(t, subj, m.Header, m.Body)
	if err != nil {
		return e, err
	}
	e = event.Event{ID: m.ID, Topic: t.Name, Subject: subj, Stored: m.Stored, Audience: audience}
	e.JSON = encode(&e, msg)
	if c.limits.Compression {
		e.AllowDeflate()
	}
	if t.State {
		e.Change = &event.Change{Op: msg.Op, Type: msg.Type, Key: msg.Key}
	}
	return e, nil
}

// checkStored applies the rules that no setting can change, and that only a message sent over NATS can break.
func (t *Topic) checkStored(subj string, m event.Message) error {
	switch {
	case m.ID > event.MaxID:
		return errors.New("the id is above 2^53 - 1, which a JavaScript number cannot hold")
	case m.BadHeader:
		return errors.New("the NATS headers are malformed")
	case m.Subject != t.Name: // Not the topic's root, so an empty subj is invalid too.
		return subject.Check(subj)
	}
	return nil
}

// Check validates a message before it is published. It applies Decode's rules for the headers and body,
// and accepts marks. It also refuses a presence topic, and a subject that Find refuses. The error is a
// *refusal.Error: UnknownTopic, TooLarge, or Invalid with the reason in one sentence.
func (c *Catalog) Check(topic, subj string, header map[string][]string, body []byte) error {
	if subject.HasWildcard(subj) {
		return refusal.New(refusal.Invalid, "the subject holds a wildcard, and nothing is published to a pattern")
	}
	t, err := c.Find(subject.Filter{Topic: topic, Subject: subj})
	if err != nil {
		return err
	}
	if t.Presence {
		return refusal.New(refusal.Invalid, "topic %s has presence, so only the bridges write to it", t.Name)
	}
	if _, _, err = c.validate(t, subj, header, body); err == nil || errors.Is(err, ErrMark) {
		return nil
	}
	if refusal, ok := errors.AsType[*refusal.Error](err); ok {
		return refusal
	}
	return refusal.New(refusal.Invalid, "%s", err)
}

// validate checks a message's size, headers and body. It returns ErrMark for a valid mark.
func (c *Catalog) validate(t *Topic, subject string, header map[string][]string, body []byte) (msg schema.Message, audience []string, err error) {
	if size := event.HeaderSize(header) + len(body); size > c.limits.MaxEventBytes {
		return msg, nil, refusal.New(refusal.TooLarge, "the message is %d bytes with its headers, over limits.max_event_bytes (%d)", size, c.limits.MaxEventBytes)
	}
	h, err := readHeaders(header)
	if err == nil {
		err = h.checkKnown()
	}
	if err != nil {
		return msg, nil, err
	}
	mark, err := t.readMark(subject, &h, body)
	switch {
	case err != nil:
	case mark != nil:
		err = ErrMark
	case h.audience != nil && t.State:
		err = fmt.Errorf("the %s header is not allowed on a topic with state, which all readers of a subject share", event.AudienceHeader)
	case h.audience == nil && t.NeedsAudience():
		err = fmt.Errorf("the %s header is missing, so nobody could read this message of a principal topic", event.AudienceHeader)
	case subject == "" && t.OwnedBySubject:
		err = errors.New("the subject is missing, so nobody could read this message of a topic owned by subject")
	default:
		msg, err = t.rule.Check(body, c.limits.MaxEventDepth)
		msg.OccurredAt = cmp.Or(msg.OccurredAt, h.occurredAt)
	}
	return msg, h.audience, err
}

// encode writes the event by hand, so that the producer's bytes pass through untouched.
func encode(e *event.Event, msg schema.Message) []byte {
	var scratch [256]byte
	b := append(scratch[:0], `{"id":`...)
	b = strconv.AppendUint(b, e.ID, 10)
	b = append(append(append(b, `,"topic":"`...), e.Topic...), `","subject":`...)
	if e.Subject == "" {
		b = append(b, "null"...)
	} else {
		b, _ = jsontext.AppendQuote(b, e.Subject) // fails only on bad UTF-8, which a subject is not
	}
	b = append(b, `,"occurred_at":"`...)
	if msg.OccurredAt == "" {
		b = e.Stored.UTC().AppendFormat(b, time.RFC3339Nano)
	} else {
		b = append(b, msg.OccurredAt...)
	}
	b = append(b, `","data":`...)
	return slices.Concat(b, msg.Data, []byte("}"))
}
