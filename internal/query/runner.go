package query

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// timeout bounds a query's waiting together with its work.
	timeout = 20 * time.Second
	// maxInProgress bounds the queries that run or wait, and maxPerFilter those on one subject or pattern.
	maxInProgress, maxPerFilter = 512, 128
	// maxRunningPerFilter keeps one busy subject from taking most turns (see [Runner]). Further queries on it wait before they read its state.
	maxRunningPerFilter = 8
	// turnWork is the work of one turn, in bytes read. It takes about a quarter of a millisecond.
	turnWork = 512 << 10
	// coreShare is the fraction of the cores that turns may use. With fewer than four cores, turns may still
	// use one whole core for about the duration burst, so that a single large query is not slowed down.
	coreShare, burst = 0.25, time.Second
	// maxMemory bounds the pages being sorted or sent. One that needs less than smallMemory is not counted.
	maxMemory, smallMemory = 256 << 20, 512 << 10
	// sentRowBytes is what a row of a finished page holds: an id and a string's header.
	sentRowBytes = 24
)

var (
	errBusy = refusal.New(refusal.Full, "too many queries are in progress; try again")
	errSlow = refusal.New(refusal.Unavailable, "the query was not done within %s; try again, or with a limit or fewer conditions", timeout)
)

// Runner bounds the work and the memory of all queries together. A turn is the right to do
// turnWork of work. A query does its first turnWork without one, and waits for a turn for each
// further piece. Turns use only some of the cores, so the rest are free for live events.
type Runner struct {
	// turns limits how many run at once. memory gives out the bytes of maxMemory.
	turns, memory *semaphore.Weighted
	// turnTime gives out the microseconds that turns may take.
	turnTime     *rate.Limiter
	finished     func(time.Duration)
	examinedRows atomic.Uint64

	mu         sync.Mutex
	inProgress int
	queues     map[subject.Filter]*queue
}

// queue holds the queries on one filter.
type queue struct {
	length  int // those that run or wait
	running *semaphore.Weighted
}

// NewRunner returns a runner that calls finished with the duration of each query.
func NewRunner(finished func(time.Duration)) *Runner {
	cores := coreShare * float64(runtime.GOMAXPROCS(0))
	return &Runner{
		turns:    semaphore.NewWeighted(max(1, int64(cores))),
		turnTime: rate.NewLimiter(rate.Limit(cores*1e6), int(burst.Microseconds())),
		memory:   semaphore.NewWeighted(maxMemory),
		finished: finished,
		queues:   map[subject.Filter]*queue{},
	}
}

// Run answers a query from the rows of a filter. It calls read for them only when the query may start.
// Unless there is an error, the caller calls release when it has sent the page.
func (r *Runner) Run(ctx context.Context, q *Query, f subject.Filter, read func(context.Context) (Rows, error)) (page Page, release func(), err error) {
	filterQueue, err := r.enter(f)
	if err != nil {
		return Page{}, nil, err
	}
	defer r.leave(f, filterQueue, time.Now())
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errSlow)
	defer cancel()
	if filterQueue.running.Acquire(ctx, 1) != nil {
		return Page{}, nil, context.Cause(ctx)
	}
	defer filterQueue.running.Release(1)
	rows, err := read(ctx)
	if err != nil {
		return Page{}, nil, err
	}
	defer rows.Close()

	// The cap lets the largest query run too, beside pages that are still being sent.
	var reserved, kept int64
	if need := q.memory(rows.Len()); need >= smallMemory {
		if reserved = min(need, maxMemory/2); r.memory.Acquire(ctx, reserved) != nil {
			return Page{}, nil, context.Cause(ctx)
		}
	}
	defer func() { r.memory.Release(reserved - kept) }()
	if page, err = r.runInTurns(ctx, q, rows); err != nil {
		return Page{}, nil, err
	}
	r.examinedRows.Add(uint64(rows.Len()))
	kept = min(reserved, int64(len(page.rows))*sentRowBytes)
	return page, func() { r.memory.Release(kept) }, nil
}

func (r *Runner) runInTurns(ctx context.Context, q *Query, rows Rows) (Page, error) {
	left, stopped := turnWork, false
	endTurn := func() {}
	defer func() { endTurn() }()
	page, err := q.run(rows, func(work int) bool {
		if left -= work; left < 0 && !stopped {
			endTurn()
			endTurn = r.takeTurn(ctx)
			left, stopped = turnWork-work, ctx.Err() != nil
		}
		return !stopped
	})
	if stopped {
		return Page{}, context.Cause(ctx)
	}
	return page, err
}

// takeTurn waits for a turn, or until ctx ends.
func (r *Runner) takeTurn(ctx context.Context) (end func()) {
	if r.turns.Acquire(ctx, 1) != nil {
		return func() {}
	}
	// A turn's time is charged when it ends, so wait until earlier turns are paid for.
	if delay := r.turnTime.ReserveN(time.Now(), 0).Delay(); delay > 0 {
		_ = wait.Sleep(ctx, delay) // The caller looks at ctx.
	}
	runtime.Gosched() // Whatever else is ready to run, such as a delivery, goes first.
	started := time.Now()
	return func() {
		r.turnTime.ReserveN(time.Now(), int(min(time.Since(started), burst).Microseconds()))
		r.turns.Release(1)
	}
}

func (r *Runner) enter(f subject.Filter) (*queue, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	filterQueue := r.queues[f]
	if filterQueue == nil {
		filterQueue = &queue{running: semaphore.NewWeighted(maxRunningPerFilter)}
	}
	if r.inProgress == maxInProgress || filterQueue.length == maxPerFilter {
		return nil, errBusy
	}
	r.inProgress++
	filterQueue.length++
	r.queues[f] = filterQueue
	return filterQueue, nil
}

func (r *Runner) leave(f subject.Filter, filterQueue *queue, entered time.Time) {
	r.finished(time.Since(entered))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inProgress--
	if filterQueue.length--; filterQueue.length == 0 {
		delete(r.queues, f)
	}
}

// Stats are a runner's figures.
type Stats struct {
	InProgress int
	// Rows counts the entities that answered queries have examined.
	Rows uint64
}

// Stats returns the current figures.
func (r *Runner) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Stats{InProgress: r.inProgress, Rows: r.examinedRows.Load()}
}
