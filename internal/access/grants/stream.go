package grants

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

// The limits of one read.
const (
	batchSize  = 2000
	batchBytes = 4 << 20
)

func accessStream(name, root string, replicas int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              name + "_ACCESS",
		Description:       "jetbridge: grants and revocations",
		Subjects:          []string{root + ".access.*"},
		Storage:           jetstream.FileStorage,
		Replicas:          replicas,
		MaxMsgs:           1_000_000,
		MaxMsgsPerSubject: 1,
		MaxMsgSize:        16 << 10,
		Discard:           jetstream.DiscardNew,
		AllowDirect:       true,
	}
}

func subjectIn(stream jetstream.StreamConfig, subjectToken string) string {
	return strings.TrimSuffix(stream.Subjects[0], "*") + subjectToken
}

// ensure returns the stream's state, and creates the stream if there is none. It leaves
// one that exists as it is, so that an operator can raise its limits.
func (s *Store) ensure(ctx context.Context, want jetstream.StreamConfig) (*jetstream.StreamInfo, error) {
	stream, share := s.accessIO, natsio.Share{Events: s.events, Divisor: 8, MinBytes: 4 << 20}
	if want.Name == s.proofsConfig.Name {
		stream, share.Divisor, share.MinBytes = s.proofsIO, 32, 1<<20
	}
	return stream.EnsureShare(ctx, want, share, func(found *jetstream.StreamConfig) error { return checkSubjects(*found, want) })
}

func checkSubjects(found, want jetstream.StreamConfig) error {
	if !slices.Equal(found.Subjects, want.Subjects) {
		return fmt.Errorf("it does not capture exactly %s, so it is not this bridge's; choose another stream.name", want.Subjects[0])
	}
	return nil
}

// capacityOf is how many records the stream can hold, at their average size so far.
// It is not positive if there is no limit.
func capacityOf(info *jetstream.StreamInfo) int {
	capacity := info.Config.MaxMsgs
	if info.Config.MaxBytes > 0 && info.State.Msgs > 0 {
		if fit := info.Config.MaxBytes / int64(info.State.Bytes/info.State.Msgs+1); capacity <= 0 || fit < capacity {
			capacity = fit
		}
	}
	return int(capacity)
}

// checkLimits refuses a stream of records that was edited so that it would forget
// one, or could not be loaded.
func checkLimits(c jetstream.StreamConfig) error {
	var fix string
	switch {
	case c.MaxAge != 0:
		fix = "max_age to 0"
	case c.Discard != jetstream.DiscardNew:
		fix = "discard to new"
	case c.MaxMsgsPerSubject != 1:
		fix = "max_msgs_per_subject to 1"
	case !c.AllowDirect:
		fix = "allow_direct to true"
	default:
		return nil
	}
	return fmt.Errorf("it cannot keep revocations as it is configured; set its %s", fix)
}

// read returns the stream's messages from a sequence on. It reads at least through
// last, or else to the stream's end. Gaps are normal here, because a record replaces
// the one before it.
func (s *Store) read(ctx context.Context, from, last uint64) ([]message, error) {
	var all []message
	for {
		batch, err := s.accessIO.Batch(ctx, natsio.Query{From: from, Count: batchSize, MaxBytes: batchBytes})
		if err != nil {
			return nil, err
		}
		if len(batch) == 0 {
			// A replica that is behind may have answered. Only the leader can say that this is the end.
			next, found, err := s.accessIO.Next(ctx, from, "")
			if err != nil || !found {
				return all, err
			}
			batch = append(batch, next)
		}
		for _, m := range batch {
			all, from = append(all, newMessage(m)), m.Seq+1
		}
		if from > last && len(batch) < batchSize {
			return all, nil
		}
	}
}

// message is a stored message, decoded at once so that a load holds no headers or bodies.
type message struct {
	natsio.Checkpoint
	// subjectToken is the last token of the message's NATS subject.
	subjectToken string
	record       access.Record
	err          error // why the message is not a record
	// erasedSeq is the sequence of the grant that a tombstone replaces, and otherwise 0.
	erasedSeq uint64
	// watermarkIssuedAt is a watermark's iat, and otherwise 0.
	watermarkIssuedAt int64
}

func newMessage(stored natsio.Message) message {
	m := message{Checkpoint: stored.Checkpoint, subjectToken: stored.Subject[strings.LastIndexByte(stored.Subject, '.')+1:]}
	if m.record, m.err = decode(stored.Body); m.err == nil && subjectTokenOf(m.record.Key) != m.subjectToken {
		m.err = errors.New("it is stored under another record's subject")
	}
	if m.err != nil {
		m.erasedSeq = erasedSeq(stored.Body)
	}
	if m.isWatermark() {
		m.watermarkIssuedAt = acceptedIssuedAt(stored.Body)
	}
	m.record.Seq = m.Seq
	return m
}
