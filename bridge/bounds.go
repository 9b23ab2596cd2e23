package bridge

import (
	"context"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	// crowdPause follows a question that several callers shared. Without it a
	// reconnect storm keeps a core busy asking.
	crowdPause = 5 * time.Millisecond
	// patience is how long a caller waits for a log that does not answer.
	patience = 5 * time.Second
)

// boundsSharer asks the log for its bounds, one question at a time, on behalf of
// everyone who needs an answer from after some moment.
type boundsSharer struct {
	ctx    context.Context
	log    port.Log
	wanted chan struct{}

	mu           sync.Mutex
	latest, next *question
}

type question struct {
	answer
	started time.Time
	callers int
	done    chan struct{}
	err     error
}

type answer struct {
	port.Bounds
	serial uint64 // higher in later answers
}

func newBoundsSharer(ctx context.Context, log port.Log) *boundsSharer {
	return &boundsSharer{ctx: ctx, log: log, wanted: make(chan struct{}, 1)}
}

func (b *boundsSharer) run() {
	for serial := uint64(1); ; serial++ {
		select {
		case <-b.wanted:
		case <-b.ctx.Done():
			return
		}
		b.mu.Lock()
		q := b.next
		q.started, q.serial = time.Now(), serial
		b.latest, b.next = q, nil
		b.mu.Unlock()

		q.Bounds, q.err = b.log.Bounds(b.ctx)
		close(q.done)
		if q.callers > 1 {
			_ = sleep(b.ctx, crowdPause)
		}
	}
}

// after returns bounds that the log gave later than a moment. It tries again
// through a short outage, such as the election of a leader.
func (b *boundsSharer) after(ctx context.Context, moment time.Time) (answer, error) {
	giveUp := time.NewTimer(patience)
	defer giveUp.Stop()
	for {
		q := b.join(moment)
		select {
		case <-q.done:
		case <-giveUp.C:
			return answer{}, errUnavailable
		case <-ctx.Done():
			return answer{}, errUnavailable
		}
		if q.err == nil {
			return q.answer, nil
		}
		moment = q.started
		if sleep(ctx, retryDelay) != nil {
			return answer{}, errUnavailable
		}
	}
}

func (b *boundsSharer) join(moment time.Time) *question {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.latest != nil && b.latest.started.After(moment) {
		return b.latest
	}
	if b.next == nil {
		b.next = &question{done: make(chan struct{})}
		b.wanted <- struct{}{}
	}
	b.next.callers++
	return b.next
}

// judge returns bounds from after a moment, and whether a cursor was above the true
// head then. A deposed leader may still be answering, so that takes a second look.
func (b *boundsSharer) judge(ctx context.Context, moment time.Time, cursor uint64) (_ answer, ahead bool, err error) {
	first, err := b.after(ctx, moment)
	if err != nil || cursor <= first.Last || first.Settle == 0 {
		return first, cursor > first.Last, err
	}
	if err := sleep(ctx, first.Settle); err != nil {
		return answer{}, false, err
	}
	second, err := b.after(ctx, time.Now())
	return second, second.Term == first.Term || cursor > second.Last, err
}

func (h *hub) Head(ctx context.Context) (port.Position, error) {
	h.mu.Lock()
	detached := h.detached
	h.mu.Unlock()
	if detached != nil {
		return port.Position{}, errUnavailable
	}
	bounds, err := h.bounds.after(ctx, time.Now())
	return port.Position{Epoch: bounds.Epoch, ID: bounds.Last}, err
}
