package bridge

import (
	"errors"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/event"
)

// Kind says what an [Entry] stands for.
type entryKind uint8

// The kinds of entry.
const (
	eventEntry    entryKind = iota // an event
	rejectedEntry                  // a rejected message of a state topic; it has only an ID, a Topic, a Subject and a Change
	markEntry                      // a mark
	trimmedEntry                   // a gap at the front of the stream, made by retention or a purge
	holeEntry                      // a gap between messages that are still retained
)

// Entry is one step of a feed. A gap is a run of removed ids, and its ID is the last of them.
type entry struct {
	event.Event
	Kind     entryKind
	mark     *event.Mark
	gapAfter uint64 // the id before the gap
}

// IsGap reports whether the entry stands for removed messages.
func (e *entry) IsGap() bool { return e.Kind >= trimmedEntry }

// Before is the id that precedes the entry.
func (e *entry) Before() uint64 {
	if e.IsGap() {
		return e.gapAfter
	}
	return e.ID - 1
}

// size estimates the memory that the entry keeps alive.
func (e *entry) size() int64 {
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
func (f *Feed) decode(after uint64, p Page, reject func(event.Message, error)) []*entry {
	entries := make([]*entry, 0, len(p.Messages))
	gapThrough := func(id uint64) {
		if id > after {
			gap := &entry{Event: event.Event{ID: id}, Kind: trimmedEntry, gapAfter: after}
			if id >= p.First {
				gap.Kind = holeEntry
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
func (f *Feed) entryOf(m event.Message, reject func(event.Message, error)) *entry {
	topic, subject := f.bridge.catalog.Route(f.name, m)
	if topic == nil {
		return nil
	}
	ev, err := f.bridge.catalog.Decode(topic, subject, m)
	if err == nil {
		return &entry{Event: ev}
	}
	if reject != nil && !errors.Is(err, catalog.ErrMark) {
		reject(m, err)
	}
	if mark := topic.Mark(subject, m); mark != nil {
		return &entry{Event: event.Event{ID: m.ID, Topic: topic.Name, Subject: subject}, Kind: markEntry, mark: mark}
	}
	if lost, ok := topic.Loss(subject, m); ok && topic.State {
		return &entry{Event: lost, Kind: rejectedEntry}
	}
	return nil
}
