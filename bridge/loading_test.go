package bridge_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/memlog"
)

func historyQuery(subj string) bridge.HistoryQuery {
	return bridge.HistoryQuery{Filter: subject.Filter{Topic: "a", Subject: subj}, MaySee: access.Viewer{}.MaySee, Limit: 100}
}

func changeOfSize(bytes int) string {
	return strings.Replace(change, "1", `"`+strings.Repeat("x", bytes)+`"`, 1)
}

func TestNoPageIsReadForAReaderThatHasLeft(t *testing.T) {
	t.Parallel()
	var reads atomic.Int32
	proceed := make(chan struct{})
	f := startWrapped(t, 1, wrappedLog{beforeFiltered: func(ctx context.Context) {
		reads.Add(1)
		select {
		case <-proceed:
		case <-ctx.Done():
		}
	}})
	f.fill(10, "a.stays", "b")
	resume := func(subject string) *reader {
		r := open(t, f.bridge, access.Caller{})
		r.subscribe(new(uint64(0)), sub("a", subject))
		r.expect(bridge.Subscribed)
		return r
	}
	for i := range 10 {
		resume(fmt.Sprint("socket", i)).Close()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if _, err := f.bridge.Feed("").History(ctx, historyQuery(fmt.Sprint("history", i))); err == nil {
			t.Fatal("history was answered without a read")
		}
		cancel()
	}
	leaves, stays := resume("stays"), resume("stays")
	leaves.Close()
	close(proceed)
	// The two loaders had each begun one read.
	if got := stays.eventsThrough(10); len(got) != 5 || reads.Load() > 3 {
		t.Errorf("got %v after %d reads", got, reads.Load())
	}
}

func TestAPageThatWasLoadedForAReaderDoesNotOutliveAnErasure(t *testing.T) {
	t.Parallel()
	f := startWrapped(t, 1, wrappedLog{})
	f.fill(6, "a")
	r := open(t, f.bridge, access.Caller{})
	r.subscribe(new(uint64(0)), sub("a", ""))
	r.expect(bridge.Subscribed)
	eventually(t, "the page", func() bool { return f.bridge.Stats().LogReads > 0 })

	ok(t, f.stream.Purge(t.Context(), natsjs.WithPurgeSequence(3)))
	ok(t, f.bridge.Feed("").DropRemoved(t.Context()))
	if !r.expect(bridge.Subscribed).Truncated {
		t.Error("the notice does not say truncated")
	}
	if got := r.eventsThrough(6); fmt.Sprint(got) != "[3 4 5 6]" {
		t.Errorf("got %v", got)
	}
}

func TestAGapAfterAFullAnswerIsLeftToTheNextOne(t *testing.T) {
	t.Parallel()
	f := startWrapped(t, 8<<20, wrappedLog{})
	for range 4 {
		f.publish("a.x", changeOfSize(400<<10))
	}
	ok(t, f.stream.DeleteMsg(t.Context(), 3))
	for since, want := range map[uint64]string{0: "2 true false", 2: "1 false true"} {
		q := historyQuery("x")
		q.Since = &since
		a := must(f.bridge.Feed("").History(t.Context(), q))
		if got := fmt.Sprint(len(a.Events), a.More, a.Truncated); got != want {
			t.Errorf("since %d: events, more and truncated are %s, want %s", since, got, want)
		}
	}
}

func TestStalledReadersTogetherKeepABoundedAmountOfPages(t *testing.T) {
	t.Parallel()
	f := startWrapped(t, 1, wrappedLog{})
	f.publish("a.x", changeOfSize(500<<10))
	f.fill(2, "b")
	// The cache holds one page, so each reader has a copy of the event read for it.
	var readers []*reader
	for range 80 {
		before := f.bridge.Stats().LogReads
		r := open(t, f.bridge, access.Caller{})
		r.subscribe(new(uint64(0)), sub("a", ""))
		r.expect(bridge.Subscribed)
		eventually(t, "the page", func() bool { return f.bridge.Stats().LogReads > before })
		must(f.bridge.Feed("").History(t.Context(), historyQuery("other")))
		readers = append(readers, r)
	}
	kept := 0
	for _, r := range readers {
		if r.items, r.more = r.Next(nil); len(r.items) > 0 {
			kept++
		}
		if got := r.eventsThrough(3); len(got) != 1 {
			t.Fatalf("got %v", got)
		}
		must(f.bridge.Feed("").History(t.Context(), historyQuery("other")))
	}
	if kept == 0 || kept*500<<10 > 32<<20 {
		t.Errorf("%d readers kept the event in memory", kept)
	}
}

func TestAReplayReadsItsTopicsDeclaredLossesOnlyOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const events = 100
		stream := memlog.NewStream(1)
		for range events {
			stream.Publish(event.Message{Subject: "a.x", Body: []byte(change)})
		}
		var reads atomic.Int32
		core := run(t, &memlog.Log{Stream: stream, Network: func(ctx context.Context, request string) memlog.Choice {
			if request == "read a:" {
				reads.Add(1)
				return memlog.Choice{PageIDs: events}
			}
			return memlog.Choice{PageIDs: 10, Err: ctx.Err()}
		}}, bridge.Options{CacheBytes: 1})
		r := open(t, core, access.Caller{})
		r.subscribe(new(uint64(0)), sub("a", "x"))
		r.expect(bridge.Subscribed)
		if got := r.eventsThrough(events); len(got) != events || reads.Load() != 1 {
			t.Errorf("%d events took %d reads of the losses", len(got), reads.Load())
		}
	})
}
