package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/natsio"
	"github.com/jetbridge/jetbridge/internal/outbox"
)

const (
	natsTimeout = 5 * time.Second
	// headerBytes is room for the headers that a batch adds to a message.
	headerBytes = 256
	// maxHeaderBytes is NATS's own limit.
	maxHeaderBytes = 1<<16 - 1
	// sharedFor is how long a subject counts as shared after another producer got in a batch's way.
	sharedFor = time.Minute
	// maxShared limits how many such subjects are remembered.
	maxShared = 10_000
)

// errRefused says that the stream has not stored a batch, and never will.
var errRefused = errors.New("refused")

// sender stores batches in one stream, each at most once. It is for one goroutine.
//
// A batch has two conditions, both on its first message. Its id must be new, which
// the stream checks for as long as its duplicate window. And its subject must still end
// at a given sequence, which holds at any later time but fails if another producer
// writes to that subject in between.
type sender struct {
	js     jetstream.JetStream
	name   string
	stream *natsio.Stream

	maxRows int
	// serverMaxRows is lowered until the server's max_batch_size accepts it.
	serverMaxRows int
	// maxMsgSize is the stream's, and not positive if it has none.
	maxMsgSize int
	// shared holds the time until which a subject's batches go without the second condition.
	shared map[string]time.Time
}

func newSender(js jetstream.JetStream, name string) *sender {
	return &sender{js: js, name: name, stream: natsio.NewStream(js, name, natsTimeout), serverMaxRows: maxBatchRows, shared: map[string]time.Time{}}
}

func (s *sender) readLimits(ctx context.Context) error {
	info, err := s.stream.Info(ctx)
	if err != nil {
		return err
	}
	s.maxMsgSize, s.maxRows = int(info.Config.MaxMsgSize), s.serverMaxRows
	if !info.Config.AllowAtomicPublish {
		// Of several separate messages, a later one could be stored without an earlier one.
		s.maxRows = 1
	}
	return nil
}

func sizeAsSent(m *nats.Msg) int { return m.Size() - len(m.Subject) + headerBytes }

// checkSize applies the limits of NATS itself.
func (s *sender) checkSize(m *nats.Msg) error {
	size, maxPayload := sizeAsSent(m), int(s.js.Conn().MaxPayload())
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

// prepare sets the conditions of a batch whose first message has the subject.
func (s *sender) prepare(ctx context.Context, b *outbox.Batch, subject string) error {
	b.MessageID = rand.Text()
	if time.Now().Before(s.shared[subject]) {
		return nil
	}
	last, _, err := s.stream.Last(ctx, subject)
	b.LastSequence = &last.Seq
	return err
}

// send returns nil once the stream holds the batch, whoever sent it. After an error
// that is not [errRefused], the batch may be stored or not, and must be sent again.
func (s *sender) send(ctx context.Context, b *outbox.Batch, msgs []*nats.Msg) error {
	if len(msgs) > s.maxRows {
		return fmt.Errorf("%w: the stream takes at most %d messages at once", errRefused, s.maxRows)
	}
	for _, m := range msgs {
		if err := s.checkSize(m); err != nil {
			return fmt.Errorf("%w: %w", errRefused, err)
		}
	}
	first := msgs[0]
	first.Header.Set(jetstream.MsgIDHeader, b.MessageID)
	if b.LastSequence != nil {
		first.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(*b.LastSequence, 10))
	}
	err := s.publish(ctx, msgs)
	switch code := natsio.ErrorCode(err); {
	case code == jetstreamext.JSErrCodeBatchPublishDuplicateMsgID:
		return nil
	case code == jetstreamext.JSErrCodeBatchPublishExceedsLimit:
		s.serverMaxRows = max(len(msgs)/2, 1)
		s.maxRows = s.serverMaxRows
		return fmt.Errorf("%w: %w", errRefused, err)
	case natsio.IsConflict(err) && b.LastSequence != nil:
		return s.explainConflict(ctx, b, first.Subject, err)
	}
	return err
}

func (s *sender) publish(ctx context.Context, msgs []*nats.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, 2*natsTimeout)
	defer cancel()
	if len(msgs) == 1 {
		_, err := s.js.PublishMsg(ctx, msgs[0])
		return err
	}
	_, err := jetstreamext.PublishMsgBatch(ctx, s.js, msgs)
	return err
}

// explainConflict finds out who wrote to the subject first. If an earlier copy of the
// batch did, its first message is the very next one there.
func (s *sender) explainConflict(ctx context.Context, b *outbox.Batch, subject string, conflict error) error {
	next, found, err := s.stream.Next(ctx, *b.LastSequence+1, subject)
	switch {
	case err != nil:
		return err
	case found && next.Header.Get(jetstream.MsgIDHeader) == b.MessageID:
		return nil
	case found:
		if len(s.shared) >= maxShared {
			clear(s.shared)
		}
		s.shared[subject] = time.Now().Add(sharedFor)
	case natsio.ErrorCode(conflict) != jetstream.JSErrCodeStreamWrongLastSequence:
		return conflict // A cluster is still storing the message that came first.
	}
	return fmt.Errorf("%w: %w", errRefused, conflict)
}
