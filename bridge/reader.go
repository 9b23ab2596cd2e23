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
// after since, or from now if that is nil. No access rule applies: the reader
// gets every event, whatever the topic's reach and the event's audience.
//
// It fails while the topic's stream is not being followed. ctx bounds only the call, so close
// the reader after use.
func (b *Bridge) Subscribe(ctx context.Context, topic, subj string, since *Position) (*Reader, error) {
	filter := subject.Filter{Topic: topic, Subject: subj}
	t, err := b.Catalog().Find(filter)
	if err != nil {
		return nil, err
	}
	r := &Reader{woken: make(chan struct{}, 1)}
	operator := access.Caller{Credential: &access.Credential{Operator: true}}
	if r.session, err = b.Open(ctx, t.Stream, operator, Peer{Transport: "go"}, r.wake); err != nil {
		return nil, err
	}
	r.epoch = r.session.Epoch()
	request := Request{Subs: []*Subscription{{Filter: filter}}, Resume: Resume{Asked: time.Now()}, AllOrNone: true}
	if since != nil {
		request.Since, request.Epoch, request.Proof = &since.ID, since.Epoch, since.Proof
	}
	if err := r.session.Subscribe(ctx, request); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) wake() { wait.Signal(r.woken) }

// Next waits for the next event, through any outage of NATS. Call it from one
// goroutine at a time. It can be called again after [ErrTruncated], and after the
// error of ctx. Any other error is final: the bridge has stopped, or Close was called.
func (r *Reader) Next(ctx context.Context) (Event, error) {
	for r.err == nil {
		if len(r.items) == 0 {
			if err := wait.For(ctx, r.woken); err != nil {
				return Event{}, err
			}
			var more bool
			if r.items, more = r.session.Next(nil); more {
				r.wake()
			}
			r.session.Wrote()
			continue
		}
		item := r.items[0]
		r.items = r.items[1:]
		switch {
		case item.Kind == Delivered:
			return r.eventOf(item.Event)
		case item.Truncated:
			return Event{}, ErrTruncated
		case item.Kind == Replaced:
			r.epoch = item.Resume.Epoch
		case item.Kind == Ended:
			r.err = item.Why
		}
	}
	return Event{}, r.err
}

func (r *Reader) eventOf(e *event.Event) (Event, error) {
	var fields struct {
		OccurredAt string          `json:"occurred_at"`
		Data       json.RawMessage `json:"data"`
	}
	r.err = json.Unmarshal(e.JSON, &fields)
	return Event{Position{Epoch: r.epoch, ID: e.ID, Proof: event.ProofOf(e.ID, e.Stored)}, e.Topic, e.Subject, fields.OccurredAt, fields.Data}, r.err
}

// Close ends the subscription. It may be called from any goroutine, and more than once.
func (r *Reader) Close() {
	r.session.End(errReaderClosed)
	r.session.Close()
}
