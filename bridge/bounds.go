package bridge

import (
	"context"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// After a request for the bounds that several callers shared, the next request waits for a time that grows
// with the number of callers. Without that pause, a reconnect storm keeps a core busy with these requests.
const (
	minSharedPause, maxSharedPause = 5 * time.Millisecond, 25 * time.Millisecond
	pausePerCaller                 = 250 * time.Microsecond
)

// sharedBounds asks the log for its bounds, one request at a time. All callers who
// arrive during a request share the next one.
type sharedBounds struct {
	log    Log
	wanted chan struct{} // tells run that next was set

	mu     sync.Mutex
	latest *boundsRequest // the last that began, which may have ended
	next   *boundsRequest // the one that callers are joining, or nil
}

type boundsRequest struct {
	datedBounds
	callers int
	done    chan struct{}
	err     error
}

// datedBounds are bounds with the time at which they were asked for.
type datedBounds struct {
	Bounds
	askedAt time.Time
}

func newSharedBounds(log Log) *sharedBounds {
	return &sharedBounds{log: log, wanted: make(chan struct{}, 1)}
}

func (b *sharedBounds) run(ctx context.Context) {
	for {
		select {
		case <-b.wanted:
		case <-ctx.Done():
			return
		}
		b.mu.Lock()
		r := b.next
		r.askedAt = time.Now()
		b.latest, b.next = r, nil
		b.mu.Unlock()

		r.Bounds, r.err = b.log.Bounds(ctx)
		close(r.done)
		if r.callers > 1 {
			_ = wait.Sleep(ctx, min(minSharedPause+time.Duration(r.callers)*pausePerCaller, maxSharedPause))
		}
	}
}

// after returns bounds that were asked for later than a moment. It tries again
// through a short outage, such as the election of a leader.
func (b *sharedBounds) after(ctx context.Context, moment time.Time) (datedBounds, error) {
	giveUp := time.NewTimer(logTimeout)
	defer giveUp.Stop()
	for {
		r := b.join(moment)
		select {
		case <-r.done:
		case <-giveUp.C:
			return datedBounds{}, ErrUnavailable
		case <-ctx.Done():
			return datedBounds{}, ErrUnavailable
		}
		if r.err == nil {
			return r.datedBounds, nil
		}
		moment = r.askedAt
		if wait.Sleep(ctx, retryDelay) != nil {
			return datedBounds{}, ErrUnavailable
		}
	}
}

// join returns a request that began after a moment, or else the next one.
func (b *sharedBounds) join(moment time.Time) *boundsRequest {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.latest != nil && b.latest.askedAt.After(moment) {
		return b.latest
	}
	if b.next == nil {
		b.next = &boundsRequest{done: make(chan struct{})}
		b.wanted <- struct{}{}
	}
	b.next.callers++
	return b.next
}

// compare is like after, and also reports whether an id was above the stream's head. A deposed leader
// may still answer with an old head, so an id above the head takes a second request, [Bounds.Settle] later.
// If the same leader answers both, the first answer stands.
func (b *sharedBounds) compare(ctx context.Context, moment time.Time, id uint64) (_ datedBounds, ahead bool, err error) {
	first, err := b.after(ctx, moment)
	if err != nil || id <= first.Last || first.Settle == 0 {
		return first, id > first.Last, err
	}
	if err := wait.Sleep(ctx, first.Settle); err != nil {
		return datedBounds{}, false, err
	}
	second, err := b.after(ctx, time.Now())
	return second, second.Term == first.Term || id > second.Last, err
}
