package state

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

const (
	callTimeout  = 5 * time.Second
	maxPartBytes = 512 << 10
	// reopenEvery is how often open checks a stream with one replica, as an operator may add replicas.
	reopenEvery = time.Second
	// minStreamBytes is the smallest max_bytes that the store asks for, in an account that requires max_bytes.
	minStreamBytes = 24 << 20
)

var errFenced = errors.New("another bridge wrote first")

// store is the stream that holds the journals, one subject for each topic. It reads
// only from the stream's leader, because another replica may lack the newest messages.
type store struct {
	js     jetstream.JetStream
	config jetstream.StreamConfig
	// prefix, followed by a topic's name, is the NATS subject of that topic's journal.
	prefix string
	// stream is the store itself, and events is the event stream.
	stream, events *natsio.Stream
	// reopenAt is when the stream must next be checked, in Unix nanoseconds.
	reopenAt atomic.Int64
	lifetime lifetimeRecorder
}

func newStore(js jetstream.JetStream, eventStream string, replicas int) *store {
	prefix := "_JETBRIDGE." + eventStream + ".state."
	name := eventStream + "_STATE"
	stream, events := natsio.NewStream(js, name, callTimeout), natsio.NewStream(js, eventStream, callTimeout)
	return &store{js: js, prefix: prefix, stream: stream, events: events, config: jetstream.StreamConfig{
		Name:        name,
		Description: "The state that jetbridge folded from the stream " + eventStream,
		Subjects:    []string{prefix + "*"},
		Storage:     jetstream.FileStorage,
		Replicas:    max(replicas, 1),
	}}
}

// open creates the stream if need be, and checks its configuration and its leader.
// A replicated stream is checked at every call, because its leader may have been cut off.
func (s *store) open(ctx context.Context) error {
	if !s.js.Conn().IsConnected() {
		return natsio.ErrDisconnected
	}
	if time.Now().UnixNano() < s.reopenAt.Load() {
		return nil
	}
	info, err := s.stream.EnsureShare(ctx, s.config, natsio.Share{Events: s.events, Divisor: 2, MinBytes: minStreamBytes}, s.adjust)
	if err != nil {
		return fmt.Errorf("open the stream %s: %w", s.config.Name, err)
	}
	if info.Config.Replicas <= 1 {
		s.reopenAt.Store(time.Now().Add(reopenEvery).UnixNano())
	}
	return nil
}

// adjust refuses a stream that cannot hold the journals, and turns off Direct Get on one that can.
func (s *store) adjust(found *jetstream.StreamConfig) error {
	switch {
	case !slices.Equal(found.Subjects, s.config.Subjects):
		return errors.New("it belongs to something else; rename it, or change stream.name")
	case found.MaxAge > 0 || found.MaxMsgs > 0 || found.MaxMsgsPerSubject > 0 || found.MaxBytes > 0 && found.Discard != jetstream.DiscardNew:
		return errors.New("it has a limit that would remove state; take the limit off")
	case found.Retention != jetstream.LimitsPolicy:
		return errors.New("its retention policy would remove state; create it with limits retention")
	}
	found.AllowDirect = false // With it, a read behind a leaf node would begin with a Direct Get.
	return nil
}

// last returns the newest message of a journal, or none. Each visit to the store begins with it.
func (s *store) last(ctx context.Context, topic string) (message, error) {
	if err := s.open(ctx); err != nil {
		return message{}, err
	}
	s.recordLifetime(ctx, false)
	return s.decode(s.stream.Last(ctx, s.prefix+topic))
}

// next returns the first message of a journal at or after a sequence, or none.
func (s *store) next(ctx context.Context, topic string, seq uint64) (message, error) {
	return s.decode(s.stream.Next(ctx, seq, s.prefix+topic))
}

func (s *store) decode(m natsio.Message, found bool, err error) (message, error) {
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		s.reopenAt.Store(0)
		return message{}, errBroken
	}
	if !found {
		return message{}, err
	}
	return decodeMessage(m.Seq, m.Body)
}

// messages ranges over a journal from one sequence through another. It yields errBroken if there is no message at through.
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
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	ack, err := s.js.Publish(ctx, s.prefix+topic, data, jetstream.WithExpectLastSequencePerSubject(after), jetstream.WithExpectStream(s.config.Name))
	switch {
	case natsio.IsConflict(err):
		return 0, errFenced
	case natsio.IsFull(err):
		return 0, fmt.Errorf("the stream %s is full; raise its max_bytes: %w", s.config.Name, err)
	case err != nil:
		return 0, err
	}
	return ack.Sequence, nil
}

// purge removes a journal's messages below a sequence.
func (s *store) purge(ctx context.Context, topic string, below uint64) error {
	return s.stream.Purge(ctx, s.prefix+topic, below)
}

// partBytes leaves room under max_payload for the header, and for the base64 in which a read returns the message.
func (s *store) partBytes() int {
	return int(min(max(s.js.Conn().MaxPayload()/2, 256), maxPartBytes))
}
