package state

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	callTimeout  = 5 * time.Second
	maxPartBytes = 512 << 10
)

var errFenced = errors.New("another bridge wrote first")

// store is the stream that holds the journals, one subject for each topic. It reads
// only from the stream's leader: a follower's "no such message" proves nothing.
type store struct {
	js     jetstream.JetStream
	config jetstream.StreamConfig
	prefix string
	stream atomic.Pointer[jetstream.Stream]
}

func newStore(js jetstream.JetStream, eventStream string, replicas int) *store {
	prefix := "_JETBRIDGE." + eventStream + ".state."
	return &store{js: js, prefix: prefix, config: jetstream.StreamConfig{
		Name:        eventStream + "_STATE",
		Description: "The state that jetbridge folded from the stream " + eventStream,
		Subjects:    []string{prefix + "*"},
		Storage:     jetstream.FileStorage,
		Replicas:    max(replicas, 1),
	}}
}

// call runs one request against the stream, which it creates if need be.
func (s *store) call(ctx context.Context, do func(context.Context, jetstream.Stream) error) error {
	if !s.js.Conn().IsConnected() {
		return nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if stream := s.stream.Load(); stream != nil {
		if err := do(ctx, *stream); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	stream, err := s.open(ctx)
	if err != nil {
		return fmt.Errorf("open the stream %s: %w", s.config.Name, err)
	}
	s.stream.Store(&stream)
	return do(ctx, stream)
}

func (s *store) open(ctx context.Context) (jetstream.Stream, error) {
	stream, err := s.js.Stream(ctx, s.config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return s.js.CreateStream(ctx, s.config)
	}
	if err != nil {
		return nil, err
	}
	found := stream.CachedInfo().Config
	switch {
	case !slices.Equal(found.Subjects, s.config.Subjects):
		return nil, errors.New("it belongs to something else; rename it, or change stream.name")
	case found.MaxAge > 0 || found.MaxMsgs > 0 || found.MaxMsgsPerSubject > 0 || found.MaxBytes > 0 && found.Discard != jetstream.DiscardNew:
		return nil, errors.New("it has a limit that would remove state; take the limit off")
	case found.Retention != jetstream.LimitsPolicy:
		return nil, errors.New("its retention policy would remove state; create it with limits retention")
	case found.Replicas < s.config.Replicas || found.AllowDirect:
		// With AllowDirect, the library would ask any replica instead of the leader.
		found.Replicas, found.AllowDirect = max(found.Replicas, s.config.Replicas), false
		return s.js.UpdateStream(ctx, found)
	}
	return stream, nil
}

// last returns the newest message of a journal, or none.
func (s *store) last(ctx context.Context, topic string) (message, error) {
	return s.get(ctx, func(ctx context.Context, stream jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return stream.GetLastMsgForSubject(ctx, s.prefix+topic)
	})
}

// next returns the first message of a journal at or after a sequence, or none.
func (s *store) next(ctx context.Context, topic string, seq uint64) (message, error) {
	return s.get(ctx, func(ctx context.Context, stream jetstream.Stream) (*jetstream.RawStreamMsg, error) {
		return stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(s.prefix+topic))
	})
}

func (s *store) get(ctx context.Context, get func(context.Context, jetstream.Stream) (*jetstream.RawStreamMsg, error)) (m message, err error) {
	err = s.call(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		raw, err := get(ctx, stream)
		if err == nil {
			m, err = decodeMessage(raw.Sequence, raw.Data)
		}
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return message{}, nil
	}
	return m, err
}

// messages ranges over a journal from one sequence through another, which must be there.
func (s *store) messages(ctx context.Context, topic string, from, through uint64) iter.Seq2[message, error] {
	return func(yield func(message, error) bool) {
		for {
			m, err := s.next(ctx, topic, from)
			if err == nil && (m.seq == 0 || m.seq > through) {
				err = errBroken
			}
			if !yield(m, err) || err != nil || m.seq == through {
				return
			}
			from = m.seq + 1
		}
	}
}

// append stores m only if the journal's newest message is at the sequence after.
func (s *store) append(ctx context.Context, topic string, m message, after uint64) (seq uint64, err error) {
	data, err := m.encode()
	if err != nil {
		return 0, err
	}
	err = s.call(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		ack, err := s.js.Publish(ctx, s.prefix+topic, data, jetstream.WithExpectLastSequencePerSubject(after), jetstream.WithExpectStream(s.config.Name))
		if err == nil {
			seq = ack.Sequence
		}
		return err
	})
	if api, ok := errors.AsType[*jetstream.APIError](err); ok &&
		(api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant) {
		return 0, errFenced
	}
	return seq, err
}

// purge removes a journal's messages below a sequence.
func (s *store) purge(ctx context.Context, topic string, below uint64) error {
	if below <= 1 {
		return nil // To the server, 0 means everything.
	}
	return s.call(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		return stream.Purge(ctx, jetstream.WithPurgeSubject(s.prefix+topic), jetstream.WithPurgeSequence(below))
	})
}

// partBytes leaves room under max_payload for the header, and for the base64 in which a read returns the message.
func (s *store) partBytes() int {
	return int(min(max(s.js.Conn().MaxPayload()/2, 256), maxPartBytes))
}
