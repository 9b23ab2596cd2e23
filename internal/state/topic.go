package state

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

const (
	// flushAfter is how long the writer lets changes gather, and how often the others look for them.
	flushAfter = 250 * time.Millisecond
	// flushForReadAfter is the same while a reader waits, so that what was shown is mostly stored.
	flushForReadAfter = 25 * time.Millisecond
	// lease is how long the writer may leave work undone before another bridge does it.
	// It only spares wasted writes: the store's sequence check is what keeps the journal right.
	lease = 2 * time.Second
	// gapAfter is how long a gap is left unrecorded, for a bridge that has the events to step in.
	gapAfter = lease + time.Second
	// auditEvery is how often an idle journal is checked for damage.
	auditEvery = 2 * time.Second
	retryAfter = 500 * time.Millisecond
	// leaveWithin bounds the last flush.
	leaveWithin = 3 * time.Second
)

// topic is the goroutine that owns one topic's fold, journal and backlog.
type topic struct {
	*Keeper
	topic    string
	logger   *slog.Logger
	requests chan *request
	stats    atomic.Pointer[Stats]

	// fold is the journal replayed through last. Neither counts until loaded is true.
	fold   *fold
	last   message
	parts  assembler
	loaded bool
	// unfinished is true if the fold came from a journal that is still being restored,
	// and damaged if from one with messages missing. Such a fold is never served.
	unfinished, damaged bool
	// brokenBase is the base from which loading last failed.
	brokenBase uint64
	// counted and countedIndex are the fold's share of the keeper's totals.
	counted, countedIndex int64

	backlog   backlog
	stretches chan stretch
	stopTail  context.CancelFunc
	tails     sync.WaitGroup

	sweep *sweep
	// oldBase is the base at the last audit; all below purged is gone.
	oldBase, purged uint64

	waiting  []*request
	listings listings

	// progressAt is when another bridge was last seen to write.
	progressAt, wroteAt, syncedAt, auditedAt, retryAt time.Time
	leaving                                           bool
	complaints                                        rate.Sometimes
}

func newTopic(k *Keeper, name string) *topic {
	t := &topic{
		Keeper:     k,
		topic:      name,
		logger:     k.logger.With("topic", name),
		requests:   make(chan *request),
		fold:       newFold(),
		stopTail:   func() {},
		complaints: rate.Sometimes{Interval: 30 * time.Second},
	}
	t.stats.Store(&Stats{})
	return t
}

func (t *topic) run(ctx context.Context) {
	// The work outlasts ctx, for the last flush.
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer t.tails.Wait()
	defer stop()
	defer t.endSweep()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(leaveWithin, stop) })()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		stretches := t.stretches
		if t.backlog.full() {
			stretches = nil
		}
		select {
		case s := <-stretches:
			t.backlog.add(s)
		case r := <-t.requests:
			t.waiting = append(t.waiting, r)
		case <-timer.C:
		case <-ctx.Done():
		}
		t.gather(work)
		if err := t.step(work); errors.Is(err, errTooMany) {
			t.halt(ctx)
			return
		} else if err != nil {
			t.complain(err)
		}
		t.answer()
		timer.Reset(time.Until(t.wakeAt()))
	}
	if err := t.leave(work); err != nil && !errors.Is(err, nats.ErrDisconnected) {
		t.logger.Warn("the newest changes are not in the stored state yet; the next start reads them from the stream", "error", err)
	}
}

// gather takes whatever else is waiting, so that requests share one look at the journal.
func (t *topic) gather(ctx context.Context) {
	for n := len(t.stretches); n > 0 && !t.backlog.full(); n-- {
		t.backlog.add(<-t.stretches)
	}
	t.align(ctx)
	for {
		select {
		case r := <-t.requests:
			t.waiting = append(t.waiting, r)
		default:
			return
		}
	}
}

func (t *topic) align(ctx context.Context) {
	if t.loaded && !t.backlog.align(t.last.position()) {
		t.retail(ctx)
	}
}

// retail reads the log anew from the journal's cursor.
func (t *topic) retail(ctx context.Context) {
	t.stopTail()
	ctx, t.stopTail = context.WithCancel(ctx)
	from, out := t.last.position(), make(chan stretch, 16)
	t.backlog, t.stretches = backlog{}, out
	t.tails.Go(func() { pump(ctx, t.source.Tail(from), t.topic, from, out) })
}

// step does what is due in the store.
func (t *topic) step(ctx context.Context) error {
	if time.Now().Before(t.retryAt) || time.Now().Before(t.workAt()) {
		return nil
	}
	defer t.publishStats()
	if err := t.sync(ctx); err != nil {
		return err
	}
	t.syncedAt = time.Now()
	for _, r := range t.waiting {
		r.synced = true
	}
	if time.Since(t.auditedAt) >= auditEvery {
		if err := t.audit(ctx); err != nil {
			return err
		}
	}
	for more := true; more && !time.Now().Before(t.writeAt()); more = t.backlog.bytes >= recordBytes {
		if err := t.write(ctx); err != nil {
			return err
		}
	}
	if t.fold.shed && t.usable() && t.bytes.Load() <= t.maxBytes && slices.ContainsFunc(t.waiting, isRead) {
		return t.refill(ctx)
	}
	return nil
}

// workAt is when the store next needs a visit.
func (t *topic) workAt() time.Time {
	if !t.loaded || slices.ContainsFunc(t.waiting, func(r *request) bool { return !r.synced }) {
		return time.Time{}
	}
	at := earlier(t.auditedAt.Add(auditEvery), t.writeAt())
	if !t.isWriter() && (t.backlog.first() != nil || !t.usable()) {
		at = earlier(at, t.syncedAt.Add(flushAfter))
	}
	return at
}

func (t *topic) wakeAt() time.Time {
	at := later(t.retryAt, t.workAt())
	if len(t.waiting) > 0 {
		at = earlier(at, time.Now().Add(flushAfter))
	}
	return at
}

func (t *topic) usable() bool   { return t.loaded && !t.unfinished && !t.damaged }
func (t *topic) isWriter() bool { return t.last.Writer == t.name }

func (t *topic) complain(err error) {
	if errors.Is(err, errFenced) {
		t.retryAt = time.Now().Add(flushForReadAfter)
		return
	}
	t.retryAt = time.Now().Add(retryAfter)
	// The bridge itself reports an outage, and a first break is most often a sweep that overtook the load.
	if !errors.Is(err, nats.ErrDisconnected) && !errors.Is(err, errBroken) {
		t.complaints.Do(func() { t.logger.Warn("cannot keep the state now; trying again", "error", err) })
	}
}

func (t *topic) publishStats() {
	t.stats.Store(&Stats{Bytes: t.counted, Writer: t.isWriter(), Complete: t.usable() && !t.fold.missed, cursor: t.last.position()})
}

// leave stores what the bridge has read, and gives up the turn.
func (t *topic) leave(ctx context.Context) error {
	if !t.usable() {
		return nil
	}
	t.leaving, t.waiting = true, nil
	target, giveUp := t.source.Stats().Position, time.After(leaveWithin/3)
	for {
		if err := t.flush(ctx); errors.Is(err, errFenced) {
			continue
		} else if err != nil {
			return err
		}
		// A gap is left for a bridge that has the events, or for the next start.
		if at := t.last.position(); t.backlog.first() != nil || at.Epoch == target.Epoch && at.ID >= target.ID {
			return t.resign(ctx)
		}
		select {
		case s := <-t.stretches:
			t.backlog.add(s)
			t.gather(ctx)
		case <-giveUp:
			return t.resign(ctx)
		}
	}
}

func (t *topic) flush(ctx context.Context) error {
	err := t.sync(ctx)
	for err == nil && !time.Now().Before(t.writeAt()) {
		err = t.write(ctx)
	}
	return err
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
