package state

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

func TestStateOutlivesRetentionAndACrash(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.start()
	a.expect("", true)
	w.publish(put("a", "1", ""), put("b", strings.Repeat("長 .>*", 20_000), ""), control("a", "snapshot-start"), put("a", "2", ""))
	w.stored()
	a.crash()
	w.expire()
	// The snapshot that was open at the crash still ends as it should.
	w.publish(control("a", "snapshot-end"))
	w.start().expect("", true, 2, 4)
}

func TestCleanStopFlushesAndStepsDown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.start()
	a.expect("", true)
	last := w.publish(put("a", "1", ""))
	a.stop()
	if end := w.journalEnd(); end.Cursor != last || end.Writer != "" {
		t.Fatalf("the journal ends at %d with the writer %q; want %d and none", end.Cursor, end.Writer, last)
	}
}

func TestQuietTopicKeepsUpWithABusyStream(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.start()
	w.publish(put("a", "1", ""))
	w.stored()
	w.publish(slices.Repeat([]change{{topic: "chat"}}, 2000)...)
	w.stored()
	eventually(t, "there is no lag", func() bool { return a.Stats()["orders"].Lag == 0 })
	a.crash()
	w.expire()
	w.start().expect("", true, 1)
}

func TestAWriterThatWasReplacedCannotWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Driven by hand, so that it can be stopped between its look at the journal and its write.
	stale := w.newReplica().topics["orders"]
	defer stale.readers.Wait()
	defer func() { stale.stopTail() }()
	if err := stale.sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	b := w.start()
	w.publish(put("a", "1", ""))
	w.stored()
	if err := stale.appendRecord(t.Context(), []entry{{Op: opReset, Subject: "a"}}, stale.journal.last.header); !errors.Is(err, errFenced) {
		t.Fatalf("the stale write gave %v", err)
	}
	b.expect("a", true, 1)
}

func TestOvertakenReplicaUsesWhatTheOtherKept(t *testing.T) {
	t.Parallel()
	for _, who := range []string{"writer", "follower"} {
		t.Run(who, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			slow := w.start()
			w.stored()
			fast := w.start()
			if who == "follower" {
				slow, fast = fast, slow
			}
			slow.expect("", true)
			slow.stall(true)
			w.publish(puts("a", 10, 1)...)
			fast.exact("orders", "")
			w.expire()
			slow.stall(false)
			w.publish(del("a", "3"))
			slow.exact("orders", "")
			w.stored()
			fast.exact("orders", "")
		})
	}
}

func TestReplicasAgreeOnComplete(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.start()
	w.publish(put("a", "1", ""), put("b", "1", ""), put("c", "1", ""), control("c", "snapshot-start"))
	first.expect("", true, 1, 2, 3)
	first.stop()
	w.publish(put("a", "lost", ""))
	w.expire()
	both := []*replica{w.start(), w.start()}
	for _, r := range both {
		r.expect("", false, 1, 2, 3)
		r.expect("never-seen", false)
	}

	w.publish(control("a", "reset"), control("b", "snapshot-start"), put("b", "2", ""), control("c", "snapshot-end"))
	for _, r := range both {
		r.expect("a", true)
		r.expect("b", false, 2, 8)
		r.expect("c", false, 3) // Its snapshot spans the gap, so it proves nothing.
	}
	w.publish(control("b", "snapshot-end"))
	for _, r := range append(both, w.start()) {
		r.expect("b", true, 8)
		r.expect("", false, 3, 8)
	}

	if both[0].Stats()["orders"].Writer {
		slices.Reverse(both)
	}
	if err := both[0].MarkComplete(t.Context(), "orders"); err != nil {
		t.Fatal(err)
	}
	both[1].expect("", true, 3, 8)
	both[1].expect("c", true, 3)
}

func TestATableStartsIncompleteAndListsItsLossesPastTheLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	table := func(o *Options) { o.Topics["orders"] = TopicOptions{StartsIncomplete: true} }
	a := w.start(table)
	a.expect("", false)
	w.publish(markedComplete)
	a.expect("", true)
	a.stop()

	w.publish(append(puts("large", 2, 20<<10), lost("b", ""))...)
	w.start(table, func(o *Options) { o.Budget = NewBudget(10 << 10) }).wantLosses(Losses{List: []Loss{{ID: 4, Subject: "b"}}})
}

func TestTopicsSwitchedOnAndOffDuringADeploy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	wider := func(o *Options) { o.Topics["carts"] = TopicOptions{} }
	cart := func(key string) change { return change{topic: "carts", op: "insert", key: key} }
	old := w.start()
	w.publish(put("a", "1", ""), cart("1"))
	w.stored()

	next := w.start(wider)
	next.exact("carts", "")
	if _, err := old.try("carts", ""); refusal.From(err).Code != refusal.UnknownTopic {
		t.Fatalf("a topic without state gave %v", err)
	}
	next.stop()

	w.publish(put("a", "2", ""), cart("2"))
	next = w.start(wider)
	next.exact("carts", "") // What came while it was off is still retained.
	next.stop()

	w.publish(cart("3"))
	w.stored()
	w.expire()
	next = w.start(wider)
	next.exact("orders", "")
	if got := next.read("carts", ""); got.complete || len(got.events) != 2 {
		t.Fatalf("carts missed an event, but gave %+v", got)
	}
}

func TestRestartedStream(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		restart func(*world)
		want    []uint64
	}{
		"replaced above the old ids": {func(w *world) { w.replace("second", 100) }, []uint64{1, 2, 3, 100}},
		"replaced with the same ids": {func(w *world) { w.replace("second", 1) }, []uint64{1}},
		"rolled back":                {func(w *world) { w.change(func() { w.log = w.log[:1:1] }) }, []uint64{1, 2}},
	} {
		for _, running := range []bool{true, false} {
			t.Run(name+" running="+strconv.FormatBool(running), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				a := w.start()
				w.publish(puts("a", 3, 1)...)
				w.stored()
				if !running {
					a.crash()
				}
				c.restart(w)
				if running {
					w.stored()
				} else {
					a = w.start()
				}
				a.expect("", false, c.want[:len(c.want)-1]...)
				w.publish(put("a", "new", ""))
				a.expect("a", false, c.want...)
				w.start().expect("a", false, c.want...)
			})
		}
	}
}

func TestARollbackIsNoticedAfterTheStreamHasGrownAgain(t *testing.T) {
	t.Parallel()
	for _, grown := range []int{2, 3} {
		t.Run(strconv.Itoa(grown), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			a := w.start()
			w.publish(puts("a", 3, 1)...)
			w.stored()
			a.stop()
			w.change(func() { w.log = w.log[:1:1] })
			w.publish(puts("b", grown, 1)...)

			// Until its tail has reported the rollback, a bridge must not answer from the journal alone.
			b := w.newReplica()
			b.stall(true)
			b.run()
			ctx, cancel := context.WithTimeout(t.Context(), askAgainAfter)
			defer cancel()
			if view, err := b.Read(ctx, filterOf("")); err == nil {
				t.Fatalf("got an answer with complete %v", view.Complete())
			}
			b.stall(false)
			w.stored()
			b.expect("a", false, 1)
			b.expect("", false, []uint64{1, 2, 3, 4}[:1+grown]...)
		})
	}
}

func TestEventsLargerThanMaxPayload(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(o *server.Options) { o.MaxPayload = 16 << 10 })
	a, b := w.start(), w.start()
	w.publish(puts("a", 5, 100<<10)...)
	w.stored()
	for _, r := range []*replica{a, b, w.start()} {
		r.exact("orders", "a")
	}
}

func TestStateOutlivesAnOutageOfNATS(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.newReplica()
	w.server.Stop()
	a.run()
	w.publish(put("a", "1", ""))
	w.server.Restart()
	a.expect("", true, 1)
	w.server.Stop()
	w.publish(put("a", "2", ""))
	w.server.Restart()
	a.expect("", true, 1, 2)
	w.stored()
}

func TestPastTheLimitTheJournalGoesOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	small := func(o *Options) { o.Budget = NewBudget(200 << 10) }
	refused := func(r *replica) {
		t.Helper()
		eventually(t, "the limit is named", func() bool {
			_, err := r.try("orders", "small")
			if err == nil {
				t.Fatal("the state was served past the limit")
			}
			return refusal.From(err).Code == refusal.Full && strings.Contains(err.Error(), "max_state_bytes")
		})
	}
	a := w.start(small)
	w.publish(puts("small", 10, 100)...)
	a.exact("orders", "")
	w.publish(puts("large", 20, 20<<10)...)
	refused(a)

	// A compaction must now find the events in the journal, as memory has none.
	base := w.journalEnd().Base
	for range 15 {
		w.publish(puts("large", 20, 20<<10)...)
	}
	w.stored()
	eventually(t, "the old records are purged", func() bool { return w.stream().CachedInfo().State.FirstSeq > base })
	w.expire()
	refused(a)
	b := w.start(small)
	refused(b)
	w.start().exact("orders", "")

	w.publish(control("large", "reset"))
	for _, r := range []*replica{a, b, w.start(small)} {
		r.exact("orders", "")
	}
}

func TestTooManyEntitiesStopTheFoldAndLoseNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.newReplica(func(o *Options) { o.Budget = NewBudget(4 << 10) })
	a.maxOverheadBytes = 4 << 10
	a.run()
	w.publish(puts("a", 100, 1)...)
	if _, err := a.try("orders", "a"); refusal.From(err).Code != refusal.Full {
		t.Fatalf("got %v", err)
	}
	w.publish(put("a", "later", ""))
	a.stop()
	w.start().exact("orders", "")
}

func TestSlowReadersShareAResultSetAndAreBounded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.newReplica()
	a.maxResultBytes = 2 * largeResult * itemBytes
	a.run()
	open := func() (*View, error) {
		eventually(t, "there is no lag", func() bool { return a.Stats()["orders"].Lag == 0 })
		return a.Read(t.Context(), subject.Filter{Topic: "orders"})
	}
	cursor := w.publish(puts("a", largeResult, 1)...)
	var held []*View
	for i := range 6 {
		if i == 5 {
			w.publish(put("a", "0", "second"))
		}
		view, err := open()
		if err != nil {
			t.Fatalf("reader %d: %v", i, err)
		}
		held = append(held, view)
	}
	w.publish(put("a", "0", "third"), put("b", "0", ""))
	if _, err := open(); refusal.From(err).Code != refusal.Full {
		t.Fatalf("a third result set gave %v", err)
	}
	a.exact("orders", "b")
	if !slices.Equal(slices.Collect(held[0].Events), model(w.history(), "orders", "", cursor)) {
		t.Fatal("later changes reached an open view")
	}
	for _, view := range held {
		view.Close()
	}
	a.exact("orders", "")
}
