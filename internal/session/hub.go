// Package session serves readers from the feeds. A session holds one reader's
// subscriptions and the queue of what it is to be told. It knows no transport.
package session

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/feed"
	"github.com/jetbridge/jetbridge/internal/port"
)

// ErrRestarting ends the sessions of a bridge that stops.
var ErrRestarting = port.Refuse(port.Restarting, "the bridge is restarting")

// Options configure a [Hub]. The limits count for all streams together.
type Options struct {
	Catalog *catalog.Catalog
	Guard   *access.Guard
	// Presence is required if a topic has presence.
	Presence Presence
	// Streams has at least one. The first is the default.
	Streams []Source

	CacheBytes                int64
	MaxSubscriptions          int
	MaxConnections            int
	MaxConnectionsPerIdentity int
	// MaxClientBytes limits what the sessions hold for their clients, beyond ownBytes each.
	MaxClientBytes int64

	// Lag, if set, receives the age of the oldest live event in each batch.
	Lag    func(time.Duration)
	Logger *slog.Logger
}

// Source is a log, under the name by which the catalog's topics refer to it.
type Source struct {
	Name string
	Log  port.Log
}

// Hub is the core of a bridge: its streams, and the sessions on them. It is safe for concurrent use.
type Hub struct {
	opts    Options
	streams []*stream
	started atomic.Bool
	closed  closedList
	debug   debugLog

	pongTimeouts, saved atomic.Uint64

	mu          sync.Mutex
	connections int
	byIdentity  map[string]int // connections of callers who are not anonymous
	refusals    map[port.Code]uint64
	clientBytes int64 // what counts towards MaxClientBytes
	lastOpened  int64
}

// NewHub returns a hub. It does no I/O.
func NewHub(opts Options) *Hub {
	opts.MaxClientBytes = cmp.Or(opts.MaxClientBytes, defaultMaxClientBytes)
	h := &Hub{opts: opts, byIdentity: map[string]int{}, refusals: map[port.Code]uint64{}}
	h.debug.logger, h.debug.lines = opts.Logger, make(chan *slog.Record, maxDebugLines)
	for _, source := range opts.Streams {
		h.streams = append(h.streams, newStream(h, source))
	}
	return h
}

// Run follows the streams until ctx ends, and then returns nil. An error means that a
// person must change something. Sessions that are still open then end as restarting.
func (h *Hub) Run(ctx context.Context) error {
	if h.started.Swap(true) {
		return errors.New("a bridge runs only once")
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { h.debug.run(ctx); return nil })
	for _, st := range h.streams {
		group.Go(func() error { st.releaseHeld(ctx); return nil })
		group.Go(func() error {
			defer st.endAll(ErrRestarting)
			return st.feed.Run(ctx)
		})
	}
	return group.Wait()
}

// Catalog returns the topics.
func (h *Hub) Catalog() *catalog.Catalog { return h.opts.Catalog }

// Guard returns the access rule.
func (h *Hub) Guard() *access.Guard { return h.opts.Guard }

// MaxSubscriptions is the limit for one session.
func (h *Hub) MaxSubscriptions() int { return h.opts.MaxSubscriptions }

// Feed returns the feed of a stream, or nil. The empty name is that of the default stream.
func (h *Hub) Feed(name string) *feed.Feed {
	if st := h.stream(name); st != nil {
		return st.feed
	}
	return nil
}

func (h *Hub) stream(name string) *stream {
	for _, st := range h.streams {
		if name == "" || st.name == name {
			return st
		}
	}
	return nil
}

// CountRefusal records that a caller was turned away.
func (h *Hub) CountRefusal(code port.Code) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refusals[code]++
}

// CountPongTimeout records that a socket was closed because it did not answer pings.
func (h *Hub) CountPongTimeout() { h.pongTimeouts.Add(1) }

// CountSaved records bytes that compression kept off the network.
func (h *Hub) CountSaved(bytes int) { h.saved.Add(uint64(bytes)) }

// Stats adds up the figures of all streams. The position is that of the default one.
func (h *Hub) Stats() port.Stats {
	h.mu.Lock()
	total := port.Stats{Connections: h.connections, Refusals: maps.Clone(h.refusals), Truncated: map[string]uint64{}}
	total.ClientBytes, total.PongTimeouts, total.SavedBytes = h.clientBytes, h.pongTimeouts.Load(), h.saved.Load()
	h.mu.Unlock()
	for i, st := range h.streams {
		s := st.feed.Stats()
		if i == 0 {
			total.Position = s.Position
		}
		total.CacheBytes += s.CacheBytes
		total.LogReads += s.LogReads

		st.feed.Lock()
		total.CatchingUp += int(st.catchingUp.Load())
		for name, topic := range st.topics {
			total.Subscriptions += topic.Subscriptions
			total.EventsIn += topic.EventsIn
			total.EventsOut += topic.EventsOut
			total.Rejected += st.feed.RejectedOf(name)
		}
		for _, cause := range feed.Causes {
			total.Truncated[string(cause)] += st.truncated[cause]
		}
		st.feed.Unlock()
	}
	return total
}

// addConnection refuses a connection that would pass a limit.
func (h *Hub) addConnection(identity string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.connections >= h.opts.MaxConnections:
		return port.Refuse(port.Full, "limits.max_connections (%d) is reached", h.opts.MaxConnections)
	case h.byIdentity[identity] >= h.opts.MaxConnectionsPerIdentity:
		return port.Refuse(port.Full, "limits.max_connections_per_identity (%d) is reached", h.opts.MaxConnectionsPerIdentity)
	}
	h.connections++
	if identity != "" {
		h.byIdentity[identity]++
	}
	return nil
}

func (h *Hub) removeConnection(identity string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.connections--
	if h.byIdentity[identity]--; h.byIdentity[identity] <= 0 {
		delete(h.byIdentity, identity)
	}
}
