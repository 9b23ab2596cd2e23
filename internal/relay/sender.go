package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/outbox"
)

const (
	natsTimeout = 5 * time.Second
	// headerBytes is room for the headers that a write adds to a message, beside the stream's name.
	headerBytes = 220
	// maxHeaderBytes is NATS's own limit.
	maxHeaderBytes = 1<<16 - 1
	// maxSingles is the most messages of a batch that is not atomic.
	maxSingles = 100
	// sharedFor is how long a subject counts as shared after another producer got in a batch's way.
	sharedFor = time.Minute
	// maxShared limits how many such subjects are remembered.
	maxShared = 10_000
)

// errRefused says that the stream has not stored a message, and never will under its batch's conditions.
var errRefused = errors.New("refused")

// sender stores batches in one stream, in order and at most once. It is for one goroutine.
//
// A write is an atomic batch, or one message of a batch that is sent one by one. It has
// two conditions, both on its first message. The id must be new, which the stream checks
// for as long as its duplicate window. And the subject must still end at a given
// sequence, which holds at any later time but fails if another producer writes to that
// subject in between.
type sender struct {
	js     jetstream.JetStream
	name   string
	stream *natsio.Stream
	// mayWrite is asked just before each write.
	mayWrite func() error

	// maxRows limits a batch. serverMaxRows is lowered until the server's max_batch_size accepts it.
	maxRows, serverMaxRows int
	allowsAtomic           bool
	// maxMsgSize is the stream's, and not positive if it has none.
	maxMsgSize int
	// shared holds the time until which a subject's writes go without the second condition.
	shared map[string]time.Time
	// singleTime and atomicTime are what one message and a small atomic batch have taken lately.
	// A server with one replica stages a batch in files of its own, which can cost as much as
	// dozens of messages. In a cluster the two are about equal.
	singleTime, atomicTime time.Duration
}

func newSender(js jetstream.JetStream, name string, mayWrite func() error) *sender {
	return &sender{
		js: js, name: name, stream: natsio.NewStream(js, name, natsTimeout), mayWrite: mayWrite,
		serverMaxRows: maxBatchRows, shared: map[string]time.Time{},
	}
}

func (s *sender) readLimits(ctx context.Context) error {
	info, err := s.stream.Info(ctx)
	if err != nil {
		return err
	}
	s.maxMsgSize, s.allowsAtomic, s.maxRows = int(info.Config.MaxMsgSize), info.Config.AllowAtomicPublish, maxSingles
	if s.allowsAtomic {
		s.maxRows = s.serverMaxRows
	}
	return nil
}

func (s *sender) sizeAsSent(m *nats.Msg) int {
	return m.Size() - len(m.Subject) + headerBytes + len(s.name)
}

// checkSize applies the limits of NATS itself.
func (s *sender) checkSize(m *nats.Msg) error {
	size, maxPayload := s.sizeAsSent(m), int(s.js.Conn().MaxPayload())
	switch {
	case s.maxMsgSize > 0 && size > s.maxMsgSize:
		return fmt.Errorf("the message is %d bytes with its headers, over the stream's max_msg_size (%d)", size, s.maxMsgSize)
	case maxPayload > 0 && size > maxPayload:
		return fmt.Errorf("the message is %d bytes with its headers, over the NATS server's max_payload (%d)", size, maxPayload)
	case size-len(m.Data) > maxHeaderBytes:
		return errors.New("the audience is larger than the 64 KiB that NATS allows for headers")
	}
	return nil
}

// prepare chooses the quicker way to send a batch, and sets its conditions.
func (s *sender) prepare(ctx context.Context, b *outbox.Batch, msgs []*nats.Msg) error {
	n := len(msgs)
	b.MessageID, b.LastSequences = rand.Text(), map[string]uint64{}
	if b.Atomic = s.allowsAtomic && n > 1 && (n > maxSingles || time.Duration(n)*s.singleTime >= s.atomicTime); b.Atomic {
		msgs = msgs[:1]
	}
	for _, m := range msgs {
		if _, known := b.LastSequences[m.Subject]; known || time.Now().Before(s.shared[m.Subject]) {
			continue
		}
		last, _, err := s.stream.Last(ctx, m.Subject)
		if err != nil {
			return err
		}
		b.LastSequences[m.Subject] = last.Seq
	}
	return nil
}

// send returns how many of the first messages the stream holds, whoever sent them.
// After an error that is not [errRefused], it may hold more, and the batch must be sent again.
func (s *sender) send(ctx context.Context, b *outbox.Batch, msgs []*nats.Msg) (stored int, err error) {
	size := 1
	if b.Atomic {
		size = len(msgs)
	}
	lastSequences := maps.Clone(b.LastSequences)
	for write := range slices.Chunk(msgs, size) {
		for _, m := range write {
			if err := s.checkSize(m); err != nil { // The limit was lowered after the batch was begun.
				return stored, fmt.Errorf("%w: %w", errRefused, err)
			}
		}
		first := write[0]
		first.Header.Set(jetstream.ExpectedStreamHeader, s.name)
		first.Header.Set(jetstream.MsgIDHeader, b.MessageID+"-"+strconv.Itoa(stored))
		last, conditional := lastSequences[first.Subject]
		if conditional {
			first.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(last, 10))
		}
		sequence, err := s.write(ctx, write)
		if conditional && natsio.IsConflict(err) {
			sequence, err = s.explainConflict(ctx, first, last, err)
		}
		if err != nil {
			return stored, err
		}
		if conditional {
			lastSequences[first.Subject] = sequence
		}
		stored += size
	}
	return stored, nil
}

// write stores messages all or nothing. For a single one it returns the sequence.
func (s *sender) write(ctx context.Context, msgs []*nats.Msg) (sequence uint64, err error) {
	if len(msgs) > 1 && !s.allowsAtomic {
		return 0, fmt.Errorf("%w: the stream no longer takes atomic batches", errRefused)
	}
	if err := s.mayWrite(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*natsTimeout)
	defer cancel()
	began := time.Now()
	if len(msgs) == 1 {
		ack, err := s.js.PublishMsg(ctx, msgs[0])
		if err != nil {
			return 0, err
		}
		s.singleTime += (time.Since(began) - s.singleTime) / 16
		return ack.Sequence, nil
	}

	_, err = jetstreamext.PublishMsgBatch(ctx, s.js, msgs, jetstreamext.BatchFlowControl{AckFirst: true, AckTimeout: natsTimeout / 2})
	switch code, took := natsio.ErrorCode(err), time.Since(began); {
	case code == jetstreamext.JSErrCodeBatchPublishDuplicateMsgID:
		return 0, nil
	case code == jetstreamext.JSErrCodeBatchPublishExceedsLimit:
		s.serverMaxRows = max(len(msgs)/2, 1)
		s.maxRows = s.serverMaxRows
		return 0, fmt.Errorf("%w: %w", errRefused, err)
	case err == nil && (len(msgs) <= maxSingles || took < s.atomicTime):
		s.atomicTime += (took - s.atomicTime) / 2
		s.singleTime -= s.singleTime / 32 // Single messages get another try, and so a fresh measurement.
	}
	return 0, err
}

// explainConflict finds out who wrote to a message's subject after the sequence last. If
// an earlier copy of the message did, it is the very next one there, and its sequence is returned.
func (s *sender) explainConflict(ctx context.Context, m *nats.Msg, last uint64, conflict error) (uint64, error) {
	next, found, err := s.stream.Next(ctx, last+1, m.Subject)
	switch {
	case err != nil:
		return 0, err
	case found && next.Header.Get(jetstream.MsgIDHeader) == m.Header.Get(jetstream.MsgIDHeader):
		return next.Seq, nil
	case !found && natsio.ErrorCode(conflict) != jetstream.JSErrCodeStreamWrongLastSequence:
		return 0, conflict // A cluster is still storing the message that came first.
	}
	if len(s.shared) >= maxShared {
		clear(s.shared)
	}
	s.shared[m.Subject] = time.Now().Add(sharedFor)
	return 0, fmt.Errorf("%w: %w", errRefused, conflict)
}
