package bridge

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

// The causes of truncated, as metrics name them.
const (
	causeRemoved    = "removed"     // before the subscription began
	causeAhead      = "ahead"       // since is above the head
	causeEpoch      = "epoch"       // since belongs to another stream
	causeOvertaken  = "overtaken"   // during the subscription
	causeReplaced   = "replaced"    // the stream was replaced
	causeRolledBack = "rolled_back" // the stream lost its newest messages
)

var (
	errNotStarted  = errors.New("the stream has not been reached yet")
	errStopped     = errors.New("the bridge has stopped")
	errUnavailable = port.Refuse(port.Unavailable, "the event stream is out of reach; try again")
)

// hub is the state behind a Bridge.
//
// One lock guards the cache, the index and every session, which is what makes the
// hand-over from replay to live exact. Nothing done under it blocks.
type hub struct {
	log      port.Log
	catalog  *catalog
	opts     Options
	hooks    port.Hooks
	bounds   *boundsSharer
	rejected *rejectedList
	rechecks chan struct{} // a semaphore

	started atomic.Bool
	ctx     context.Context // ends when the bridge stops
	cancel  context.CancelFunc

	mu       sync.Mutex
	detached error // why the log is not being followed, or nil
	history  history
	position uint64        // every id up to here has been appended
	moved    chan struct{} // if not nil, closed when position or detached changes
	cache    cache
	index    index
	sessions map[*session]struct{}
	byName   map[string]map[*session]struct{} // by identity
	stats    port.Stats
}

// history is what is known of one unbroken run of the log.
type history struct {
	serial  int // counts the runs
	began   time.Time
	epoch   string
	origin  uint64 // the stream's first id
	from    uint64 // where following began
	first   uint64 // the oldest id retained, when last heard of
	last    uint64 // the highest id heard of, which may be past the position
	lastGap uint64 // the highest id known to have been removed

	swept answer // the bounds that the cache was last checked against for holes
}

func newHub(log port.Log, catalog *catalog, opts Options) *hub {
	ctx, cancel := context.WithCancel(context.Background())
	return &hub{
		log: log, catalog: catalog, opts: opts, ctx: ctx, cancel: cancel,
		bounds:   newBoundsSharer(ctx, log),
		rejected: newRejectedList(opts.Logger),
		rechecks: make(chan struct{}, maxRechecksAtOnce),
		detached: errNotStarted,
		cache:    newCache(opts.CacheBytes),
		index:    index{},
		sessions: map[*session]struct{}{},
		byName:   map[string]map[*session]struct{}{},
		stats: port.Stats{
			Refusals: map[port.Code]uint64{},
			Truncated: map[string]uint64{
				causeRemoved: 0, causeAhead: 0, causeEpoch: 0, causeOvertaken: 0, causeReplaced: 0, causeRolledBack: 0,
			},
		},
	}
}

func (h *hub) Install(hooks port.Hooks) {
	h.hooks = hooks
	for _, name := range hooks.StateTopics {
		if t := h.catalog.topics[name]; t != nil {
			t.keepsState = true
		}
	}
}

func (h *hub) Catalog() []byte           { return h.catalog.document }
func (h *hub) Rejected() []port.Rejected { return h.rejected.newestFirst() }
func (h *hub) MaxSubscriptions() int     { return h.opts.MaxSubscriptions }

func (h *hub) CountRefusal(code port.Code) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.Refusals[code]++
}

func (h *hub) Stats() port.Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.stats
	s.Position = port.Position{Epoch: h.history.epoch, ID: h.position}
	s.Connections = len(h.sessions)
	s.CacheBytes = h.cache.ringBytes + h.cache.olderBytes
	s.Truncated, s.Refusals = maps.Clone(s.Truncated), maps.Clone(s.Refusals)
	return s
}

// head is the newest id known. The caller holds the lock.
func (h *hub) head() uint64 { return max(h.position, h.history.last) }

// await waits until done, which runs under the lock, reports true. It is tried
// again each time the position moves or the log is lost or found.
func (h *hub) await(ctx context.Context, done func() bool) error {
	for {
		h.mu.Lock()
		if done() {
			h.mu.Unlock()
			return nil
		}
		if h.moved == nil {
			h.moved = make(chan struct{})
		}
		moved := h.moved
		h.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (h *hub) signalMoved() {
	if h.moved != nil {
		close(h.moved)
		h.moved = nil
	}
}

func (h *hub) stop() {
	h.cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.detached = errStopped
	h.signalMoved()
	why := port.Refuse(port.Restarting, "the bridge is restarting")
	for s := range h.sessions {
		s.end(why)
	}
}
