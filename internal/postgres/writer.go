package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

const (
	natsTimeout = 5 * time.Second
	// fenceToken is the last token of the fence, the subject that has the writers' notes (see writer).
	fenceToken = "_jetbridge"
	// notePrefix begins a note's Jetbridge-Source header.
	notePrefix = "postgres slot="
	// headerBytes is room for the headers that a write adds to a message, not counting the fence's subject, which one of them holds.
	headerBytes = 290
	// maxHeaderBytes is NATS's own limit.
	maxHeaderBytes = 1<<16 - 1
	// maxSingles is the most messages that are quicker to store one by one than as an atomic batch, which the server stages in files of its own.
	maxSingles = 8
	// maxWriteBytes limits an atomic batch, which a large row with many readers could make huge.
	maxWriteBytes = 2 * maxStepBytes
	// maxPageBytes limits one read of the stream.
	maxPageBytes = 8 << 20
)

var errFenced = errors.New("another bridge has taken over the stream")

// message is on its way to the stream. at is where the relay is once it is stored.
type message struct {
	subject string
	header  nats.Header
	body    []byte
	at      position
}

// proof names a message of the relay by its id and its Jetbridge-Source header.
type proof struct {
	id     uint64
	source string
}

// writer stores messages in one stream, in order. It is for one goroutine, and is useless after an error.
//
// It begins by storing a note, which is a mark with only a Jetbridge-Source header, on a subject that
// is called the fence. Each write has the condition that this note is still the last message there. So once the next
// writer has stored its note, the stream takes nothing more from this one, and the next can look up how far this one came.
type writer struct {
	js         jetstream.JetStream
	stream     *natsio.Stream
	streamName string
	slot       string
	fence      string
	// stillHolder returns an error unless this bridge has the slot.
	stillHolder func(context.Context) error

	// noteID is the id of this writer's latest note, and last names its latest message, which may be that note.
	noteID uint64
	last   proof
	// reconnects is the connection's count at the start. A server that has restarted may have lost writes.
	reconnects uint64
	// maxBatch is the largest atomic batch that the server's max_batch_size may allow. fullBatch is the size
	// to which groups are joined or cut, and halves when the server refuses it. Both are 1 without atomic batches.
	maxBatch, fullBatch int
	// maxMsgSize is the stream's, and not positive if it has none.
	maxMsgSize int
}

// claim fences off every earlier writer.
func (w *writer) claim(ctx context.Context, info *jetstream.StreamInfo, note string) error {
	w.reconnects, w.maxMsgSize, w.maxBatch = w.js.Conn().Stats().Reconnects, int(info.Config.MaxMsgSize), 1
	if info.Config.AllowAtomicPublish && natsio.VersionOf(info.Config).HasAtomicBatches() {
		w.maxBatch = event.MaxTransaction
	}
	w.fullBatch = w.maxBatch
	return w.storeNote(ctx, note)
}

func (w *writer) storeNote(ctx context.Context, note string, opts ...jetstream.PublishOpt) error {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	// The random term makes the note unique, so that it can be a proof.
	source := notePrefix + w.slot + " " + note + " term=" + rand.Text()[:8]
	ack, err := w.js.PublishMsg(ctx, &nats.Msg{Subject: w.fence, Header: nats.Header{event.SourceHeader: {source}}}, append(opts, jetstream.WithExpectStream(w.streamName))...)
	if err != nil {
		return fmt.Errorf("publish to %s, which the stream must capture and the bridge be allowed: %w", w.fence, err)
	}
	w.noteID, w.last = ack.Sequence, proof{ack.Sequence, source}
	return nil
}

// checkSize applies the bridge's limit and those of NATS to a message as it will be sent.
func (w *writer) checkSize(m message, maxEventBytes int) error {
	headers := event.HeaderSize(m.header) + headerBytes + len(w.fence)
	size, maxPayload := headers+len(m.body), int(w.js.Conn().MaxPayload())
	switch {
	case size > maxEventBytes:
		return fmt.Errorf("the message is %d bytes with its headers, over limits.max_event_bytes (%d)", size, maxEventBytes)
	case w.maxMsgSize > 0 && size > w.maxMsgSize:
		return fmt.Errorf("the message is %d bytes with its headers, over the stream's max_msg_size (%d)", size, w.maxMsgSize)
	case maxPayload > 0 && size > maxPayload:
		return fmt.Errorf("the message is %d bytes with its headers, over the NATS server's max_payload (%d)", size, maxPayload)
	case headers > maxHeaderBytes:
		return errors.New("the audience is larger than the 64 KiB that NATS allows for headers")
	}
	return nil
}

// write stores groups of messages, each of which should be stored atomically. It joins
// small groups, and cuts only one that is over maxBatch or maxWriteBytes.
func (w *writer) write(ctx context.Context, groups ...[]message) error {
	groups = slices.DeleteFunc(slices.Clone(groups), func(group []message) bool { return len(group) == 0 })
	singly := len(groups) <= maxSingles && !slices.ContainsFunc(groups, func(group []message) bool { return len(group) > 1 })
	for len(groups) > 0 {
		batch := groups[0]
		if !singly {
			batch = w.nextBatch(groups)
		}
		switch err := w.storeAtomically(ctx, batch); {
		case err == nil:
			groups = skipMessages(groups, len(batch))
		case natsio.ErrorCode(err) == jetstreamext.JSErrCodeBatchPublishExceedsLimit:
			w.maxBatch, w.fullBatch = max(len(batch)-1, 1), max(min(w.fullBatch, len(batch)/2), 1)
		case natsio.IsConflict(err):
			if err := w.renewNote(ctx, err); err != nil {
				return err
			}
		default:
			return fmt.Errorf("publish to %s: %w", batch[0].subject, err)
		}
	}
	return nil
}

// nextBatch returns the first group with as many of the next ones as fit, or the start of a first group that is too large.
func (w *writer) nextBatch(groups [][]message) []message {
	batch, size := slices.Clip(groups[0]), bodyBytes(groups[0])
	if len(batch) > w.maxBatch || size > maxWriteBytes {
		n := min(len(batch), w.fullBatch)
		for n > 1 && bodyBytes(batch[:n]) > maxWriteBytes {
			n /= 2
		}
		return batch[:n]
	}
	for _, group := range groups[1:] {
		if size += bodyBytes(group); len(batch)+len(group) > w.fullBatch || size > maxWriteBytes {
			break
		}
		batch = append(batch, group...)
	}
	return batch
}

// skipMessages removes the first n messages from groups.
func skipMessages(groups [][]message, n int) [][]message {
	for len(groups) > 0 && n >= len(groups[0]) {
		groups, n = groups[1:], n-len(groups[0])
	}
	if n > 0 {
		groups[0] = groups[0][n:]
	}
	return groups
}

func bodyBytes(messages []message) (n int) {
	for _, m := range messages {
		n += len(m.body)
	}
	return n
}

func (w *writer) storeAtomically(ctx context.Context, messages []message) error {
	msgs := make([]*nats.Msg, len(messages))
	for i, m := range messages {
		msgs[i] = &nats.Msg{Subject: m.subject, Header: nats.Header{}, Data: m.body}
		for name, values := range m.header {
			msgs[i].Header[name] = values
		}
	}
	last := len(msgs) - 1
	source := sourcePrefix(w.slot, messages[last].subject) + messages[last].at.String()
	msgs[last].Header.Set(event.SourceHeader, source)
	msgs[0].Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(w.noteID, 10))
	msgs[0].Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, w.fence)

	ctx, cancel := context.WithTimeout(ctx, 2*natsTimeout) // An atomic batch waits for two answers: to its first message and its last.
	defer cancel()
	var id uint64
	if last == 0 {
		ack, err := w.js.PublishMsg(ctx, msgs[0], jetstream.WithRetryAttempts(0))
		if err != nil {
			return err
		}
		id = ack.Sequence
	} else {
		ack, err := jetstreamext.PublishMsgBatch(ctx, w.js, msgs, jetstreamext.BatchFlowControl{AckFirst: true, AckTimeout: natsTimeout})
		if err != nil {
			return err
		}
		id = ack.Sequence
	}
	if id <= w.last.id {
		return errors.New("the stream has been rolled back")
	}
	if err := w.checkConnection(); err != nil {
		return err
	}
	w.last = proof{id, source}
	return nil
}

func (w *writer) checkConnection() error {
	if w.js.Conn().Stats().Reconnects != w.reconnects {
		return errors.New("the connection to NATS was lost")
	}
	return nil
}

// renewNote handles a write that NATS refused because the writer's note is no longer the last message on the fence. It stores
// a new note if retention has removed the old one, or if an event has been published there. After another writer's note, it returns errFenced.
func (w *writer) renewNote(ctx context.Context, refused error) error {
	last, found, err := w.stream.Last(ctx, w.fence)
	switch {
	case err != nil:
		return err
	case found && last.Seq == w.noteID:
		return refused
	case found && len(last.Body) == 0 && strings.HasPrefix(last.Header.Get(event.SourceHeader), notePrefix):
		return errFenced
	}
	if err := errors.Join(w.checkConnection(), w.stillHolder(ctx)); err != nil {
		return err
	}
	before := w.last.id
	// A new note whose id is not above the last write's shows a rollback.
	if err := w.storeNote(ctx, "renewed", jetstream.WithExpectLastSequencePerSubject(last.Seq)); err != nil || w.last.id > before {
		return err
	}
	return errors.New("the stream has been rolled back")
}

// holds reports whether the stream still has everything up to a message that was stored before the claim.
func (w *writer) holds(ctx context.Context, p proof) (bool, error) {
	if p.id >= w.noteID { // The stream has given out that id again, or has not come so far.
		return false, nil
	}
	m, found, err := w.stream.Next(ctx, p.id, "")
	// If the message has expired or been erased, the stream has at least come past it.
	return found && (m.Seq > p.id || m.Header.Get(event.SourceHeader) == p.source), err
}

// lastPosition returns the position in the last write after an id, if there is one.
func (w *writer) lastPosition(ctx context.Context, after uint64) (p position, found bool, err error) {
	found, err = w.searchBack(ctx, after, func(m natsio.Message) bool {
		source := m.Header.Get(event.SourceHeader)
		if source == "" {
			return false
		}
		text, ours := strings.CutPrefix(source, sourcePrefix(w.slot, m.Subject))
		if ours {
			p, ours = parsePosition(text)
		}
		return ours
	})
	return p, found, err
}

// searchBack offers the headers of the messages between an id and the note, newest first, until one is accepted.
func (w *writer) searchBack(ctx context.Context, after uint64, accept func(natsio.Message) bool) (bool, error) {
	info, err := w.stream.Info(ctx)
	if err != nil {
		return false, err
	}
	floor := max(after+1, info.State.FirstSeq)
	for end, size := w.noteID, uint64(4); end > floor; size = min(4*size, 1024) {
		start := end - min(size, end-floor)
		page, err := w.readHeaders(ctx, start, end)
		if err != nil {
			return false, err
		}
		if slices.Reverse(page); slices.ContainsFunc(page, accept) {
			return true, nil
		}
		end = start
	}
	return false, nil
}

// readHeaders returns every message from start up to but not including end, without the bodies.
func (w *writer) readHeaders(ctx context.Context, start, end uint64) (page []natsio.Message, _ error) {
	for start < end {
		read, err := w.stream.Batch(ctx, natsio.Query{From: start, Count: int(end - start), MaxBytes: maxPageBytes})
		if err != nil {
			return nil, err
		}
		if len(read) == 0 { // A replica may be behind, so only the leader can say that there is no more.
			m, found, err := w.stream.Next(ctx, start, "")
			if err != nil || !found {
				return page, err
			}
			read = append(read, m)
		}
		for _, m := range read {
			if m.Body, start = nil, m.Seq+1; m.Seq < end {
				page = append(page, m)
			}
		}
	}
	return page, nil
}
