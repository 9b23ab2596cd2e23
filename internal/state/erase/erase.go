// Package erase removes a subject's events from the stream, from the state and from
// every bridge's memory.
package erase

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/nats/peers"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// timeout limits one erasure, which may compact a large state.
	timeout = 5 * time.Minute
	// requestTimeout limits one request to NATS.
	requestTimeout = 30 * time.Second
	// resetsAtOnce limits the resets that wait for their acknowledgement.
	resetsAtOnce = 32
)

var resetBody = []byte(`{"headers":{"control":"reset"}}`)

// Stream is an event stream, with the parts of the bridge that hold copies of its events.
type Stream struct {
	Name string
	// Managed is false for an adopted stream, which the bridge never changes.
	Managed  bool
	Subjects *subject.Map
	Feed     Feed
	State    State
}

// Feed is the bridge's cache of a stream.
type Feed interface {
	Head(context.Context) (event.Position, error)
	// DropRemoved forgets the messages that the stream no longer holds.
	DropRemoved(context.Context) error
}

// State is the state of a stream's topics. Each method covers every event that was
// acknowledged before the call. A topic that keeps no state has no subjects and no journal.
type State interface {
	// Selected lists the subjects that the state holds, of those that a filter selects.
	Selected(context.Context, subject.Filter) ([]string, error)
	// AwaitJournals returns once the journal of every topic has those events.
	AwaitJournals(context.Context) error
	// EraseHistory removes from the journal the values that are no longer current, and
	// the names of the selected subjects that are empty.
	EraseHistory(context.Context, subject.Filter) error
}

// Options configure an [Eraser].
type Options struct {
	Streams []Stream
	// Notifications is the NATS subject on which the bridges notify each other.
	Notifications string
	// Others erase what is kept of a subject outside the streams and the state. They run last, in order.
	Others []func(context.Context, subject.Filter) error
	Logger *slog.Logger
}

// Eraser is safe for concurrent use.
type Eraser struct {
	js      jetstream.JetStream
	opts    Options
	notices peers.Channel[notice]
	streams map[string]*stream
}

type stream struct {
	Stream
	// purged holds a value while the feed has yet to drop what was purged.
	purged chan struct{}
}

// New returns an eraser. It does no I/O.
func New(js jetstream.JetStream, opts Options) *Eraser {
	e := &Eraser{js: js, opts: opts, notices: peers.Channel[notice]{Conn: js.Conn(), Subject: opts.Notifications}, streams: map[string]*stream{}}
	for _, s := range opts.Streams {
		e.streams[s.Name] = &stream{Stream: s, purged: make(chan struct{}, 1)}
	}
	return e
}

// Erase removes the events of a subject or a pattern that were acknowledged before the
// call. Events that arrive while it publishes the resets may leave the stream too.
// After an error it can be called again. Every error is a *refusal.Error, or comes from Others.
func (e *Eraser) Erase(ctx context.Context, streamName string, f subject.Filter) error {
	s := e.streams[streamName]
	if !s.Managed {
		quoted := "'" + strings.ReplaceAll(s.Subjects.ToNATS(f.Topic, f.Subject), "'", `'\''`) + "'"
		return refusal.New(refusal.Invalid, "the stream %s is adopted, and the bridge never changes it; remove the events with: nats stream purge %s --subject %s", s.Name, s.Name, quoted)
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := e.erase(bounded, s, f); err != nil {
		return e.toRefusal(s, f, err)
	}
	for _, erase := range e.opts.Others {
		if err := erase(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

// Holds reports whether the stream or the state has something that a filter selects. Every error is a *refusal.Error.
func (e *Eraser) Holds(ctx context.Context, streamName string, f subject.Filter) (bool, error) {
	s := e.streams[streamName]
	subjects, err := s.State.Selected(ctx, f)
	held := len(subjects) > 0
	if err == nil && !held {
		_, held, err = natsio.NewStream(e.js, s.Name, requestTimeout).Next(ctx, 1, s.Subjects.ToNATS(f.Topic, f.Subject))
	}
	return held, e.toRefusal(s, f, err)
}

// toRefusal turns an error into a refusal for the caller. It logs the details that the refusal leaves out.
func (e *Eraser) toRefusal(s *stream, f subject.Filter, err error) error {
	if err == nil {
		return nil
	}
	if why, ok := errors.AsType[*refusal.Error](err); ok {
		return why
	}
	// The subject may itself be what must be erased, so it is not logged.
	e.opts.Logger.Warn("cannot erase a subject", "stream", s.Name, "topic", f.Topic, "error", err)
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.New(refusal.Unavailable, "the erasure is not finished, because NATS answered %q; send it again", api.Description)
	}
	return refusal.New(refusal.Unavailable, "the erasure is not finished; send it again, or see the bridge's log")
}

func (e *Eraser) erase(ctx context.Context, s *stream, f subject.Filter) error {
	head, err := s.Feed.Head(ctx)
	if err != nil {
		return err
	}
	subjects, err := s.State.Selected(ctx, f)
	if err != nil {
		return err
	}
	lastReset, err := e.reset(ctx, s, f.Topic, subjects)
	if err != nil {
		return err
	}
	// A purge leaves gaps, and a journal that had yet to pass one would become incomplete.
	if err := s.State.AwaitJournals(ctx); err != nil {
		return err
	}
	// The resets are purged too, because their NATS subject may itself be personal data, such as a user's address.
	through := max(head.ID, lastReset)
	if err := natsio.NewStream(e.js, s.Name, requestTimeout).Purge(ctx, s.Subjects.ToNATS(f.Topic, f.Subject), through+1); err != nil {
		return err
	}
	if err := e.dropEverywhere(ctx, s); err != nil {
		return err
	}
	return s.State.EraseHistory(ctx, f)
}

// reset empties subjects, for the state and for its readers. It returns the highest id that it published.
func (e *Eraser) reset(ctx context.Context, s *stream, topic string, subjects []string) (last uint64, _ error) {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(resetsAtOnce)
	for _, subject := range subjects {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			ack, err := e.js.Publish(ctx, s.Subjects.ToNATS(topic, subject), resetBody, jetstream.WithExpectStream(s.Name))
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				last = max(last, ack.Sequence)
			}
			return err
		})
	}
	err := group.Wait()
	return last, err
}
