package bridge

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

	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/schema"
)

const (
	audienceHeader   = "Jetbridge-Audience"
	occurredAtHeader = "Jetbridge-Occurred-At"
)

// entry is an event, or a gap: a run of removed ids that ends at ID.
type entry struct {
	port.Event
	topic    *topic   // nil for a gap
	audience []string // sorted; nil if the event is not narrowed
	gapAfter uint64   // the id before the gap
	hole     bool     // the gap lies inside the stream, not at its front
}

// before is the highest cursor that has yet to meet all of the entry.
func (e *entry) before() uint64 {
	if e.isGap() {
		return e.gapAfter
	}
	return e.ID - 1
}

func (e *entry) isGap() bool { return e.topic == nil }

// size estimates the memory that the entry keeps alive.
func (e *entry) size() int64 {
	const overhead = 192 // the entry, and the page's pointer to it
	n := overhead + cap(e.JSON) + len(e.Topic) + len(e.Subject)
	for _, identity := range e.audience {
		n += 16 + len(identity)
	}
	if e.Change != nil {
		n += 48 + len(e.Change.Type) + len(e.Change.Key)
	}
	return int64(n)
}

// decodePage validates and encodes the messages that follow after. It passes
// those that break a rule to reject, and skips those of undeclared topics.
func (c *catalog) decodePage(after uint64, p port.Page, reject func(port.Message, error)) []*entry {
	entries := make([]*entry, 0, len(p.Messages))
	gapThrough := func(id uint64) {
		if id > after {
			entries = append(entries, &entry{Event: port.Event{ID: id}, gapAfter: after, hole: id >= p.First})
		}
	}
	for _, m := range p.Messages {
		gapThrough(m.ID - 1)
		after = m.ID
		e, err := c.decode(m)
		if err != nil {
			reject(m, err)
		} else if e != nil {
			entries = append(entries, e)
		}
	}
	gapThrough(p.Through)
	return entries
}

func (c *catalog) decode(m port.Message) (*entry, error) {
	name, subject, hasSubject := strings.Cut(m.Subject, ".")
	t := c.topics[name]
	switch {
	case t == nil:
		return nil, nil
	case m.ID > port.MaxID:
		return nil, errors.New("the id is above 2^53 - 1, which a JavaScript number cannot hold")
	case m.BadHeader:
		return nil, errors.New("the NATS headers are malformed")
	}
	if hasSubject {
		if err := port.CheckSubject(subject); err != nil {
			return nil, err
		}
	}
	msg, audience, err := c.judge(t, subject, m.Header, m.Body)
	if err != nil {
		return nil, err
	}
	e := &entry{Event: port.Event{ID: m.ID, Topic: t.Name, Subject: subject, Stored: m.Stored}, topic: t, audience: audience}
	e.JSON = encode(&e.Event, msg)
	if t.keepsState {
		e.Change = &port.Change{Op: msg.Op, Type: msg.Type, Key: msg.Key}
	}
	return e, nil
}

func (h *hub) Check(name, subject string, header map[string][]string, body []byte) error {
	t, err := h.catalog.find(name, subject)
	if err != nil {
		return err
	}
	if _, _, err = h.catalog.judge(t, subject, header, body); err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*port.Refusal](err); ok {
		return refusal
	}
	return port.Refuse(port.Invalid, "%s", err)
}

// judge applies every rule for a message of a topic.
func (c *catalog) judge(t *topic, subject string, header map[string][]string, body []byte) (msg schema.Message, audience []string, err error) {
	if size := headerSize(header) + len(body); size > c.maxBytes {
		return msg, nil, port.Refuse(port.TooLarge, "the message is %d bytes with its headers, over limits.max_event_bytes (%d)", size, c.maxBytes)
	}
	occurredAt, audience, err := readHeaders(header)
	switch {
	case err != nil:
	case audience != nil && t.keepsState:
		err = fmt.Errorf("the %s header is not allowed on a topic with state, which all readers of a subject share", audienceHeader)
	case audience == nil && t.needsAudience():
		err = fmt.Errorf("the %s header is missing, so nobody could read this message of a principal topic", audienceHeader)
	case subject == "" && t.OwnedBySubject:
		err = errors.New("the subject is missing, so nobody could read this message of a topic owned by subject")
	default:
		msg, err = t.rule.Check(body, c.maxDepth)
		msg.OccurredAt = cmp.Or(msg.OccurredAt, occurredAt)
	}
	return msg, audience, err
}

// headerSize is the length of the headers as NATS clients write them.
func headerSize(header map[string][]string) int {
	if len(header) == 0 {
		return 0
	}
	n := len("NATS/1.0\r\n\r\n")
	for name, values := range header {
		for _, v := range values {
			n += len(name) + len(": \r\n") + len(v)
		}
	}
	return n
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
func encode(e *port.Event, msg schema.Message) []byte {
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
