package feed

import "github.com/jetbridge/jetbridge/internal/port"

// Kind says what an [Entry] stands for.
type Kind uint8

// The kinds of entry.
const (
	Valid    Kind = iota // an event
	Rejected             // a rejected message of a state topic; it has only an ID, a Topic, a Subject and a Change
	Trimmed              // a gap at the front of the stream, made by retention or a purge
	Hole                 // a gap between messages that are still retained
)

// Entry is one step of a feed. A gap is a run of removed ids, and its ID is the last of them.
type Entry struct {
	port.Event
	Kind     Kind
	gapAfter uint64 // the id before the gap
}

// IsGap reports whether the entry stands for removed messages.
func (e *Entry) IsGap() bool { return e.Kind >= Trimmed }

// Before is the id that precedes the entry.
func (e *Entry) Before() uint64 {
	if e.IsGap() {
		return e.gapAfter
	}
	return e.ID - 1
}

// size estimates the memory that the entry keeps alive.
func (e *Entry) size() int64 {
	const overhead = 192 // the entry, and the page's pointer to it
	n := overhead + cap(e.JSON) + e.DeflateRoom() + len(e.Topic) + len(e.Subject)
	for _, identity := range e.Audience {
		n += 16 + len(identity)
	}
	if e.Change != nil {
		n += 48 + len(e.Change.Type) + len(e.Change.Key)
	}
	return int64(n)
}

// decode turns a page of the log that follows an id into entries, with a gap wherever ids are absent.
func (f *Feed) decode(after uint64, p port.Page, reject func(port.Message, error)) []*Entry {
	entries := make([]*Entry, 0, len(p.Messages))
	gapThrough := func(id uint64) {
		if id > after {
			gap := &Entry{Event: port.Event{ID: id}, Kind: Trimmed, gapAfter: after}
			if id >= p.First {
				gap.Kind = Hole
			}
			entries = append(entries, gap)
		}
	}
	for _, m := range p.Messages {
		gapThrough(m.ID - 1)
		after = m.ID
		if e := f.entryOf(m, reject); e != nil {
			entries = append(entries, e)
		}
	}
	gapThrough(p.Through)
	return entries
}

// entryOf returns nil for a message of an undeclared topic, and for most that break a
// rule. It passes the latter to reject, unless that is nil.
func (f *Feed) entryOf(m port.Message, reject func(port.Message, error)) *Entry {
	topic, subject := f.opts.Catalog.Route(f.opts.Stream, m)
	if topic == nil {
		return nil
	}
	event, err := f.opts.Catalog.Decode(topic, subject, m)
	if err == nil {
		return &Entry{Event: event}
	}
	if reject != nil {
		reject(m, err)
	}
	if change := topic.RejectedChange(subject, m); change != nil {
		return &Entry{Event: port.Event{ID: m.ID, Topic: topic.Name, Subject: subject, Change: change}, Kind: Rejected}
	}
	return nil
}
