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

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/subject"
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

func (*stallingStore) Lookup(string, subject.Filter) ([]subject.Filter, []access.Revocation) {
	return nil, nil
}

func startWithStore(t *testing.T, nc *nats.Conn, store access.Store) *fixture {
	f := &fixture{t: t, name: "held", js: must(natsjs.New(nc))}
	log := must(jetstream.New(nc, jetstream.Options{Name: f.name, SubjectPrefix: f.name, FirstID: 1, Logger: quiet}))
	f.bridge = must(bridge.New(log, bridge.Options{Topics: []bridge.Topic{{Name: "a", Reach: bridge.Published}}, Grants: store, Logger: quiet}))
	done := make(chan error)
	go func() { done <- f.bridge.Run(t.Context()) }()
	t.Cleanup(func() { ok(t, <-done) })
	eventually(t, "the bridge to be ready", func() bool { return f.bridge.Feed("").Ready() == nil })
	return f
}

func TestSignedInReadersAreHeldWhileRevocationsAreUnconfirmed(t *testing.T) {
	t.Parallel()
	store := new(stallingStore)
	f := startWithStore(t, natstest.Start(t).Connect(t), store)
	subscribed := func(c access.Caller, since *uint64) *reader {
		r := open(t, f.bridge, c)
		r.subscribe(since, sub("a", ""))
		r.expect(bridge.Subscribed)
		return r
	}
	ann := access.Caller{Identity: "ann"}
	live, anonymous := subscribed(ann, nil), subscribed(access.Caller{}, nil)
	early := f.publish("a", change)
	live.expect(bridge.Delivered)

	store.stalled.Store(true)
	late := f.publish("a", change)
	if got := anonymous.eventsThrough(late); !slices.Equal(got, []uint64{early, late}) {
		t.Errorf("the anonymous reader got %v", got)
	}
	replaying := subscribed(ann, new(uint64(0)))
	replaying.expect(bridge.Delivered)
	for _, r := range []*reader{live, replaying} {
		for range 3 { // Pings go on, and their cursor does not pass what is held.
			time.Sleep(10 * time.Millisecond)
			if r.Ping(); r.expect(bridge.Ping).ID != early {
				t.Fatal("the cursor passed a held event")
			}
		}
	}
	if f.bridge.Guard().WithPermit(t.Context(), ann, subject.Filter{Topic: "a"}, func(*access.Permit) error { return nil }) == nil {
		t.Error("a read was answered")
	}

	store.stalled.Store(false)
	for _, r := range []*reader{live, replaying} {
		if id := r.expect(bridge.Delivered).Event.ID; id != late {
			t.Errorf("after the stall came event %d", id)
		}
	}
}

func TestTheLastCursorDoesNotPassAnEventThatWasDropped(t *testing.T) {
	t.Parallel()
	f := startWithStore(t, natstest.Start(t).Connect(t), new(stallingStore))
	idle, unread := open(t, f.bridge, access.Caller{}), open(t, f.bridge, access.Caller{})
	idle.subscribe(nil, sub("a", "quiet"))
	unread.subscribe(nil, sub("a", "busy"))
	f.publish("a.other", change)
	queued := f.publish("a.busy", change)
	f.awaitPosition(f.publish("a.other", change))
	for r, want := range map[*reader]uint64{idle: queued + 1, unread: queued - 1} {
		r.End(bridge.ErrRestarting)
		if r.expect(bridge.Subscribed); r.expect(bridge.Ended).ID != want {
			t.Errorf("the last cursor is not %d", want)
		}
	}
}
