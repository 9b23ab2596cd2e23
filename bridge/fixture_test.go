package bridge_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
	"github.com/jetbridge/jetbridge/jetstream"
)

func TestMain(m *testing.M) {
	suite.Parallel(8)
	goleak.VerifyTestMain(m)
}

const (
	patience = time.Minute
	change   = `{"type":"t","key":"k","value":1,"headers":{"operation":"insert"}}`
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	streams atomic.Int32
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
	Context() context.Context
}

func ok(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func eventually(t tester, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// fixture is a running bridge on a stream of its own.
type fixture struct {
	t      tester
	bridge *bridge.Bridge
	js     natsjs.JetStream
	stream natsjs.Stream
	name   string
}

func start(t tester, nc *nats.Conn, opts bridge.Options, stateTopics ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, name: fmt.Sprintf("s%d", streams.Add(1))}
	log, err := jetstream.New(nc, jetstream.Options{Name: f.name, SubjectPrefix: f.name, FirstID: 1, Logger: quiet})
	ok(t, err)
	f.bridge = run(t, log, opts, stateTopics...)
	f.js, err = natsjs.New(nc)
	ok(t, err)
	f.stream, err = f.js.Stream(t.Context(), f.name)
	ok(t, err)
	return f
}

func run(t tester, log bridge.Log, opts bridge.Options, stateTopics ...string) *bridge.Bridge {
	t.Helper()
	opts.Logger = quiet
	if opts.Topics == nil {
		opts.Topics = []bridge.Topic{{Name: "a", Reach: bridge.Published}, {Name: "b", Reach: bridge.Published}}
	}
	for i, topic := range opts.Topics {
		opts.Topics[i].State = topic.State || slices.Contains(stateTopics, topic.Name)
	}
	b, err := bridge.New(log, opts)
	ok(t, err)
	done := make(chan error)
	ctx := t.Context()
	go func() { done <- b.Run(ctx) }()
	t.Cleanup(func() { ok(t, <-done) })
	eventually(t, "the bridge to be ready", func() bool { return b.Ready() == nil })
	return b
}

// publish stores a message. header alternates names and values.
func (f *fixture) publish(subject, body string, header ...string) uint64 {
	f.t.Helper()
	m := nats.NewMsg(f.name + "." + subject)
	m.Data = []byte(body)
	for i := 0; i < len(header); i += 2 {
		m.Header.Add(header[i], header[i+1])
	}
	ack, err := f.js.PublishMsg(f.t.Context(), m)
	ok(f.t, err)
	return ack.Sequence
}

func (f *fixture) awaitPosition(id uint64) {
	f.t.Helper()
	eventually(f.t, "the follower", func() bool { return f.bridge.Stats().Position.ID >= id })
}

// reader takes from a session only when asked, so one that is not asked has stalled.
type reader struct {
	*bridge.Session
	t     tester
	woken chan struct{}
	more  bool
	items []bridge.Item
}

func open(t tester, core *bridge.Bridge, c access.Caller) *reader {
	t.Helper()
	return openOn(t, core, "", c)
}

func openOn(t tester, core *bridge.Bridge, stream string, c access.Caller) *reader {
	t.Helper()
	r := &reader{t: t, woken: make(chan struct{}, 1)}
	var err error
	r.Session, err = core.Open(t.Context(), stream, c, bridge.Peer{}, func() {
		select {
		case r.woken <- struct{}{}:
		default:
		}
	})
	ok(t, err)
	t.Cleanup(r.Close)
	return r
}

func sub(topic, subj string) *bridge.Subscription {
	return &bridge.Subscription{Filter: subject.Filter{Topic: topic, Subject: subj}}
}

func (r *reader) try(since *uint64, subs ...*bridge.Subscription) error {
	return r.Subscribe(r.t.Context(), bridge.Request{Subs: subs, AllOrNone: true, Resume: bridge.Resume{Since: since, Asked: time.Now()}})
}

func (r *reader) subscribe(since *uint64, subs ...*bridge.Subscription) {
	r.t.Helper()
	ok(r.t, r.try(since, subs...))
}

// next waits for an item. It calls Next only when the session has said to, so a lost wake-up shows.
func (r *reader) next() bridge.Item {
	r.t.Helper()
	for len(r.items) == 0 {
		if !r.more {
			select {
			case <-r.woken:
			case <-time.After(2 * patience):
				r.t.Fatalf("the session has nothing more")
			}
		}
		r.items, r.more = r.Next(nil)
	}
	item := r.items[0]
	r.items = r.items[1:]
	return item
}

func (r *reader) expect(kind bridge.ItemKind) bridge.Item {
	r.t.Helper()
	item := r.next()
	if item.Kind != kind {
		r.t.Fatalf("want an item of kind %d, got %+v", kind, item)
	}
	return item
}

// eventsThrough returns the ids that are delivered until a ping's cursor reaches an id.
func (r *reader) eventsThrough(id uint64) (ids []uint64) {
	r.t.Helper()
	for r.Ping(); ; {
		switch item := r.next(); {
		case item.Kind == bridge.Delivered:
			ids = append(ids, item.Event.ID)
		case item.Kind != bridge.Ping:
			r.t.Fatalf("want events, got %+v", item)
		case item.ID >= id:
			return ids
		default:
			time.Sleep(time.Millisecond)
			r.Ping()
		}
	}
}
