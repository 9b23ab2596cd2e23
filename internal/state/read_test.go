package state

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

func TestAScanGivesTheStateAtItsStartWhileTheFoldChanges(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		f := newFold("")
		f.names = &subject.Tree{}
		var history []change
		var pending []entry
		publish := func(most int) {
			for range rapid.IntRange(0, most).Draw(t, "published") {
				history = append(history, anyChange(t, uint64(len(history)+1)))
				pending = append(pending, entryOf(history[len(history)-1].event()))
			}
		}
		store := func(most int) {
			for range rapid.IntRange(0, min(most, len(pending))).Draw(t, "stored") {
				f.apply(&pending[0])
				pending = pending[1:]
			}
		}
		for range 3 {
			publish(60)
			store(100)
			only := rapid.SampledFrom(append([]string{"*", ">", "a.>", "*.b"}, subjects...)).Draw(t, "only")
			want, q := model(history, "orders", only, uint64(len(history))), queryOf(f, only, pending)
			reserved := cap(q.result.items)
			for f.startScan(q, 1); f.scan != nil; f.continueScan(time.Time{}) {
				publish(3)
				store(5)
			}
			if got := eventsOf(q); !slices.Equal(got, want) || len(got) > reserved {
				t.Fatalf("subject %q: got %v in room for %d, want %v", only, got, reserved, want)
			}
		}
	})
}

// loadedTopic has no store and no goroutine. The test takes the place of both.
type loadedTopic struct {
	*topic
	id uint64
}

func newLoadedTopic() *loadedTopic {
	t := &loadedTopic{topic: newTopic(&Keeper{Budget: NewBudget(2 << 30), opts: Options{Logger: slog.Default()}}, "orders")}
	t.condition = sound
	return t
}

func (t *loadedTopic) entries(changes []change) (entries []entry) {
	for _, c := range changes {
		t.id++
		c.id = t.id
		entries = append(entries, entryOf(c.event()))
	}
	return entries
}

func (t *loadedTopic) commitChanges(tb testing.TB, changes ...change) {
	entries := t.entries(changes)
	must(tb, t.applyMessage(message{header: header{Cursor: t.id}}, entries))
}

func (t *loadedTopic) request(subject string) *request {
	return &request{filter: filterOf(subject), synced: true, head: t.id, arrived: time.Now(), reply: make(chan response, 1)}
}

func allocated(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// The test is not parallel, because it measures what the process allocates.
func TestARefusedReadCopiesNothing(t *testing.T) {
	const entities = 20_000
	orders := newLoadedTopic()
	orders.keeper.maxResultBytes = entities * itemBytes
	orders.commitChanges(t, puts("a", entities, 1)...)
	held, err := orders.read(orders.request(""))
	must(t, err)
	defer held.Close()
	orders.fold.finishScan()
	orders.backlog.add(stretch{entries: orders.entries(puts("a", 1000, 2)), through: event.Position{ID: orders.id}})

	for _, subject := range []string{"", "a"} {
		used := allocated(func() { _, err = orders.read(orders.request(subject)) })
		if refusal.From(err).Code != refusal.Full || used > entities {
			t.Errorf("subject %q: got %v after allocating %d bytes", subject, err, used)
		}
	}
}

func TestASmallReadDoesNotWaitForALargeOne(t *testing.T) {
	t.Parallel()
	orders := newLoadedTopic()
	orders.commitChanges(t, append(puts("large", 3*scanStep, 1), put("small", "1", ""))...)
	whole, large, small := orders.request(""), orders.request("large"), orders.request("small")
	orders.requests = []*request{whole, large, small}
	orders.respond()
	if len(whole.reply)+len(large.reply) != 0 || len(small.reply) != 1 {
		t.Fatal("only the small read should have its answer")
	}
	// Evicting the events must not empty a result that is half copied.
	orders.fold.continueScan(time.Time{})
	orders.fold.evictEvents()
	orders.respond()
	if got := slices.Collect((<-whole.reply).view.Events); len(got) != 3*scanStep+1 || slices.Contains(got, "") {
		t.Fatalf("the whole topic has %d events, or an empty one", len(got))
	}
}

func TestBacklogFindsOneSubjectsChanges(t *testing.T) {
	t.Parallel()
	orders := newLoadedTopic()
	for range 3 {
		orders.backlog.add(stretch{entries: orders.entries([]change{put("a", "1", ""), put("b", "1", "")}), through: event.Position{ID: orders.id}})
	}
	orders.backlog.advance(event.Position{ID: 1})
	s := orders.backlog.first()
	if c := s.changes(filterOf("a")); c.count != 2 || c.first != 3 || c.last != 5 {
		t.Fatalf("got %+v", c)
	}
	orders.backlog.advance(event.Position{ID: 5})
	if len(s.bySubject) != 1 || s.changes(filterOf("a")).count != 0 || s.changes(filterOf("b")).first != 6 {
		t.Fatalf("the ids by subject are %v", s.bySubject)
	}
}

func TestLargeReadsAreExactAndAbandonedOnesReleaseTheirMemory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.start()
	w.publish(append(puts("a", 2*scanStep, 1), puts("b", scanStep+1, 1)...)...)
	a.exact("orders", "")
	for i := range 20 {
		w.publish(del("a", strconv.Itoa(i)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*100*time.Microsecond)
		if view, err := a.Read(ctx, subject.Filter{Topic: "orders"}); err == nil {
			view.Close()
		}
		cancel()
	}
	a.exact("orders", "b")
	eventually(t, "no result set is counted", func() bool { return a.resultBytes.Load() == 0 })
}
