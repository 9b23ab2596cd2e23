// Package bridge turns a log of messages into ordered, resumable subscriptions.
//
// Its promise: for each subscription, every valid event after the subscriber's
// cursor arrives in id order and once, or the subscriber is told that it was
// truncated. Package jetstream supplies the log, and package ws the socket.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

// Bridge fans one log out to subscribers. It is safe for concurrent use.
type Bridge struct{ hub *hub }

// New checks the options and compiles the topics' schemas. It does no I/O.
func New(log Log, opts Options) (*Bridge, error) {
	if log == nil {
		return nil, errors.New("a bridge needs a log")
	}
	if opts.RecheckEvery < 0 || opts.RecheckEvery > maxRecheckEvery {
		return nil, fmt.Errorf("RecheckEvery must be between 0 and %s", maxRecheckEvery)
	}
	if opts.CacheBytes < 0 || min(opts.MaxEventBytes, opts.MaxEventDepth, opts.MaxSubscriptions, opts.MaxConnections, opts.MaxConnectionsPerIdentity) < 0 {
		return nil, errors.New("a limit cannot be negative")
	}
	opts.RecheckEvery = cmp.Or(opts.RecheckEvery, maxRecheckEvery)
	opts.CacheBytes = cmp.Or(opts.CacheBytes, 64<<20)
	opts.MaxEventBytes = cmp.Or(opts.MaxEventBytes, 512<<10)
	opts.MaxEventDepth = cmp.Or(opts.MaxEventDepth, 128)
	opts.MaxSubscriptions = cmp.Or(opts.MaxSubscriptions, 1000)
	opts.MaxConnections = cmp.Or(opts.MaxConnections, 100_000)
	opts.MaxConnectionsPerIdentity = cmp.Or(opts.MaxConnectionsPerIdentity, 1000)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())

	catalog, err := newCatalog(opts)
	if err != nil {
		return nil, err
	}
	return &Bridge{newHub(log.Port(port.Key{}), catalog, opts)}, nil
}

// Run follows the log until ctx ends, and then returns nil. It waits for a log that
// is out of reach; an error means that a person must change something. When it
// returns, sockets that are still open are told to come back. Call it once.
func (b *Bridge) Run(ctx context.Context) error {
	h := b.hub
	if h.started.Swap(true) {
		return errors.New("a bridge runs only once")
	}
	var workers sync.WaitGroup
	workers.Go(h.bounds.run)
	for range pageReaders {
		workers.Go(h.readPages)
	}
	err := h.log.Follow(ctx, port.Spec{Topics: h.catalog.names(), MaxEventBytes: h.opts.MaxEventBytes}, h)
	h.stop()
	workers.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Ready returns nil while the bridge follows the log, and otherwise the cause.
func (b *Bridge) Ready() error {
	b.hub.mu.Lock()
	defer b.hub.mu.Unlock()
	return b.hub.detached
}

// Port is for jetbridge's own packages.
func (b *Bridge) Port(port.Key) port.Hub { return b.hub }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
