package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// ErrTruncated says that a subscription has missed events. Read your data again, and
// then go on calling [Reader.Next].
var ErrTruncated = errors.New("the subscription is truncated: it has missed events")

var errReaderClosed = refusal.New(refusal.Unavailable, "the subscription is closed")

// Event is an event as a [Reader] receives it.
type Event struct {
	// Position is where to resume once the event has been handled.
	Position Position
	Topic    string
	// Subject is empty if the event has none.
	Subject string
	// OccurredAt is the producer's time for the event, or else when it was stored.
	// It is RFC 3339 text in UTC, as a time.Time cannot hold a leap second.
	OccurredAt string
	// Data is the producer's message.
	Data json.RawMessage
}

// Reader reads events inside the process. It counts as one connection. A slow
// one delays no other, and loses nothing while the stream retains it.
type Reader struct {
	session *Session
	woken   chan struct{}
	items   []Item
	epoch   string
	err     error
}

// Subscribe reads a subject of a topic, or all of it if subject is empty. It starts
// after since, or from now if that is nil. No access rule applies: the subscription
// gets every event, whatever the topic's reach and the event's audience.
//
// It fails while the bridge is not [Bridge.Ready]. ctx bounds only the call, so close
// the subscription after use.
func (b *Bridge) Subscribe(ctx context.Context, topic, subj string, since *Position) (*Reader, error) {
	filter := subject.Filter{Topic: topic, Subject: subj}
	t, err := b.Catalog().Find(filter)
	if err != nil {
		return nil, err
	}
	s := &Reader{woken: make(chan struct{}, 1)}
	operator := access.Caller{Credential: &access.Credential{Operator: true}}
	if s.session, err = b.Open(ctx, t.Stream, operator, Peer{Transport: "go"}, s.wake); err != nil {
		return nil, err
	}
	s.epoch = s.session.Epoch()
	r := Request{Subs: []*Subscription{{Filter: filter}}, Resume: Resume{Asked: time.Now()}, AllOrNone: true}
	if since != nil {
		r.Since, r.Epoch, r.Proof = &since.ID, since.Epoch, since.Proof
	}
	if err := s.session.Subscribe(ctx, r); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Reader) wake() { wait.Signal(s.woken) }

// Next waits for the next event, through any outage of NATS. Call it from one
// goroutine at a time. It can be called again after [ErrTruncated], and after the
// error of ctx. Any other error is final: the bridge has stopped, or Close was called.
func (s *Reader) Next(ctx context.Context) (Event, error) {
	for s.err == nil {
		if len(s.items) == 0 {
			if err := wait.For(ctx, s.woken); err != nil {
				return Event{}, err
			}
			var more bool
			if s.items, more = s.session.Next(nil); more {
				s.wake()
			}
			s.session.Wrote()
			continue
		}
		item := s.items[0]
		s.items = s.items[1:]
		switch {
		case item.Kind == Delivered:
			return s.eventOf(item.Event)
		case item.Truncated:
			return Event{}, ErrTruncated
		case item.Kind == Replaced:
			s.epoch = item.Resume.Epoch
		case item.Kind == Ended:
			s.err = item.Why
		}
	}
	return Event{}, s.err
}

func (s *Reader) eventOf(e *event.Event) (Event, error) {
	var fields struct {
		OccurredAt string          `json:"occurred_at"`
		Data       json.RawMessage `json:"data"`
	}
	s.err = json.Unmarshal(e.JSON, &fields)
	return Event{Position{Epoch: s.epoch, ID: e.ID, Proof: event.ProofOf(e.ID, e.Stored)}, e.Topic, e.Subject, fields.OccurredAt, fields.Data}, s.err
}

// Close ends the subscription. It may be called from any goroutine, and more than once.
func (s *Reader) Close() {
	s.session.End(errReaderClosed)
	s.session.Close()
}
