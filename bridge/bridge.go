// Package bridge turns a log of messages into ordered, resumable subscriptions.
//
// Its promise: for each subscription, every valid event after the subscriber's
// cursor arrives in id order and once, or the subscriber is told that it was
// truncated. Package jetstream supplies the log, and package ws the socket.
package bridge

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// ErrRestarting ends the sessions of a bridge that stops.
var ErrRestarting = refusal.New(refusal.Restarting, "the bridge is restarting")

// Bridge fans logs out to subscribers. It has a [Feed] for each log, and a [Session]
// for each reader. It is safe for concurrent use.
type Bridge struct {
	opts    Options
	catalog *catalog.Catalog
	guard   *access.Guard
	feeds   []*Feed // the first is that of the default stream
	started atomic.Bool
	closed  closedList
	debug   debugLog

	pongTimeouts atomic.Uint64
	savedBytes   atomic.Uint64 // by compression

	mu            sync.Mutex
	connections   int
	byIdentity    map[string]int // connections of callers who are not anonymous
	refusals      map[refusal.Code]uint64
	clientBytes   int64 // what counts towards MaxClientBytes
	lastUniqueNow int64 // what uniqueNow last returned
}

// New checks the options and compiles the topics' schemas. It does no I/O.
func New(log Log, opts Options) (*Bridge, error) {
	opts = opts.withDefaults()
	streams := append([]Stream{{opts.StreamName, log}}, opts.MoreStreams...)
	if err := opts.check(streams); err != nil {
		return nil, err
	}
	topics, err := catalog.New(opts.Topics, catalog.Limits{MaxEventBytes: opts.MaxEventBytes, MaxEventDepth: opts.MaxEventDepth, Compression: opts.Compression})
	if err != nil {
		return nil, err
	}
	b := &Bridge{opts: opts, catalog: topics, byIdentity: map[string]int{}, refusals: map[refusal.Code]uint64{}}
	b.guard = access.NewGuard(access.Options{
		Catalog: topics, App: opts.Authorizer, Store: opts.Grants, RecheckEvery: opts.RecheckEvery, MaxRechecks: opts.MaxRechecks, Logger: opts.Logger,
	})
	b.debug.logger, b.debug.lines = opts.Logger, make(chan *slog.Record, maxDebugLines)
	for _, stream := range streams {
		b.feeds = append(b.feeds, newFeed(b, stream))
	}
	return b, nil
}

// Run follows the logs until ctx ends, and then returns nil. It waits for a log that
// is out of reach; an error means that a person must change something. When it
// returns, sockets that are still open are told to reconnect. Call it once.
func (b *Bridge) Run(ctx context.Context) error {
	if b.started.Swap(true) {
		return errors.New("a bridge runs only once")
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { b.debug.run(ctx); return nil })
	for _, f := range b.feeds {
		group.Go(func() error { return f.run(ctx) })
	}
	return group.Wait()
}

// Catalog returns the topics.
func (b *Bridge) Catalog() *catalog.Catalog { return b.catalog }

// Guard returns the access rule.
func (b *Bridge) Guard() *access.Guard { return b.guard }

// MaxSubscriptions is the limit for one session.
func (b *Bridge) MaxSubscriptions() int { return b.opts.MaxSubscriptions }

// Feed returns the feed of a stream, or nil. The empty name is that of the default stream.
func (b *Bridge) Feed(stream string) *Feed {
	for _, f := range b.feeds {
		if stream == "" || f.name == stream {
			return f
		}
	}
	return nil
}
