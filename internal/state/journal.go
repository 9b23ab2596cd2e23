package state

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
)

const (
	// maxLastPart keeps a journal's newest message small, as every request fetches it.
	maxLastPart = 4 << 10
	// minLoadCost is the least that a record adds to header.LoadCost, because loading even a small one takes a round trip.
	minLoadCost = 16 << 10
)

// journal is this process's place in one topic's chain of messages.
type journal struct {
	store *store
	topic string
	// self names this process in the messages that it writes.
	self string
	// last is the newest message that this process has read or written.
	last message
	// parts holds the parts so far of an unfinished record, up to and including that of the message last.
	parts assembler
}

// isWriter reports whether this process wrote the last message.
func (j *journal) isWriter() bool { return j.last.Writer == j.self }

// hasOtherWriter reports whether another process wrote the last message, and has not stepped down.
func (j *journal) hasOtherWriter() bool { return j.last.Writer != "" && !j.isWriter() }

// appendRecord stores a record, and returns its last message. next describes the journal after it.
func (j *journal) appendRecord(ctx context.Context, entries []entry, next header) (message, error) {
	payload := encodeEntries(entries)
	next.LoadCost += int64(max(len(payload), minLoadCost))
	payload = compress(payload)
	partBytes, part := j.store.partBytes(), 0
	for ; len(payload) > min(partBytes, maxLastPart); part++ {
		n := min(partBytes, len(payload))
		// Until its last part is stored, the record changes neither the cursor nor the base.
		m := message{header: j.last.header, part: payload[:n]}
		m.Part, m.More, m.Writer, m.Compacting = part, true, j.self, next.Compacting
		m, err := j.appendMessage(ctx, m, j.last.seq)
		if err != nil {
			return message{}, err
		}
		// If the last part is stored but its acknowledgement is lost, it is read back and joined to these.
		if _, err := j.parts.add(m); err != nil {
			return message{}, err
		}
		j.last, payload = message{header: m.header, seq: m.seq}, payload[n:]
	}
	next.Part, next.More, next.Writer = part, false, j.self
	m, err := j.appendMessage(ctx, message{header: next, part: payload}, j.last.seq)
	if err == nil {
		j.parts = assembler{}
	}
	return m, err
}

// begin appends a message that starts the journal anew, if the journal now ends at the sequence after.
// restoring says that a compaction must fill the new journal.
func (j *journal) begin(ctx context.Context, after uint64, restoring bool) error {
	was := j.last
	first := header{Writer: j.self, Restoring: restoring, Epoch: was.Epoch, Cursor: was.Cursor, Proof: was.Proof}
	m, err := j.appendMessage(ctx, message{header: first}, after)
	if err != nil {
		return err
	}
	m.Base = m.seq
	j.last, j.parts = m, assembler{}
	return nil
}

// stepDown lets the next bridge write without waiting for this one.
func (j *journal) stepDown(ctx context.Context) error {
	if !j.isWriter() {
		return nil
	}
	j.store.recordLifetime(ctx, true)
	m := message{header: j.last.header}
	m.Part, m.More, m.Writer, m.Compacting, m.LoadCost = 0, false, "", false, m.LoadCost+minLoadCost
	if _, err := j.appendMessage(ctx, m, j.last.seq); !errors.Is(err, errFenced) {
		return err
	}
	return nil
}

// appendMessage chains m to the last message, and stores it if the journal ends at after.
func (j *journal) appendMessage(ctx context.Context, m message, after uint64) (_ message, err error) {
	m.Version, m.N, m.Prev, m.Tag = formatVersion, j.last.N+1, j.last.Tag, rand.Text()[:12]
	m.seq, err = j.store.append(ctx, j.topic, m, after)
	return m, err
}

// entries ranges over the entries that can be read between two sequences of the journal.
func (j *journal) entries(ctx context.Context, from, through uint64) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		var parts assembler
		for m, err := range j.store.messages(ctx, j.topic, from, through) {
			if err != nil {
				yield(entry{}, err)
				return
			}
			entries, _ := parts.add(m) // Callers notice what is missing.
			for _, e := range entries {
				if !yield(e, nil) {
					return
				}
			}
		}
	}
}
