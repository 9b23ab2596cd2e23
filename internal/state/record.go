package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/event"
)

// This file is the stored format, which docs/formats.md describes. Every later release
// must read it: never renumber an op or rename a field. Readers ignore ops and fields
// that they do not know, so one that is safe to ignore needs no new version.

const formatVersion = 1

var errBroken = errors.New("the journal has a missing or unreadable message")

// header is the first line of each message in a journal. A record is one message,
// or several of which all but the last have More set. The fields from Base on
// describe the journal as of its last finished record.
type header struct {
	Version int `json:"v"`
	// N counts the messages ever written, so that a rollback of the store can be detected.
	N uint64 `json:"n"`
	// Tag is random, and Prev is the Tag of the message before.
	Tag  string `json:"tag"`
	Prev string `json:"prev,omitempty"`
	Part int    `json:"part,omitempty"`
	More bool   `json:"more,omitempty"`
	// Writer is the process that holds the lease. It is empty once the lease is released.
	Writer string `json:"writer,omitempty"`

	// Base is the store sequence where loading starts. It is stored as 0 in the
	// message that begins a journal, because its sequence is not known until it is stored.
	Base uint64 `json:"base,omitempty"`
	// Restoring says that the records from Base on do not hold every entity yet.
	Restoring bool `json:"restoring,omitempty"`
	// LoadCost is what it costs to load from Base, in bytes.
	LoadCost int64  `json:"weight,omitempty"`
	Epoch    string `json:"epoch,omitempty"`
	Cursor   uint64 `json:"cursor,omitempty"`
}

func (h header) position() event.Position { return event.Position{Epoch: h.Epoch, ID: h.Cursor} }

type op uint8

// The ops, with the fields of an entry that they use.
const (
	opPut           op = 1  // Subject, Key, ID, Event
	opDelete        op = 2  // Subject, Key, ID
	opReset         op = 3  // Subject, ID
	opSnapshotStart op = 4  // Subject, ID
	opSnapshotEnd   op = 5  // Subject, ID
	opGap           op = 6  // events were missed here
	opRestart       op = 7  // ID: a new generation of the stream began at this id
	opComplete      op = 8  // Rules: the operator marked the topic complete
	opIncomplete    op = 9  // in a compaction: the topic is incomplete
	opSubjectStatus op = 10 // in a compaction: Subject, ID (of an open snapshot's start), Whole (the subject is complete)
	opRejected      op = 11 // Subject, Key, ID, Rules: these rules rejected a message
	opRejectedMore  op = 12 // in a compaction: Rules, which rejected messages that are not tracked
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

// entry is one operation on a fold.
type entry struct {
	Op      op
	Subject string
	// Key is a digest, so that a type and key of any length cost the same.
	Key   string
	ID    uint64
	Event string
	Whole bool
	// Rules identify the schemas and limits that a bridge applies to the topic.
	Rules string
}

type key [16]byte

func (e *entry) key() (k key) {
	copy(k[:], e.Key)
	return k
}

// size is about what the entry takes in a record, and a little under what it takes in memory.
func (e *entry) size() int { return len(e.Subject) + len(e.Event) + len(e.Rules) + 32 }

func entryOf(ev *event.Event) entry {
	e := entry{Op: opOf[ev.Change.Op], Subject: ev.Subject, Key: keyOf(ev.Change), ID: ev.ID}
	if e.Op == opPut {
		e.Event = string(ev.JSON)
	}
	return e
}

// keyOf returns the digest of the entity that a change names. It is empty for a control message.
func keyOf(c *event.Change) string {
	if op := opOf[c.Op]; op != opPut && op != opDelete {
		return ""
	}
	name := binary.BigEndian.AppendUint32(make([]byte, 0, 128), uint32(len(c.Type)))
	digest := sha256.Sum256(append(append(name, c.Type...), c.Key...))
	return string(digest[:len(key{})])
}

// message is a message of a journal. The zero message stands for none.
type message struct {
	header
	seq  uint64
	part []byte
}

func (m message) encode() ([]byte, error) {
	line, err := json.Marshal(m.header)
	return append(append(line, '\n'), m.part...), err
}

// decodeMessage returns an unreadable message with an empty header, which breaks the chain of tags.
func decodeMessage(seq uint64, data []byte) (message, error) {
	m := message{seq: seq}
	line, part, _ := bytes.Cut(data, []byte{'\n'})
	err := json.Unmarshal(line, &m.header)
	if m.Version > formatVersion {
		return m, fmt.Errorf("the state is stored in format %d, but this release reads only %d; upgrade jetbridge", m.Version, formatVersion)
	}
	if err != nil || m.Version < 1 {
		return message{seq: seq}, nil
	}
	m.part = part
	if m.Base == 0 {
		m.Base = seq
	}
	return m, nil
}

func encodeEntries(entries []entry) ([]byte, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	var buf bytes.Buffer
	err := gob.NewEncoder(&buf).Encode(entries)
	return buf.Bytes(), err
}

// assembler joins messages into records. The parts of a record that its writer
// never finished are dropped when the next record begins.
type assembler struct {
	parts   int
	payload []byte
}

// add returns the entries of the record that m ends, if it ends one.
func (a *assembler) add(m message) ([]entry, error) {
	if m.Part == 0 {
		*a = assembler{}
	}
	if m.Part != a.parts {
		return nil, errBroken
	}
	a.parts++
	a.payload = append(a.payload, m.part...)
	if m.More {
		return nil, nil
	}
	payload := a.payload
	*a = assembler{}
	if len(payload) == 0 {
		return nil, nil
	}
	var entries []entry
	if err := gob.NewDecoder(bytes.NewReader(payload)).Decode(&entries); err != nil {
		return nil, fmt.Errorf("%w: %w", errBroken, err)
	}
	return entries, nil
}
