package state

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"

	"github.com/jetbridge/jetbridge/internal/event"
)

// This file is the stored format, which docs/internals/formats.md describes. Every later release must
// read it. One journal may hold messages of several versions.

const formatVersion = 2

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
	// Part numbers the messages of a record, from 0.
	Part int  `json:"part,omitempty"`
	More bool `json:"more,omitempty"`
	// Writer is the process that wrote the message. It is empty if that process has stepped down.
	Writer string `json:"writer,omitempty"`

	// Base is the store sequence where loading starts. It is stored as 0 in the
	// message that begins a journal, because its sequence is not known until it is stored.
	Base uint64 `json:"base,omitempty"`
	// Restoring says that the records from Base on do not hold every entity yet.
	Restoring bool `json:"restoring,omitempty"`
	// Compacting says that the writer is in a compaction. A write by another bridge would abort it.
	Compacting bool `json:"compacting,omitempty"`
	// LoadCost is the size of the records from Base on, in bytes before compression. Each counts as at least minLoadCost.
	LoadCost int64 `json:"weight,omitempty"`
	// Epoch, Cursor and Proof are the position in the event stream that the records account for.
	// Epoch is empty until the journal has one.
	Epoch  string      `json:"epoch,omitempty"`
	Cursor uint64      `json:"cursor,omitempty"`
	Proof  event.Proof `json:"proof,omitzero"`
}

func (h header) position() event.Position {
	return event.Position{Epoch: h.Epoch, ID: h.Cursor, Proof: h.Proof}
}

// message is a message of a journal. The zero message stands for none.
type message struct {
	header
	seq uint64
	// part is this message's share of its record's payload.
	part []byte
}

func (m message) encode() ([]byte, error) {
	line, err := json.Marshal(m.header)
	return append(append(line, '\n'), m.part...), err
}

// decodeMessage fails only for a newer format. It gives an unreadable message an empty header, which breaks the chain of tags.
func decodeMessage(seq uint64, data []byte) (message, error) {
	m := message{seq: seq}
	line, part, _ := bytes.Cut(data, []byte{'\n'})
	err := json.Unmarshal(line, &m.header)
	if m.Version > formatVersion {
		return m, fmt.Errorf("the state is stored in format %d, but this release reads only up to %d; upgrade jetbridge", m.Version, formatVersion)
	}
	if err != nil || m.Version < 1 {
		return message{seq: seq}, nil
	}
	m.part = part
	if m.Base == 0 {
		m.Base = seq
	}
	if m.Version == 1 {
		m.LoadCost *= 3 // Format 1 loads three times as slowly. The higher cost makes the next writer compact a large journal into format 2.
	}
	return m, nil
}

// assembler joins messages into records. The parts of a record that its writer
// never finished are dropped when the next record begins.
type assembler struct {
	// parts counts the messages of the unfinished record, and payload joins their parts.
	parts   int
	payload []byte
	// entries is a buffer that every record reuses.
	entries []entry
	// plain is a reused buffer for the decompressed payload.
	plain []byte
}

// add returns the entries of the record that m ends, if it ends one. They are valid until the next call.
func (a *assembler) add(m message) (_ []entry, err error) {
	switch m.Part {
	case 0:
		a.parts, a.payload = 1, m.part[:len(m.part):len(m.part)]
	case a.parts:
		a.parts, a.payload = a.parts+1, append(a.payload, m.part...)
	default:
		return nil, errBroken
	}
	if m.More {
		return nil, nil
	}
	payload, decode := a.payload, decodeEntries
	if a.parts, a.payload = 0, nil; m.Version == 1 {
		decode = decodeFormatOne
	}
	if m.Version > 1 && len(payload) > 0 && payload[0] == compressedPrefix {
		a.plain, err = s2.Decode(a.plain[:cap(a.plain)], payload[1:])
		payload = a.plain
	}
	if err == nil {
		a.entries, err = decode(a.entries[:0], payload)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBroken, err)
	}
	return a.entries, nil
}

// release frees the memory that is kept from one record to the next.
func (a *assembler) release() { a.entries, a.plain = nil, nil }

// compressedPrefix begins a compressed payload. No entry begins with it.
const compressedPrefix = 0

// compress cuts a large payload to about a third. NATS returns a stored message as base64 in JSON,
// so the smaller message saves more time than compression takes.
func compress(payload []byte) []byte {
	if len(payload) <= minLoadCost {
		return payload
	}
	return append([]byte{compressedPrefix}, s2.Encode(nil, payload)...)
}

// wholeBit is set in an entry's first byte, beside its op, if the entry is Whole.
const wholeBit = 0x80

func encodeEntries(entries []entry) []byte {
	b := make([]byte, 0, sizeOf(entries))
	for i := range entries {
		e := &entries[i]
		first := byte(e.Op)
		if e.Whole {
			first |= wholeBit
		}
		b = append(append(b, first), e.Key[:]...)
		b = binary.AppendUvarint(binary.AppendUvarint(b, e.ID), e.LostAt)
		for _, text := range [...]string{e.Subject, e.Text, e.Rules} {
			b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
		}
	}
	return b
}

// decodeEntries appends the entries of a payload.
func decodeEntries(entries []entry, payload []byte) ([]entry, error) {
	r := payloadReader{rest: payload}
	for subject := ""; len(r.rest) > 0; {
		var e entry
		if head := r.take(uint64(1 + len(e.Key))); !r.cutShort {
			e.Op, e.Whole, e.Key = op(head[0]&^wholeBit), head[0]&wholeBit != 0, key(head[1:])
		}
		e.ID, e.LostAt = r.number(), r.number()
		if next := r.text(); string(next) != subject { // A run of one subject shares its string.
			subject = string(next)
		}
		e.Subject, e.Text, e.Rules = subject, string(r.text()), string(r.text())
		if r.cutShort {
			return nil, errors.New("an entry is cut short")
		}
		entries = append(entries, e)
	}
	return entries, nil
}

type payloadReader struct {
	rest     []byte
	cutShort bool
}

func (r *payloadReader) take(n uint64) (b []byte) {
	if r.cutShort = r.cutShort || n > uint64(len(r.rest)); !r.cutShort {
		b, r.rest = r.rest[:n], r.rest[n:]
	}
	return b
}

func (r *payloadReader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	r.cutShort = r.cutShort || size <= 0
	r.take(uint64(max(size, 0)))
	return n
}

func (r *payloadReader) text() []byte { return r.take(r.number()) }

// decodeFormatOne is decodeEntries for format 1, which used gob and did not pack events.
func decodeFormatOne(entries []entry, payload []byte) ([]entry, error) {
	if len(payload) == 0 {
		return entries, nil
	}
	var stored []struct {
		Op                         op
		Subject, Key, Event, Rules string
		ID                         uint64
		Whole                      bool
	}
	if err := gob.NewDecoder(bytes.NewReader(payload)).Decode(&stored); err != nil {
		return nil, err
	}
	for _, s := range stored {
		e := entry{Op: s.Op, Whole: s.Whole, Subject: s.Subject, ID: s.ID, Text: pack(s.ID, s.Event), Rules: s.Rules}
		copy(e.Key[:], s.Key)
		entries = append(entries, e)
	}
	return entries, nil
}
