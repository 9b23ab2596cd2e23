// Package feed is one stream as the bridge holds it: how far it has been followed,
// a cache of its events, and the cursor that reads them.
package feed

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/port"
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
	ErrUnavailable = port.Refuse(port.Unavailable, "the event stream is out of reach; try again")
)

// Options configure a [Feed].
type Options struct {
	// Stream is the name by which the catalog's topics refer to the stream.
	Stream     string
	Log        port.Log
	Catalog    *catalog.Catalog
	CacheBytes int64
	Logger     *slog.Logger
}

// Listener hands a feed's new entries to live readers. It is called under the feed's lock.
type Listener interface {
	// Appended reports the entries that follow the last ones reported.
	Appended([]*Entry)
	// Restarted reports that the stream was replaced or rolled back, which ends every cursor.
	Restarted(Cause)
}

// Feed is safe for concurrent use, except where a method says that its caller holds the lock.
//
// The lock also guards the listener's sessions. Events are appended under it, and a
// replay turns live under it, which is why that hand-over is exact. Nothing done
// under it blocks. Readers that move their own cursors share it, as a read lock.
type Feed struct {
	opts     Options
	listener Listener
	bounds   *sharedBounds
	rejected *rejectedList
	lanes    lanes
	lender   lender
	listing  *semaphore.Weighted // held while the log is asked for its holes
	checkNow chan struct{}       // asks for a check for holes

	sync.RWMutex
	detached        error // why the log is not being followed, or nil
	generation      *generation
	changed         chan struct{} // if not nil, closed when the position or detached changes
	logReads        uint64
	rejectedByTopic map[string]uint64
}

// generation is what is known of the stream since it was last replaced or rolled back.
// Cursors and pages point to theirs, and are out of date once the feed has another.
type generation struct {
	began    time.Time
	epoch    string
	origin   uint64 // the stream's first id
	from     uint64 // the position at which following began
	position uint64 // every id up to here has been appended
	first    uint64 // the oldest id retained, when last heard of
	last     uint64 // the highest id heard of, which may be past the position
	managed  bool   // the bridge owns the stream

	cache *cache
	holes holeList
	// eventsByTopic counts the events that have been appended.
	eventsByTopic map[string]uint64
}

// New returns a feed. It does no I/O.
func New(opts Options, listener Listener) *Feed {
	return &Feed{
		opts: opts, listener: listener,
		bounds:          newSharedBounds(opts.Log),
		rejected:        newRejectedList(opts.Logger),
		lanes:           newLanes(),
		listing:         semaphore.NewWeighted(1),
		checkNow:        make(chan struct{}, 1),
		detached:        errNotStarted,
		rejectedByTopic: map[string]uint64{},
		generation:      &generation{cache: newCache(opts.CacheBytes, 0)},
	}
}

// Run follows the log until ctx ends, and then returns nil. It waits for a log that
// is out of reach; an error means that a person must change something.
func (f *Feed) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	working, stop := context.WithCancel(ctx)
	defer stop()
	workers.Go(func() { f.bounds.run(working) })
	workers.Go(func() { f.watchHoles(working) })
	for _, l := range f.lanes {
		for range l.loaders {
			workers.Go(func() { f.loadPages(working, l) })
		}
	}
	err := f.opts.Log.Follow(ctx, f.opts.Catalog.Spec(f.opts.Stream), f)
	f.Detach(errStopped)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Ready returns nil while the feed follows the log, and otherwise the cause.
func (f *Feed) Ready() error {
	f.Lock()
	defer f.Unlock()
	return f.detached
}

// Head returns the stream's newest id: at least every id acknowledged before the call.
func (f *Feed) Head(ctx context.Context) (port.Position, error) {
	if f.Ready() != nil {
		return port.Position{}, ErrUnavailable
	}
	bounds, err := f.bounds.after(ctx, time.Now())
	return port.Position{Epoch: bounds.Epoch, ID: bounds.Last}, err
}

// Following is like Ready, for a caller who holds the lock.
func (f *Feed) Following() bool { return f.detached == nil }

// Position is how far the stream has been followed. The caller holds the lock.
func (f *Feed) Position() port.Position {
	return port.Position{Epoch: f.generation.epoch, ID: f.generation.position}
}

// KnownHead is the highest id heard of. The caller holds the lock.
func (f *Feed) KnownHead() uint64 { return f.generation.last }

// Rejected lists the latest rejected messages, newest first.
func (f *Feed) Rejected() []port.Rejected {
	f.checkAfterStall()
	return f.rejected.newestFirst()
}

// Stats returns the figures that concern the stream. Those of sessions and topics are left out.
func (f *Feed) Stats() port.Stats {
	f.Lock()
	defer f.Unlock()
	return port.Stats{Position: f.Position(), CacheBytes: f.generation.cache.bytes(), LogReads: f.logReads}
}

// await waits until done reports true. It calls done under the lock, and again each
// time that the position moves or the log is lost or found.
func (f *Feed) await(ctx context.Context, done func() bool) error {
	for {
		f.Lock()
		if done() {
			f.Unlock()
			return nil
		}
		if f.changed == nil {
			f.changed = make(chan struct{})
		}
		changed := f.changed
		f.Unlock()
		if err := port.Wait(ctx, changed); err != nil {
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
