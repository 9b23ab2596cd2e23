package state

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

const (
	// flushAfter is how long the writer batches changes, and how often other bridges poll the journal.
	flushAfter = 250 * time.Millisecond
	// flushForReadAfter replaces flushAfter while a reader waits, so that what readers see is stored soon.
	flushForReadAfter = 25 * time.Millisecond
	// lease is how long the writer may leave work undone before another bridge does it.
	// The lease only avoids wasted writes. The store's sequence check keeps the journal correct.
	lease = 2 * time.Second
	// gapAfter is how long a bridge waits to record a gap, in case another bridge has the events.
	gapAfter = lease + time.Second
	// checkEvery is how often an idle journal is checked for damage.
	checkEvery = 2 * time.Second
	retryAfter = 500 * time.Millisecond
	// shutdownTimeout bounds the last flush.
	shutdownTimeout = 3 * time.Second
)

// topic is the goroutine that owns one topic's fold, journal and backlog.
type topic struct {
	*Keeper
	topic    string
	logger   *slog.Logger
	requests chan *request
	stats    atomic.Pointer[Stats]

	// fold is the journal replayed through last. Both are valid only while loaded is true.
	fold   *fold
	last   message
	parts  assembler
	loaded bool
	// partial is true if the fold came from a journal that is still being restored.
	// damaged is true if the journal had messages missing. Such a fold is never served.
	partial, damaged bool
	// brokenBase is the base from which loading last failed.
	brokenBase uint64
	// counted and countedIndex are the fold's share of the keeper's totals.
	counted, countedIndex int64

	backlog  backlog
	segments chan segment
	stopTail context.CancelFunc
	tails    sync.WaitGroup

	revalidation revalidation

	compaction *compaction
	// compactionWanted is true while an erasure waits for a compaction to start.
	compactionWanted bool
	// oldBase is the base at the last journal check. Messages below purged have been purged.
	oldBase, purged uint64

	waiting     []*request
	resultCache resultCache

	// progressAt is when another bridge was last seen to write.
	progressAt, wroteAt, syncedAt, checkedAt, retryAt time.Time
	stopping                                          bool
	warnings                                          rate.Sometimes
}

func newTopic(k *Keeper, name string) *topic {
	t := &topic{
		Keeper:   k,
		topic:    name,
		logger:   k.opts.Logger.With("topic", name),
		requests: make(chan *request),
		fold:     k.emptyFold(name),
		stopTail: func() {},
		warnings: rate.Sometimes{Interval: 30 * time.Second},
	}
	t.stats.Store(&Stats{})
	return t
}

func (t *topic) run(ctx context.Context) {
	// The work context ends later than ctx, to allow a last flush.
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer t.tails.Wait()
	defer stop()
	defer t.stopCompaction()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shutdownTimeout, stop) })()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		segments := t.segments
		if t.backlog.full() {
			segments = nil
		}
		select {
		case s := <-segments:
			t.backlog.add(s)
		case r := <-t.requests:
			t.waiting = append(t.waiting, r)
		case entries := <-t.revalidation.done:
			t.takeVerdicts(entries)
		case <-timer.C:
		case <-ctx.Done():
		}
		began := time.Now()
		t.drain(work)
		if err := t.step(work); errors.Is(err, errIndexTooLarge) {
			t.halt(ctx)
			return
		} else if err != nil {
			t.retryLater(err)
		}
		t.startRevalidation(work)
		// A scan gets as much time as all other work, so neither can starve the other.
		t.fold.continueScan(time.Now().Add(time.Since(began)))
		t.respond()
		timer.Reset(time.Until(t.wakeAt()))
	}
	t.fold.finishScan()
	t.respond()
	if err := t.shutDown(work); err != nil && !errors.Is(err, natsio.ErrDisconnected) {
		t.logger.Warn("the newest changes are not in the stored state yet; the next start reads them from the stream", "error", err)
	}
}

// drain empties the channels, so that queued requests share one read of the journal.
func (t *topic) drain(ctx context.Context) {
	for n := len(t.segments); n > 0 && !t.backlog.full(); n-- {
		t.backlog.add(<-t.segments)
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
		t.restartTail(ctx)
	}
}

// restartTail discards the backlog and reads the log again from the journal's cursor.
func (t *topic) restartTail(ctx context.Context) {
	t.stopTail()
	ctx, t.stopTail = context.WithCancel(ctx)
	from, out := t.last.position(), make(chan segment, 16)
	t.backlog, t.segments = backlog{}, out
	t.tails.Go(func() { t.readSegments(ctx, from, out) })
}

// step does the reads and writes of the store that are due.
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
	if time.Since(t.checkedAt) >= checkEvery {
		if err := t.checkJournal(ctx); err != nil {
			return err
		}
	}
	for more := true; more && !time.Now().Before(t.writeAt()); more = t.backlog.bytes >= recordBytes {
		if err := t.write(ctx); err != nil {
			return err
		}
	}
	if t.fold.evicted && t.usable() && t.bytes.Load() <= t.maxBytes && slices.ContainsFunc(t.waiting, isRead) {
		return t.reloadEvents(ctx)
	}
	return nil
}

// workAt returns when step next has something to do.
func (t *topic) workAt() time.Time {
	if !t.loaded || slices.ContainsFunc(t.waiting, func(r *request) bool { return !r.synced }) {
		return time.Time{}
	}
	at := earlier(t.checkedAt.Add(checkEvery), t.writeAt())
	if !t.isWriter() && (t.backlog.first() != nil || !t.usable()) {
		at = earlier(at, t.syncedAt.Add(flushAfter))
	}
	return at
}

func (t *topic) wakeAt() time.Time {
	if t.fold.scan != nil {
		return time.Time{}
	}
	at := later(t.retryAt, t.workAt())
	if len(t.waiting) > 0 {
		at = earlier(at, time.Now().Add(flushAfter))
	}
	return at
}

func (t *topic) usable() bool   { return t.loaded && !t.partial && !t.damaged }
func (t *topic) isWriter() bool { return t.last.Writer == t.name }

func (t *topic) retryLater(err error) {
	if errors.Is(err, errFenced) {
		t.retryAt = time.Now().Add(flushForReadAfter)
		return
	}
	t.retryAt = time.Now().Add(retryAfter)
	t.warn(err)
}

func (t *topic) warn(err error) {
	// The bridge logs outages elsewhere. A first errBroken usually means that a compaction overtook the load.
	if !errors.Is(err, natsio.ErrDisconnected) && !errors.Is(err, errBroken) {
		t.warnings.Do(func() { t.logger.Warn("cannot keep the state now; trying again", "error", err) })
	}
}

func (t *topic) publishStats() {
	complete := t.usable() && !t.fold.incomplete && t.fold.rejections.counts[lost] == 0
	t.stats.Store(&Stats{Bytes: t.counted, Writer: t.isWriter(), Complete: complete, cursor: t.last.position()})
}

// shutDown stores what the bridge has read, and releases the lease.
func (t *topic) shutDown(ctx context.Context) error {
	if !t.usable() {
		return nil
	}
	t.stopping, t.waiting = true, nil
	target, giveUp := t.source.Stats().Position, time.After(shutdownTimeout/3)
	for {
		if err := t.flush(ctx); errors.Is(err, errFenced) {
			continue
		} else if err != nil {
			return err
		}
		// Any backlog left starts with a gap. Another bridge may have those events, so it is not recorded now.
		if at := t.last.position(); t.backlog.first() != nil || at.Epoch == target.Epoch && at.ID >= target.ID {
			return t.releaseLease(ctx)
		}
		select {
		case s := <-t.segments:
			t.backlog.add(s)
			t.drain(ctx)
		case <-giveUp:
			return t.releaseLease(ctx)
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
