package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/jetstream"
)

func TestANarrowResumeReadsOnlyItsOwnEvents(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{Topics: reaches, CacheBytes: 1 << 20})
	var many []*bridge.Subscription
	var ofMany []uint64
	for i := range 40 {
		many, ofMany = append(many, sub("news", strconv.Itoa(39-i))), append(ofMany, f.publish("news."+strconv.Itoa(i), change))
	}
	anns := f.publish("mail", change, "Jetbridge-Audience", "ann")
	f.publish("mail.x", change, "Jetbridge-Audience", "bob")
	annsToo := f.publish("mail.x", change, "Jetbridge-Audience", "ann")
	own := f.publish("inbox.ann", change)
	f.fill(20_000, "alerts")
	head := f.bridge.Stats().Position.ID

	for name, c := range map[string]struct {
		identity string
		subs     []*bridge.Subscription
		want     []uint64
	}{
		"one subject":                 {"", []*bridge.Subscription{sub("news", "7")}, ofMany[7:8]},
		"many subjects on one cursor": {"", many, ofMany},
		"an audience":                 {"ann", []*bridge.Subscription{sub("mail", "")}, []uint64{anns, annsToo}},
		"an owner":                    {"ann", []*bridge.Subscription{sub("inbox", "")}, []uint64{own}},
		"an owner named *":            {"*", []*bridge.Subscription{sub("inbox", "")}, nil},
		"an owner with a space":       {"a b..c", []*bridge.Subscription{sub("inbox", "")}, nil},
	} {
		before := f.bridge.Stats().LogReads
		r := open(t, f.bridge, access.Caller{Identity: c.identity})
		r.subscribe(new(uint64(0)), c.subs...)
		for range c.subs {
			r.expect(bridge.Subscribed)
		}
		// Reading everything would take 18 pages. One read is for losses of the whole topic.
		if got, reads := r.eventsThrough(head), int(f.bridge.Stats().LogReads-before); !slices.Equal(got, c.want) || reads > len(c.subs)+1 {
			t.Errorf("%s: got %v in %d reads", name, got, reads)
		}
	}
}

func TestADeletedMessageCostsNoScanAndEvictsOnlyItself(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{CacheBytes: 1 << 20})
	f.fill(10_000, "b")
	kept, deleted := f.publish("a.x", change), f.publish("a.x", change)
	f.fill(10, "b")
	ok(t, f.stream.DeleteMsg(t.Context(), 5))
	ok(t, f.stream.DeleteMsg(t.Context(), deleted))
	before := f.bridge.Stats()

	for i, since := range []uint64{20, 30, deleted} {
		ok(t, f.stream.Purge(t.Context(), natsjs.WithPurgeSequence(uint64(2+2*i)))) // Retention moves.
		r := open(t, f.bridge, access.Caller{})
		r.subscribe(&since, sub("a", "x"))
		truncated := r.expect(bridge.Subscribed).Truncated
		if got := r.eventsThrough(before.Position.ID); truncated != (since < deleted) || truncated != slices.Equal(got, []uint64{kept}) {
			t.Errorf("from %d: truncated %t, then %v", since, truncated, got)
		}
	}
	if now := f.bridge.Stats(); now.LogReads-before.LogReads > 2 || now.CacheBytes < before.CacheBytes-1000 {
		t.Errorf("%d reads of the log, and the cache went from %d to %d bytes", now.LogReads-before.LogReads, before.CacheBytes, now.CacheBytes)
	}
}

// wrappedLog lets a test stand between the bridge and its stream.
type wrappedLog struct {
	bridge.Log
	beforeFiltered func(context.Context)
	afterFiltered  func(*bridge.Page)
	cannotList     bool
}

func (l wrappedLog) ReadMatching(ctx context.Context, f subject.Filter, after, through uint64, maxBytes int) (bridge.Page, error) {
	if l.beforeFiltered != nil {
		l.beforeFiltered(ctx)
	}
	page, err := l.Log.ReadMatching(ctx, f, after, through, maxBytes)
	if l.afterFiltered != nil {
		l.afterFiltered(&page)
	}
	return page, err
}

func (l wrappedLog) ListHoles(ctx context.Context) (bridge.Bounds, []uint64, error) {
	b, ids, err := l.Log.ListHoles(ctx)
	if l.cannotList {
		ids = nil
	}
	return b, ids, err
}

func startWrapped(t *testing.T, cacheBytes int64, log wrappedLog) *fixture {
	nc := natstest.Start(t).Connect(t)
	f := &fixture{t: t, name: "wrapped", js: must(natsjs.New(nc))}
	log.Log = must(jetstream.New(nc, jetstream.Options{Name: f.name, SubjectPrefix: f.name, FirstID: 1, Logger: quiet}))
	f.bridge = run(t, log, bridge.Options{CacheBytes: cacheBytes})
	f.stream = must(f.js.Stream(t.Context(), f.name))
	return f
}

func TestWithTooManyHolesToListAResumeIsStillTold(t *testing.T) {
	t.Parallel()
	f := startWrapped(t, 1, wrappedLog{cannotList: true})
	f.fill(3000, "a.x", "b")
	ok(t, f.stream.DeleteMsg(t.Context(), 2001))
	for since, want := range map[uint64]int{0: 1499, 2000: 499, 2001: 499} {
		r := open(t, f.bridge, access.Caller{})
		r.subscribe(&since, sub("a", "x"))
		truncated := r.expect(bridge.Subscribed).Truncated
		if got := r.eventsThrough(3000); truncated != (since < 2001) || len(got) != want || slices.Contains(got, 2001) {
			t.Errorf("from %d: truncated %t, then %d events", since, truncated, len(got))
		}
	}
	for limit, want := range map[int]bool{499: false, 500: true} {
		q := bridge.HistoryQuery{Filter: subject.Filter{Topic: "a", Subject: "x"}, MaySee: access.Viewer{}.MaySee, Limit: limit}
		if got := must(f.bridge.Feed("").History(t.Context(), q)); got.Truncated != want || len(got.Events) != limit {
			t.Errorf("the newest %d: truncated %t, %d events", limit, got.Truncated, len(got.Events))
		}
	}
}

// A deposed leader says "not found" of a message that it never got.
func TestAPageIsReadAgainIfItLacksAMessageThatWasNotRemoved(t *testing.T) {
	t.Parallel()
	var lied atomic.Bool
	f := startWrapped(t, 1, wrappedLog{afterFiltered: func(p *bridge.Page) {
		p.Absent = []uint64{2001}
		if i := slices.IndexFunc(p.Messages, func(m event.Message) bool { return m.ID == 1001 }); i >= 0 && !lied.Swap(true) {
			p.Messages, p.Absent = slices.Delete(p.Messages, i, i+1), []uint64{1001, 2001}
		}
	}})
	f.fill(3000, "a.x", "b")
	ok(t, f.stream.DeleteMsg(t.Context(), 2001))
	r := open(t, f.bridge, access.Caller{})
	r.subscribe(new(uint64(0)), sub("a", "x"))
	r.expect(bridge.Subscribed)
	if got := r.eventsThrough(3000); !lied.Load() || len(got) != 1499 {
		t.Errorf("got %d events; the log lied: %t", len(got), lied.Load())
	}
}

func TestACrowdFarBehindDelaysNoShortResumeNorTheState(t *testing.T) {
	t.Parallel()
	f := startWrapped(t, 1<<20, wrappedLog{beforeFiltered: func(ctx context.Context) { <-ctx.Done() }})
	f.fill(72_000, "b")
	for i := range 20 {
		r := open(t, f.bridge, access.Caller{})
		r.subscribe(new(uint64(i)), sub("a", fmt.Sprint(i)))
		r.expect(bridge.Subscribed) // Its read of the log now hangs.
	}
	short := open(t, f.bridge, access.Caller{})
	short.subscribe(new(uint64(67_000)), sub("b", ""))
	short.expect(bridge.Subscribed)
	if got := short.eventsThrough(72_000); len(got) != 5000 {
		t.Errorf("got %d events", len(got))
	}
	if span := must(f.bridge.Feed("").Tail(event.Position{Epoch: f.bridge.Stats().Position.Epoch, ID: 1}).Next(t.Context())); span.Events[0].ID != 2 {
		t.Errorf("the tail began at %d", span.Events[0].ID)
	}
}

// outageLog is a log whose bounds can be out of reach.
type outageLog struct {
	wrappedLog
	down *atomic.Bool
}

func (l outageLog) Bounds(ctx context.Context) (bridge.Bounds, error) {
	if l.down.Load() {
		return bridge.Bounds{}, errors.New("out of reach")
	}
	return l.Log.Bounds(ctx)
}

func TestAfterAStallASlowReaderGetsNothingThatWasRemovedMeanwhile(t *testing.T) {
	t.Parallel()
	nc := natstest.Start(t).Connect(t)
	f, down := &fixture{t: t, name: "stalled", js: must(natsjs.New(nc))}, new(atomic.Bool)
	log := must(jetstream.New(nc, jetstream.Options{Name: f.name, SubjectPrefix: f.name, FirstID: 1, Logger: quiet}))
	f.bridge = run(t, outageLog{wrappedLog{Log: log}, down}, bridge.Options{})
	f.stream = must(f.js.Stream(t.Context(), f.name))
	f.fill(6, "a")
	r := open(t, f.bridge, access.Caller{})
	r.subscribe(new(uint64(0)), sub("a", "")) // It reads nothing yet.

	down.Store(true)
	time.Sleep(3100 * time.Millisecond)
	ok(t, f.stream.Purge(t.Context(), natsjs.WithPurgeSequence(3)))
	ok(t, f.stream.DeleteMsg(t.Context(), 4))
	r.expect(bridge.Subscribed)
	down.Store(false)
	var got []string
	for len(got) < 4 {
		if item := r.next(); item.Truncated {
			got = append(got, "truncated")
		} else {
			got = append(got, fmt.Sprint(item.Event.ID))
		}
	}
	// The notice covers the hole too, which is below its head.
	if want := "[truncated 3 5 6]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestACrowdOfShortResumesDoesNotDelayTheState(t *testing.T) {
	t.Parallel()
	hang := func(ctx context.Context) { <-ctx.Done() }
	f := startWrapped(t, 1, wrappedLog{beforeFiltered: hang})
	f.fill(100, "b")
	for i := range 20 {
		r := open(t, f.bridge, access.Caller{})
		r.subscribe(new(uint64(i)), sub("a", fmt.Sprint(i)))
		r.expect(bridge.Subscribed) // Its read of the log now hangs, or waits behind one that does.
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	span, err := f.bridge.Feed("").Tail(event.Position{Epoch: f.bridge.Stats().Position.Epoch, ID: 1}).Next(ctx)
	if ok(t, err); span.Events[0].ID != 2 {
		t.Errorf("the tail began at %d", span.Events[0].ID)
	}
}
