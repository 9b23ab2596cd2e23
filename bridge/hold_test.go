package bridge_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/jetstream"
)

// stallingStore has no records. While stalled, it cannot confirm that.
type stallingStore struct {
	access.Store
	stalled atomic.Bool
}

func (s *stallingStore) Current() bool { return !s.stalled.Load() }

func (s *stallingStore) AwaitCurrent(context.Context) error {
	if s.stalled.Load() {
		return errors.New("stalled")
	}
	return nil
}

func (*stallingStore) Lookup(string, port.Filter) ([]port.Filter, []access.Revocation) {
	return nil, nil
}

func startWithStore(t *testing.T, nc *nats.Conn, store access.Store) *fixture {
	f := &fixture{t: t, name: "held", js: must(natsjs.New(nc))}
	log := must(jetstream.New(nc, jetstream.Options{Name: f.name, SubjectPrefix: f.name, Logger: quiet}))
	cat := must(catalog.New([]catalog.Topic{{Name: "a", Reach: catalog.Published}}, catalog.Limits{MaxEventBytes: 1 << 10, MaxEventDepth: 8}))
	f.hub = session.NewHub(session.Options{
		Catalog: cat, Guard: access.NewGuard(access.Options{Catalog: cat, Store: store}), Streams: []session.Source{{Log: log.Port(port.Key{})}},
		CacheBytes: 1 << 20, MaxSubscriptions: 10, MaxConnections: 10, MaxConnectionsPerIdentity: 10, Logger: quiet,
	})
	done := make(chan error)
	go func() { done <- f.hub.Run(t.Context()) }()
	t.Cleanup(func() { ok(t, <-done) })
	eventually(t, "the bridge to be ready", func() bool { return f.hub.Feed("").Ready() == nil })
	return f
}

func TestSignedInReadersAreHeldWhileRevocationsAreUnconfirmed(t *testing.T) {
	t.Parallel()
	store := new(stallingStore)
	f := startWithStore(t, natstest.Start(t).Connect(t), store)
	subscribed := func(c access.Caller, since *uint64) *reader {
		r := open(t, f.hub, c)
		r.subscribe(since, sub("a", ""))
		r.expect(session.Subscribed)
		return r
	}
	ann := access.Caller{Identity: "ann"}
	live, anonymous := subscribed(ann, nil), subscribed(access.Caller{}, nil)
	early := f.publish("a", change)
	live.expect(session.Delivered)

	store.stalled.Store(true)
	late := f.publish("a", change)
	if got := anonymous.eventsThrough(late); !slices.Equal(got, []uint64{early, late}) {
		t.Errorf("the anonymous reader got %v", got)
	}
	replaying := subscribed(ann, new(uint64(0)))
	replaying.expect(session.Delivered)
	for _, r := range []*reader{live, replaying} {
		for range 3 { // Pings go on, and their cursor does not pass what is held.
			time.Sleep(10 * time.Millisecond)
			if r.Ping(); r.expect(session.Ping).ID != early {
				t.Fatal("the cursor passed a held event")
			}
		}
	}
	if f.hub.Guard().WithPermit(t.Context(), ann, port.Filter{Topic: "a"}, func(*access.Permit) error { return nil }) == nil {
		t.Error("a read was answered")
	}

	store.stalled.Store(false)
	for _, r := range []*reader{live, replaying} {
		if id := r.expect(session.Delivered).Event.ID; id != late {
			t.Errorf("after the stall came event %d", id)
		}
	}
}

func TestTheLastCursorDoesNotPassAnEventThatWasDropped(t *testing.T) {
	t.Parallel()
	f := startWithStore(t, natstest.Start(t).Connect(t), new(stallingStore))
	idle, unread := open(t, f.hub, access.Caller{}), open(t, f.hub, access.Caller{})
	idle.subscribe(nil, sub("a", "quiet"))
	unread.subscribe(nil, sub("a", "busy"))
	f.publish("a.other", change)
	queued := f.publish("a.busy", change)
	f.awaitPosition(f.publish("a.other", change))
	for r, want := range map[*reader]uint64{idle: queued + 1, unread: queued - 1} {
		r.End(session.ErrRestarting)
		if r.expect(session.Subscribed); r.expect(session.Ended).ID != want {
			t.Errorf("the last cursor is not %d", want)
		}
	}
}
