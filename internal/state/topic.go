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

// shutdownTimeout bounds the last flush.
const shutdownTimeout = 3 * time.Second

// condition says how far a topic's fold can be relied on. Only a sound fold is served.
type condition uint8

const (
	// unloaded: the journal has yet to be read.
	unloaded condition = iota
	// sound: the fold is the whole journal, replayed through journal.last.
	sound
	// partial: the fold came from a journal that another bridge was still restoring.
	partial
	// damaged: the fold came from a journal with messages missing.
	damaged
)

// topic is the goroutine that owns one topic's fold, journal and backlog. Each round of its loop
// takes in what has arrived, visits the store if that is due, and answers the requests that it can.
type topic struct {
	keeper   *Keeper
	name     string
	opts     TopicOptions
	logger   *slog.Logger
	warnings rate.Sometimes
	stats    atomic.Pointer[Stats]

	journal   journal
	fold      *fold
	condition condition
	// brokenBase is the base from which loading last failed.
	brokenBase uint64
	// counted and countedOverhead are what this topic has added to the budget's bytes and overheadBytes.
	counted, countedOverhead int64
	resultCache              resultCache

	backlog backlog
	// stretches brings what the tail reads, for the backlog.
	stretches chan stretch
	stopTail  context.CancelFunc
	// readers are the goroutines that read the stream: the tail, and a revalidation.
	readers sync.WaitGroup

	// Callers send on newRequests and newErasures. requests and erasures are those that wait for an answer.
	newRequests chan *request
	requests    []*request
	newErasures chan *erasure
	erasures    []*erasure

	schedule     schedule
	revalidation revalidation
	compaction   *compaction // nil unless this bridge is compacting
	upkeep       upkeep
	stopping     bool // true during shutDown
}

func newTopic(k *Keeper, name string) *topic {
	t := &topic{
		keeper:      k,
		name:        name,
		opts:        k.opts.Topics[name],
		logger:      k.opts.Logger.With("topic", name),
		warnings:    rate.Sometimes{Interval: 30 * time.Second},
		journal:     journal{store: k.store, topic: name, self: k.name},
		fold:        emptyFold(k.opts.Topics[name]),
		stopTail:    func() {},
		newRequests: make(chan *request),
		newErasures: make(chan *erasure),
	}
	t.stats.Store(&Stats{})
	return t
}

func (t *topic) run(ctx context.Context) {
	// The work context ends later than ctx, to allow a last flush.
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer t.readers.Wait()
	defer stop()
	defer t.stopCompaction()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shutdownTimeout, stop) })()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		t.awaitInput(ctx, timer.C)
		began := time.Now()
		t.drainInput(work)
		if !began.Before(t.visitAt()) {
			if err := t.visitStore(work); errors.Is(err, errOverheadTooLarge) {
				t.halt(ctx)
				return
			} else if err != nil {
				t.retryLater(err)
			}
		}
		t.startRevalidation(work)
		// A scan gets as much time as all other work, so neither can starve the other.
		t.fold.continueScan(time.Now().Add(time.Since(began)))
		t.respond()
		t.finishErasures()
		timer.Reset(time.Until(t.wakeAt()))
	}
	t.fold.finishScan()
	t.respond()
	if err := t.shutDown(work); err != nil && !errors.Is(err, natsio.ErrDisconnected) {
		t.logger.Warn("the newest changes are not in the stored state yet; the next start reads them from the stream", "error", err)
	}
}

func (t *topic) awaitInput(ctx context.Context, wake <-chan time.Time) {
	stretches := t.stretches
	if t.backlog.full() {
		stretches = nil
	}
	select {
	case s := <-stretches:
		t.backlog.add(s)
	case r := <-t.newRequests:
		t.requests = append(t.requests, r)
	case e := <-t.newErasures:
		t.erasures = append(t.erasures, e)
	case outcomes := <-t.revalidation.done:
		t.takeOutcomes(outcomes)
	case <-wake:
	case <-ctx.Done():
	}
}

// drainInput takes the waiting stretches and requests without blocking, so that the requests share one visit to the store.
func (t *topic) drainInput(ctx context.Context) {
	for n := len(t.stretches); n > 0 && !t.backlog.full(); n-- {
		t.backlog.add(<-t.stretches)
	}
	t.alignBacklog(ctx)
	for {
		select {
		case r := <-t.newRequests:
			t.requests = append(t.requests, r)
		default:
			return
		}
	}
}

// visitStore reads what other bridges have written, and then writes what is due.
func (t *topic) visitStore(ctx context.Context) error {
	defer t.publishStats()
	if err := t.sync(ctx); err != nil {
		return err
	}
	t.schedule.pollAt = time.Now().Add(flushAfter)
	for _, r := range t.requests {
		r.synced = true
	}
	if err := t.checkJournal(ctx); err != nil {
		return err
	}
	// Stop after one write, so that requests are served, unless the backlog still holds a full record.
	for more := true; more; more = t.backlog.bytes >= recordBytes {
		if wrote, err := t.writeNext(ctx); err != nil {
			return err
		} else if !wrote {
			break
		}
	}
	// Evicted events are read back only when the state fits the limit again, and a read needs them.
	isRead := func(r *request) bool { return r.kind == readRequest }
	if t.fold.evicted && t.condition == sound && t.keeper.bytes.Load() <= t.keeper.maxBytes && slices.ContainsFunc(t.requests, isRead) {
		return t.reloadEvents(ctx)
	}
	return nil
}

func (t *topic) warn(err error) {
	// The bridge logs outages elsewhere. A first errBroken usually means that a compaction overtook the load.
	if !errors.Is(err, natsio.ErrDisconnected) && !errors.Is(err, errBroken) {
		t.warnings.Do(func() { t.logger.Warn("cannot keep the state now; trying again", "error", err) })
	}
}

func (t *topic) publishStats() {
	t.stats.Store(&Stats{
		Bytes:        t.counted,
		LostEntities: t.fold.lostEntities,
		Writer:       t.journal.isWriter(),
		Complete:     t.condition == sound && !t.fold.incomplete && len(t.fold.lossy) == 0,
		cursor:       t.journal.last.position(),
	})
}

// shutDown stores what the bridge has read, and steps down as the writer.
func (t *topic) shutDown(ctx context.Context) error {
	if t.condition != sound {
		return nil
	}
	t.stopping, t.requests, t.erasures = true, nil, nil
	// The tail gets a third of the time to reach the feed's position. The rest is for writing.
	target, giveUp := t.keeper.source.Stats().Position, time.After(shutdownTimeout/3)
	for {
		if err := t.flush(ctx); errors.Is(err, errFenced) {
			continue
		} else if err != nil {
			return err
		}
		// Any backlog left starts with a gap. Another bridge may have those events, so it is not recorded now.
		if at := t.journal.last.position(); t.backlog.first() != nil || at.Epoch == target.Epoch && at.ID >= target.ID {
			return t.journal.stepDown(ctx)
		}
		select {
		case s := <-t.stretches:
			t.backlog.add(s)
			t.drainInput(ctx)
		case <-giveUp:
			return t.journal.stepDown(ctx)
		}
	}
}

// flush writes all that is due.
func (t *topic) flush(ctx context.Context) error {
	err := t.sync(ctx)
	for wrote := true; wrote && err == nil; {
		wrote, err = t.writeNext(ctx)
	}
	return err
}
