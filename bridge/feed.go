package bridge

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// logTimeout is how long a caller waits for a log that does not answer.
	logTimeout = 5 * time.Second
	retryDelay = 200 * time.Millisecond
)

var (
	errNotStarted = errors.New("the stream has not been reached yet")
	errStopped    = errors.New("the bridge has stopped")
	// ErrUnavailable refuses a reader while the stream is out of reach.
	ErrUnavailable = refusal.New(refusal.Unavailable, "the event stream is out of reach; try again")
)

// Feed is one stream as the bridge holds it: how far it has been followed, a cache of its
// events, and the sessions that read it. It is safe for concurrent use.
type Feed struct {
	bridge     *Bridge
	name       string
	log        Log
	cacheBytes int64 // its share of Options.CacheBytes
	logger     *slog.Logger

	bounds     *sharedBounds
	rejected   *rejectedList
	lanes      lanes
	lender     lender
	listing    *semaphore.Weighted // held while the log is asked for its holes
	proofReads *semaphore.Weighted // see maxProofReads
	checkNow   chan struct{}       // asks for a check for erasures
	anyHeld    chan struct{}       // says that held is not empty

	// mu guards the rest, and all of the feed's sessions. Events are appended under it, and a
	// replay turns live under it, which is why that hand-over is exact. Nothing done under it blocks.
	mu              sync.RWMutex
	detached        error // why the log is not being followed, or nil
	generation      *generation
	changed         chan struct{} // if not nil, closed when the position or detached changes
	sessions        map[*Session]struct{}
	subscribers     subscribers
	awaitingCommit  map[*Session]struct{} // sessions that asked for a commit beyond the position
	logReads        uint64                // counts the older pages that were loaded
	rejectedByTopic map[string]uint64

	// [Session.Next] holds only the read lock, so that sessions are served on all cores at
	// once. What it changes of the fields below is atomic, or is guarded by nextMu too.
	nextMu sync.Mutex
	// held are the sessions that wait for deliverable to move.
	held      map[*Session]struct{}
	topics    map[string]*TopicStats
	truncated map[Cause]uint64 // counts the truncated notices
	// Signed-in readers get no event above deliverable. It stays behind the position while
	// the bridge's knowledge of revocations is not current; see hold.go.
	deliverable atomic.Uint64
	catchingUp  atomic.Int64 // the groups that are behind
	// maxLag is the longest delivery lag since the last [Bridge.Sample], in nanoseconds.
	maxLag atomic.Int64
}

func newFeed(b *Bridge, stream Stream) *Feed {
	logger, cacheBytes := b.opts.Logger, b.opts.CacheBytes/int64(1+len(b.opts.MoreStreams))
	if len(b.opts.MoreStreams) > 0 {
		logger = logger.With("stream", stream.Name)
	}
	f := &Feed{
		bridge: b, name: stream.Name, log: stream.Log, cacheBytes: cacheBytes, logger: logger,
		bounds:          newSharedBounds(stream.Log),
		rejected:        newRejectedList(logger),
		lanes:           newLanes(),
		listing:         semaphore.NewWeighted(1),
		proofReads:      semaphore.NewWeighted(maxProofReads),
		checkNow:        make(chan struct{}, 1),
		anyHeld:         make(chan struct{}, 1),
		detached:        errNotStarted,
		generation:      &generation{cache: newCache(cacheBytes, 0)},
		sessions:        map[*Session]struct{}{},
		subscribers:     newSubscribers(),
		awaitingCommit:  map[*Session]struct{}{},
		rejectedByTopic: map[string]uint64{},
		held:            map[*Session]struct{}{},
		topics:          map[string]*TopicStats{},
		truncated:       map[Cause]uint64{},
	}
	for _, t := range b.catalog.OnStream(f.name) {
		f.topics[t.Name] = new(TopicStats)
	}
	return f
}

// spec says what the stream must hold for its topics.
func (f *Feed) spec() Spec {
	spec := Spec{Roots: map[string]string{}, MaxEventBytes: f.bridge.opts.MaxEventBytes}
	for _, t := range f.bridge.catalog.OnStream(f.name) {
		spec.Topics = append(spec.Topics, t.Name)
		if t.NATSSubject != "" {
			spec.Roots[t.Name] = t.NATSSubject
		}
	}
	return spec
}

// run follows the log until ctx ends, and then returns nil. It waits for a log that
// is out of reach; an error means that a person must change something.
func (f *Feed) run(ctx context.Context) error {
	defer f.endAll(ErrRestarting)
	var workers sync.WaitGroup
	defer workers.Wait()
	working, stop := context.WithCancel(ctx)
	defer stop()
	workers.Go(func() { f.bounds.run(working) })
	workers.Go(func() { f.watchErasures(working) })
	workers.Go(func() { f.releaseHeld(working) })
	for _, l := range f.lanes {
		for range l.loaders {
			workers.Go(func() { f.loadPages(working, l) })
		}
	}
	err := f.log.Follow(ctx, f.spec(), f)
	f.Detach(errStopped)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Ready returns nil while the feed follows the log, and otherwise the cause.
func (f *Feed) Ready() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.detached
}

// Head returns the stream's newest id: at least every id acknowledged before the call.
func (f *Feed) Head(ctx context.Context) (event.Position, error) {
	if f.Ready() != nil {
		return event.Position{}, ErrUnavailable
	}
	bounds, err := f.bounds.after(ctx, time.Now())
	return bounds.head(), err
}

// following is like Ready, for a caller who holds the lock.
func (f *Feed) following() bool { return f.detached == nil }

// position is how far the stream has been followed. The caller holds the lock.
func (f *Feed) position() event.Position { return f.generation.at(f.generation.position) }

// knownHead is the highest id that the stream is known to have reached. It may be above the position.
// The caller holds the lock.
func (f *Feed) knownHead() uint64 { return f.generation.last }

// Rejected lists the latest rejected messages, newest first.
func (f *Feed) Rejected() []RejectedMessage {
	f.checkAfterStall()
	return f.rejected.newestFirst()
}

// Stats returns the figures that concern the stream. Those of sessions and topics are left out.
func (f *Feed) Stats() Stats {
	f.mu.Lock()
	defer f.mu.Unlock()
	return Stats{Position: f.position(), CacheBytes: f.generation.cache.bytes(), LogReads: f.logReads}
}

// await waits until done reports true. It calls done under the lock, and again each
// time that the position moves or the log is attached or detached.
func (f *Feed) await(ctx context.Context, done func() bool) error {
	for {
		f.mu.Lock()
		if done() {
			f.mu.Unlock()
			return nil
		}
		if f.changed == nil {
			f.changed = make(chan struct{})
		}
		changed := f.changed
		f.mu.Unlock()
		if err := wait.For(ctx, changed); err != nil {
			return err
		}
	}
}

func (f *Feed) signalChange() {
	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
}

// endAll ends every session.
func (f *Feed) endAll(why *refusal.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.sessions {
		s.end(why)
	}
}
