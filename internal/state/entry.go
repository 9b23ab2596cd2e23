package state

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/event"
)

// op is part of the stored format, which docs/internals/formats.md describes. Never renumber one.
type op uint8

// The ops, with the fields of an entry that they use.
const (
	opPut           op = 1  // Subject, Key, ID, Text (the packed event)
	opDelete        op = 2  // Subject, Key, ID
	opReset         op = 3  // Subject, ID
	opSnapshotStart op = 4  // Subject, ID
	opSnapshotEnd   op = 5  // Subject, ID
	opGap           op = 6  // ID (of the mark, if any): any subject may have missed events here
	opRestart       op = 7  // ID: the stream uses the ids from this one on for other messages
	opComplete      op = 8  // ID (of the mark, if any), Whole (the losses of entities end too), Rules (only in format 1)
	opIncomplete    op = 9  // in a compaction: the topic is incomplete
	opSubjectStatus op = 10 // Subject, ID (of an open snapshot's start), Whole (the subject is complete since the last gap), LostAt
	opLoss          op = 11 // Subject, Key (zero for the whole subject), ID, Text (the entity's name), Rules
	opUntracked     op = 12 // only in format 1: messages were rejected that the journal does not list
)

var opOf = map[string]op{
	schema.OpInsert:        opPut,
	schema.OpUpdate:        opPut,
	schema.OpUpsert:        opPut,
	schema.OpDelete:        opDelete,
	schema.OpReset:         opReset,
	schema.OpSnapshotStart: opSnapshotStart,
	schema.OpSnapshotEnd:   opSnapshotEnd,
}

// maxNameBytes is the longest name of an entity that a loss keeps, for listing.
const maxNameBytes = 4 << 10

// entry is one operation on a fold, and a record is a list of them. It is not an entry of a feed.
// The list of ops says which fields each op uses.
type entry struct {
	Op op
	// Whole is one stored bit with two meanings. In an opComplete, it says that the losses
	// of entities end too. In an opSubjectStatus, it holds subjectState.completeSinceGap.
	Whole   bool
	Key     key
	Subject string
	ID      uint64
	LostAt  uint64
	Text    string
	// Rules identify the schemas and limits that rejected a message.
	Rules string
}

// size is about what the entry takes in a record. The 32 bytes are for the op, the key, the ids and the lengths.
func (e *entry) size() int { return len(e.Subject) + len(e.Text) + len(e.Rules) + 32 }

// topicWide reports whether an entry from the stream concerns every subject.
func (e *entry) topicWide() bool { return e.Op == opGap || e.Op == opComplete }

// entriesOf turns a topic's events, rejected messages and marks in a span into entries, in id order.
// rules is the topic's [TopicOptions.Rules].
func entriesOf(span bridge.Span, topic, rules string) (entries []entry) {
	for _, ev := range span.Events {
		if ev.Topic == topic {
			entries = append(entries, entryOf(ev))
		}
	}
	events := len(entries)
	for _, r := range span.Rejected {
		if r.Topic == topic {
			entries = append(entries, lossOf(r.ID, r.Subject, r.Change, rules))
		}
	}
	for _, m := range span.Marks {
		switch {
		case m.Topic != topic:
		case m.Kind == event.Complete:
			entries = append(entries, entry{Op: opComplete, ID: m.ID})
		case m.Kind == event.Lost && m.WholeTopic():
			entries = append(entries, entry{Op: opGap, ID: m.ID})
		case m.Kind == event.Lost:
			entries = append(entries, lossOf(m.ID, m.Subject, m.Change, ""))
		}
	}
	if len(entries) > events {
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.ID, b.ID) })
	}
	return entries
}

func entryOf(ev *event.Event) entry {
	e := entry{Op: opOf[ev.Change.Op], Subject: ev.Subject, ID: ev.ID}
	if e.Op == opPut || e.Op == opDelete {
		e.Key = keyOf(appendName(make([]byte, 0, 128), ev.Change))
	}
	if e.Op == opPut {
		e.Text = pack(ev.ID, string(ev.JSON))
	}
	return e
}

// lossOf returns the loss of the entity that c names. If c names none, it returns the loss of the whole subject.
func lossOf(id uint64, subject string, c *event.Change, rules string) entry {
	e := entry{Op: opLoss, Subject: subject, ID: id}
	if c == nil || c.Type == "" && c.Key == "" {
		return e
	}
	name := appendName(nil, c)
	if e.Key, e.Rules = keyOf(name), rules; len(name) <= maxNameBytes {
		e.Text = string(name)
	}
	return e
}

// appendName appends an entity's name: the length of its type, its type and its key.
func appendName(b []byte, c *event.Change) []byte {
	return append(append(binary.BigEndian.AppendUint32(b, uint32(len(c.Type))), c.Type...), c.Key...)
}

// splitName undoes appendName. It gives empty strings for a name that was not kept.
func splitName(name string) (entityType, entityKey string) {
	if len(name) < 4 {
		return "", ""
	}
	n := min(int(binary.BigEndian.Uint32([]byte(name[:4]))), len(name)-4)
	return name[4 : 4+n], name[4+n:]
}

func keyOf(name []byte) key {
	digest := sha256.Sum256(name)
	return key(digest[:len(key{})])
}
