package query

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// slowRows is a state of 1 KiB rows, each of which takes a microsecond to read.
type slowRows struct {
	listedRows
	n    int
	open *atomic.Int64
}

var kibibyteRow = eventOf(0, "s", "t", "k", `{"v":"`+strings.Repeat("x", 900)+`"}`)

func (r slowRows) Len() int { return r.n }
func (r slowRows) Close()   { r.open.Add(-1) }
func (r slowRows) Stored(yield func(uint64, string) bool) {
	for range r.n {
		if time.Sleep(time.Microsecond); !yield(0, kibibyteRow) {
			return
		}
	}
}

type runnerTest struct {
	*Runner
	sync.WaitGroup
	t *testing.T
	// open counts the copies of states that are held.
	open atomic.Int64
}

// withRunner gives a test a runner with one turn, and checks that the test leaves nothing held.
func withRunner(t *testing.T, test func(*testing.T, *runnerTest)) {
	synctest.Test(t, func(t *testing.T) {
		r := &runnerTest{Runner: NewRunner(func(time.Duration) {}), t: t}
		r.turns = semaphore.NewWeighted(1)
		test(t, r)
		r.Wait()
		if r.open.Load() != 0 || r.Stats().InProgress != 0 || len(r.queues) != 0 || !r.turns.TryAcquire(1) || !r.memory.TryAcquire(maxMemory) {
			t.Errorf("something is still held: %d states, %+v, %d queues, a turn or memory", r.open.Load(), r.Stats(), len(r.queues))
		}
	})
}

func (r *runnerTest) start(ctx context.Context, subj string, rows int, p params) (release func(), err error) {
	q, err := Parse(p.values())
	if err != nil {
		return nil, err
	}
	page, release, err := r.Run(ctx, q, subject.Filter{Topic: "t", Subject: subj}, func(context.Context) (Rows, error) {
		r.open.Add(1)
		return slowRows{n: rows, open: &r.open}, nil
	})
	if err == nil && page.Total != rows {
		r.t.Errorf("the total is %d of %d rows", page.Total, rows)
	}
	return release, err
}

// ask runs a query for one row, and returns how long that took.
func (r *runnerTest) ask(ctx context.Context, subj string, rows int) (time.Duration, error) {
	start := time.Now()
	release, err := r.start(ctx, subj, rows, params{"limit": "1"})
	if err == nil {
		release()
	}
	return time.Since(start), err
}

func TestLargeQueriesShareOneCoreAndSmallOnesDoNotWait(t *testing.T) {
	withRunner(t, func(t *testing.T, r *runnerTest) {
		const large, rows = 20, 5000
		start := time.Now()
		for range large {
			r.Go(func() {
				if _, err := r.ask(t.Context(), "busy", rows); err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(time.Millisecond)
		if held := r.open.Load(); held != maxRunningPerFilter {
			t.Errorf("%d copies of the state are held", held)
		}
		if took, err := r.ask(t.Context(), "small", 100); took != 100*time.Microsecond || err != nil {
			t.Errorf("a small query took %s, %v", took, err)
		}
		if took, err := r.ask(t.Context(), "medium", 400); took > 6*time.Millisecond || err != nil {
			t.Errorf("a query of two turns took %s, %v", took, err)
		}
		// Only the first turn of each may overlap with the others.
		if r.Wait(); time.Since(start) < large*(rows-turnWork>>10)*time.Microsecond {
			t.Errorf("all were done in %s, which takes more than one core", time.Since(start))
		}
	})
}

func TestTurnsRestOnceTheyHaveHadTheirShare(t *testing.T) {
	withRunner(t, func(t *testing.T, r *runnerTest) {
		r.turnTime = rate.NewLimiter(0.5e6, 5000) // half a core, after 5 ms
		if took, err := r.ask(t.Context(), "s", 4000); took != 4*time.Millisecond || err != nil {
			t.Errorf("the first 4 ms of work took %s, %v", took, err)
		}
		if took, err := r.ask(t.Context(), "s", 50_000); took < 90*time.Millisecond || took > 100*time.Millisecond || err != nil {
			t.Errorf("the next 50 ms took %s, %v", took, err)
		}
	})
}

func TestQueriesThatGetNoTurnAreRefused(t *testing.T) {
	withRunner(t, func(t *testing.T, r *runnerTest) {
		r.turns.TryAcquire(1)
		defer r.turns.Release(1)
		wantBusy := func(subj string) {
			synctest.Wait()
			if _, err := r.ask(t.Context(), subj, 1); !errors.Is(err, errBusy) {
				t.Errorf("%s: got %v", subj, err)
			}
		}
		for i := range maxInProgress {
			r.Go(func() {
				if took, err := r.ask(t.Context(), fmt.Sprint(i/maxPerFilter), 1000); !errors.Is(err, errSlow) || took.Round(time.Second) != timeout {
					t.Errorf("got %v after %s", err, took)
				}
			})
			if i+1 == maxPerFilter {
				wantBusy("0")
			}
		}
		wantBusy("another")
		r.Wait()
	})
}

func TestAQueryStopsWhenItsReaderLeaves(t *testing.T) {
	withRunner(t, func(t *testing.T, r *runnerTest) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if took, err := r.ask(ctx, "s", 1_000_000); err == nil || took > 2*time.Millisecond {
			t.Errorf("got %v after %s", err, took)
		}
	})
}

func TestOnlyLargePagesWaitForMemory(t *testing.T) {
	withRunner(t, func(t *testing.T, r *runnerTest) {
		const rows = 2000
		everything := params{"order": "v"}
		release, err := r.start(t.Context(), "s", rows, everything)
		if err != nil || r.memory.TryAcquire(maxMemory-rows*sentRowBytes+1) || !r.memory.TryAcquire(maxMemory-rows*sentRowBytes) {
			t.Fatalf("a page that is being sent does not count as its size: %v", err)
		}
		if _, err := r.ask(t.Context(), "s", rows); err != nil {
			t.Errorf("a small page: %v", err)
		}
		if _, err := r.start(t.Context(), "s", rows, everything); !errors.Is(err, errSlow) {
			t.Errorf("a large page: %v", err)
		}
		r.memory.Release(maxMemory - rows*sentRowBytes)
		release()
	})
}
