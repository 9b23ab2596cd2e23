package bridge_test

import (
	"context"
	"strings"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

// fill publishes n changes, to each subject in turn, and waits for the follower.
func (f *fixture) fill(n int, subjects ...string) {
	for i := range n - 1 {
		_, err := f.js.PublishAsync(f.name+"."+subjects[i%len(subjects)], []byte(change))
		ok(f.t, err)
		if i%1000 == 0 {
			<-f.js.PublishAsyncComplete()
		}
	}
	f.awaitPosition(f.publish(subjects[(n-1)%len(subjects)], change))
}

func TestThoseWhoCatchUpSharePages(t *testing.T) {
	t.Parallel()
	const events = 3000
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{CacheBytes: 8 << 20})
	f.fill(events, "a")
	f.fill(18_000, "b")
	var readers []*reader
	for i := range 50 {
		r := open(t, f.bridge, access.Caller{})
		r.subscribe(new(uint64(i)), sub("a", ""))
		r.expect(bridge.Subscribed)
		readers = append(readers, r)
	}
	for i, r := range readers {
		for id := uint64(i + 1); id <= events; id++ {
			if got := r.expect(bridge.Delivered).Event.ID; got != id {
				t.Fatalf("want %d, got %d", id, got)
			}
		}
	}
	info, err := f.stream.Info(t.Context())
	ok(t, err)
	if stats := f.bridge.Stats(); stats.LogReads == 0 || stats.LogReads > 10 || stats.CacheBytes > 8<<20 || info.State.Consumers != 1 {
		t.Errorf("%d reads of the log, %d bytes cached, %d consumers", stats.LogReads, stats.CacheBytes, info.State.Consumers)
	}
}

func TestOneRemovalIsOneNotice(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		purge  func(f *fixture) natsjs.StreamPurgeOpt
		events int
	}{
		"many pages at the front": {func(*fixture) natsjs.StreamPurgeOpt { return natsjs.WithPurgeKeep(10) }, 5},
		"many holes":              {func(f *fixture) natsjs.StreamPurgeOpt { return natsjs.WithPurgeSubject(f.name + ".b") }, 1500},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, natstest.Start(t).Connect(t), bridge.Options{CacheBytes: 1})
			f.fill(3000, "a", "b")
			r := open(t, f.bridge, access.Caller{})
			r.subscribe(new(uint64(0)), sub("a", ""))
			ok(t, f.stream.Purge(t.Context(), c.purge(f)))
			r.expect(bridge.Subscribed)
			events, notices := 0, 0
			for events < c.events {
				if item := r.next(); item.Kind == bridge.Delivered {
					events++
				} else if item.Truncated {
					notices++
				}
			}
			if rest := r.eventsThrough(3000); notices != 1 || len(rest) > 0 {
				t.Errorf("%d notices, then %v", notices, rest)
			}
		})
	}
}

func TestTailTellsOfGapsAndNewHistories(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{CacheBytes: 1}, "a")
	next := func(tail bridge.Tail) bridge.Span {
		span, err := tail.Next(t.Context())
		ok(t, err)
		return span
	}
	tail := f.bridge.Feed("").Tail(event.Position{})
	start := next(tail)
	if start.Through.Epoch == "" || start.Through.ID != 0 || start.Missed {
		t.Fatalf("on an empty stream: %+v", start)
	}
	f.fill(10, "a")
	ok(t, f.stream.DeleteMsg(t.Context(), 3))
	if span := next(tail); span.Missed || len(span.Events) != 2 || span.Through.ID != 2 || *span.Events[0].Change != (event.Change{Op: "insert", Type: "t", Key: "k"}) {
		t.Fatalf("before the hole: %+v", span)
	}
	if span := next(tail); !span.Missed || span.Restarted || span.Events[0].ID != 4 {
		t.Fatalf("after the hole: %+v", span)
	}
	if span := next(f.bridge.Feed("").Tail(event.Position{Epoch: start.Through.Epoch, ID: 11})); !span.Restarted || span.Through.ID != 0 {
		t.Fatalf("from above the head: %+v", span)
	}

	ok(t, f.js.DeleteStream(t.Context(), f.name))
	eventually(t, "a new stream", func() bool { return f.bridge.Stats().Position.Epoch != start.Through.Epoch })
	for _, tail := range []bridge.Tail{tail, f.bridge.Feed("").Tail(start.Through)} {
		if span := next(tail); !span.Restarted || !span.Missed || span.Through != f.bridge.Stats().Position {
			t.Fatalf("after a replacement: %+v", span)
		}
	}
}

// laggingLog has attached at an id that it has yet to deliver.
type laggingLog struct{ emptyLog }

func (laggingLog) Follow(ctx context.Context, _ bridge.Spec, f bridge.Follower) error {
	err := f.Attach(ctx, bridge.Attachment{Bounds: bridge.Bounds{Epoch: "e", Origin: 1, First: 1, Last: 9}})
	<-ctx.Done()
	return err
}

func TestLiveEventsNeverLieBelowTheAnnouncedHead(t *testing.T) {
	r := open(t, run(t, laggingLog{}, bridge.Options{}), access.Caller{})
	r.subscribe(nil, sub("a", "")) // by bounds from when the stream was empty
	if head := r.expect(bridge.Subscribed).ID; head != 0 {
		t.Errorf("the head is %d, but event 1 comes next", head)
	}
}

func TestLargeLiveEventsDoNotStarveAReplay(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{})
	f.fill(10, "b")
	r := open(t, f.bridge, access.Caller{})
	r.subscribe(nil, &bridge.Subscription{Filter: subject.Filter{Topic: "a"}, Name: strings.Repeat("n", 60<<10)})
	r.expect(bridge.Subscribed)
	r.expect(bridge.Confirmed)
	r.subscribe(new(uint64(0)), sub("b", ""))
	f.fill(1, "a")
	delivered := map[string]int{}
	items, _ := r.Next(nil)
	for _, item := range items {
		if item.Kind == bridge.Delivered {
			delivered[item.Sub.Topic]++
		}
	}
	if delivered["a"] != 1 || delivered["b"] != 10 {
		t.Errorf("one write had these events: %v", delivered)
	}
}

func TestTheFramingCountsTowardsOneWrite(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{})
	r := open(t, f.bridge, access.Caller{})
	r.subscribe(nil, &bridge.Subscription{Filter: subject.Filter{Topic: "a"}, Name: strings.Repeat("n", 16<<10)})
	r.expect(bridge.Subscribed)
	r.expect(bridge.Confirmed)
	f.fill(50, "a")
	if r.expect(bridge.Delivered); len(r.items) >= 4 { // two from the queue, and two on catching up
		t.Errorf("%d more events of 16 KiB came with the first", len(r.items))
	}
}
