package bridge

import (
	"errors"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// entryKind says what an entry stands for.
type entryKind uint8

const (
	eventEntry    entryKind = iota // an event
	rejectedEntry                  // a rejected message that could have been an event, and so is a loss; it has no JSON
	markEntry                      // a mark; it has no JSON
	trimmedEntry                   // a gap at the front of the stream, made by retention or a purge
	holeEntry                      // a gap between messages that are still retained
)

// entry is one step of a feed. A gap is a run of removed ids, and its ID is the last of them.
type entry struct {
	event.Event
	event.Transaction
	kind     entryKind
	mark     *event.Mark
	gapAfter uint64 // the id before the gap
}

func newGap(kind entryKind, after, through uint64) *entry {
	return &entry{Event: event.Event{ID: through}, kind: kind, gapAfter: after}
}

// isGap reports whether the entry stands for removed messages. Their topics and subjects are unknown.
func (e *entry) isGap() bool { return e.kind >= trimmedEntry }

// isLoss reports whether the entry stands for events that some readers should have got.
func (e *entry) isLoss() bool {
	return e.kind == rejectedEntry || e.kind == markEntry && e.mark.Kind == event.Lost
}

// wholeTopic reports whether the entry is a mark about every subject of its topic.
func (e *entry) wholeTopic() bool { return e.mark != nil && e.mark.WholeTopic() }

// concerns reports whether an event or a loss lies within a filter.
func (e *entry) concerns(f subject.Filter) bool {
	return f.Matches(e.Topic, e.Subject) || e.wholeTopic() && e.Topic == f.Topic
}

// before is the id that precedes the entry.
func (e *entry) before() uint64 {
	if e.isGap() {
		return e.gapAfter
	}
	return e.ID - 1
}

// size estimates the memory that the entry keeps alive.
func (e *entry) size() int64 {
	const overhead = 208 // the entry, and the page's pointer to it
	n := overhead + cap(e.JSON) + e.DeflateRoom() + len(e.Topic) + len(e.Subject)
	for _, identity := range e.Audience {
		n += 16 + len(identity)
	}
	if e.Change != nil {
		n += 48 + len(e.Change.Type) + len(e.Change.Key)
	}
	if e.mark != nil {
		n += 112 + len(e.mark.Reason)
	}
	return int64(n)
}

// decode turns a page of the log that follows an id into entries, with a gap wherever ids are absent.
func (f *Feed) decode(after uint64, p Page, reject func(event.Message, error)) []*entry {
	entries := make([]*entry, 0, len(p.Messages))
	gapThrough := func(id uint64) {
		switch {
		case id <= after:
		case id < p.First:
			entries = append(entries, newGap(trimmedEntry, after, id))
		default:
			entries = append(entries, newGap(holeEntry, after, id))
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

// entryOf returns nil for a message that concerns no reader. It passes each message that
// breaks a rule to reject, unless that is nil.
func (f *Feed) entryOf(m event.Message, reject func(event.Message, error)) *entry {
	topic, subj := f.bridge.catalog.Route(f.name, m)
	if topic == nil {
		return nil
	}
	valid, err := f.bridge.catalog.Decode(topic, subj, m)
	if err == nil {
		return &entry{Event: valid, Transaction: m.Transaction}
	}
	if reject != nil && !errors.Is(err, catalog.ErrMark) {
		reject(m, err)
	}
	if mark := topic.Mark(subj, m); mark != nil {
		place := event.Event{ID: m.ID, Topic: topic.Name, Subject: subj, Stored: m.Stored, Audience: mark.Audience, Change: mark.Change}
		return &entry{Event: place, Transaction: m.Transaction, kind: markEntry, mark: mark}
	}
	if lost, ok := topic.Loss(subj, m); ok {
		return &entry{Event: lost, Transaction: m.Transaction, kind: rejectedEntry}
	}
	return nil
}
