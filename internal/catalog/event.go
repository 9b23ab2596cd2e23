package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	audienceHeader   = "Jetbridge-Audience"
	occurredAtHeader = "Jetbridge-Occurred-At"
)

// Route returns the topic and the subject that a stored message was published to.
// The topic is nil if the catalog has none of that name on the stream.
func (c *Catalog) Route(stream string, m event.Message) (_ *Topic, subject string) {
	name, subject, _ := strings.Cut(m.Subject, ".")
	if t := c.topics[name]; t != nil && t.Stream == stream {
		return t, subject
	}
	return nil, ""
}

// Decode validates a stored message of a topic, and encodes it for its readers.
// The error is the reason for which the message is rejected.
func (c *Catalog) Decode(t *Topic, subj string, m event.Message) (e event.Event, err error) {
	switch {
	case m.ID > event.MaxID:
		return e, errors.New("the id is above 2^53 - 1, which a JavaScript number cannot hold")
	case m.BadHeader:
		return e, errors.New("the NATS headers are malformed")
	case m.Subject != t.Name:
		if err := subject.Check(subj); err != nil {
			return e, err
		}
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

// Check validates a message exactly as Decode will once it is stored. The error is a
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
	if _, _, err = c.validate(t, subj, header, body); err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*refusal.Error](err); ok {
		return refusal
	}
	return refusal.New(refusal.Invalid, "%s", err)
}

// validate applies every rule for a message of a topic.
func (c *Catalog) validate(t *Topic, subject string, header map[string][]string, body []byte) (msg schema.Message, audience []string, err error) {
	if size := event.HeaderSize(header) + len(body); size > c.limits.MaxEventBytes {
		return msg, nil, refusal.New(refusal.TooLarge, "the message is %d bytes with its headers, over limits.max_event_bytes (%d)", size, c.limits.MaxEventBytes)
	}
	occurredAt, audience, err := readHeaders(header)
	switch {
	case err != nil:
	case audience != nil && t.State:
		err = fmt.Errorf("the %s header is not allowed on a topic with state, which all readers of a subject share", audienceHeader)
	case audience == nil && t.NeedsAudience():
		err = fmt.Errorf("the %s header is missing, so nobody could read this message of a principal topic", audienceHeader)
	case subject == "" && t.OwnedBySubject:
		err = errors.New("the subject is missing, so nobody could read this message of a topic owned by subject")
	default:
		msg, err = t.rule.Check(body, c.limits.MaxEventDepth)
		msg.OccurredAt = cmp.Or(msg.OccurredAt, occurredAt)
	}
	return msg, audience, err
}

func readHeaders(header map[string][]string) (occurredAt string, audience []string, err error) {
	var times, lists []string
	for name, values := range header {
		if name = strings.TrimSpace(name); strings.EqualFold(name, occurredAtHeader) {
			times = append(times, values...)
		} else if strings.EqualFold(name, audienceHeader) {
			lists = append(lists, values...)
		}
	}
	if len(times) > 1 {
		return "", nil, fmt.Errorf("the %s header is given more than once", occurredAtHeader)
	}
	if len(times) == 1 {
		if occurredAt, err = schema.ParseTime(times[0]); err != nil {
			return "", nil, fmt.Errorf("the %s header %.60q is not an RFC 3339 date-time with a zone", occurredAtHeader, times[0])
		}
	}
	audience, err = parseAudience(lists)
	return occurredAt, audience, err
}

func parseAudience(lists []string) (audience []string, err error) {
	for _, list := range lists {
		for written := range strings.SplitSeq(list, ",") {
			identity, err := url.PathUnescape(strings.Trim(written, " \t"))
			switch {
			case err != nil:
				return nil, fmt.Errorf("the %s header has a bare %%, which is written %%25", audienceHeader)
			case identity == "":
				return nil, fmt.Errorf("the %s header has an empty identity", audienceHeader)
			case !utf8.ValidString(identity):
				return nil, fmt.Errorf("the %s header is not UTF-8", audienceHeader)
			}
			// A copy, as the original may be part of a string that holds all the headers.
			audience = append(audience, strings.Clone(identity))
		}
	}
	slices.Sort(audience)
	return slices.Compact(audience), nil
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
