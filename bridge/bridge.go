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
	"slices"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
)

// Bridge fans a log out to subscribers. It is safe for concurrent use.
type Bridge session.Hub

func (b *Bridge) hub() *session.Hub { return (*session.Hub)(b) }

// New checks the options and compiles the topics' schemas. It does no I/O.
func New(log Log, opts Options) (*Bridge, error) {
	switch {
	case log == nil:
		return nil, errors.New("a bridge needs a log")
	case opts.RecheckEvery < 0 || opts.RecheckEvery > access.MaxRecheckEvery:
		return nil, fmt.Errorf("RecheckEvery must be between 0 and %s", access.MaxRecheckEvery)
	case min(opts.CacheBytes, opts.MaxClientBytes) < 0 || min(opts.MaxEventBytes, opts.MaxEventDepth, opts.MaxSubscriptions, opts.MaxConnections, opts.MaxConnectionsPerIdentity) < 0:
		return nil, errors.New("a limit cannot be negative")
	}
	var topics []catalog.Topic
	for _, t := range opts.Topics {
		topics = append(topics, catalog.Topic{
			Name: t.Name, Description: t.Description, NATSSubject: t.NATSSubject,
			Reach: catalog.Reach(cmp.Or(t.Reach, Principal)), OwnedBySubject: t.OwnedBySubject, Roles: slices.Clone(t.Roles),
			Types: t.Types, PayloadSchema: t.PayloadSchema, Lenient: t.Lenient, IgnoreFormats: t.IgnoreFormats, Wildcards: t.Wildcards,
		})
	}
	cat, err := catalog.New(topics, catalog.Limits{MaxEventBytes: cmp.Or(opts.MaxEventBytes, 512<<10), MaxEventDepth: cmp.Or(opts.MaxEventDepth, 128)})
	if err != nil {
		return nil, err
	}
	rule := access.Options{Catalog: cat, RecheckEvery: opts.RecheckEvery}
	if opts.Authorizer != nil {
		rule.App = app{opts.Authorizer}
	}
	return (*Bridge)(session.NewHub(session.Options{
		Catalog:                   cat,
		Guard:                     access.NewGuard(rule),
		Streams:                   []session.Source{{Log: log.Port(port.Key{})}},
		CacheBytes:                cmp.Or(opts.CacheBytes, 64<<20),
		MaxSubscriptions:          cmp.Or(opts.MaxSubscriptions, 1000),
		MaxConnections:            cmp.Or(opts.MaxConnections, 100_000),
		MaxConnectionsPerIdentity: cmp.Or(opts.MaxConnectionsPerIdentity, 1000),
		MaxClientBytes:            opts.MaxClientBytes,
		Logger:                    cmp.Or(opts.Logger, slog.Default()),
	})), nil
}

// app adapts an Authorizer to the access rule.
type app struct{ authorizer Authorizer }

func (a app) Confirm(ctx context.Context, c access.Caller) (access.Caller, error) {
	now, err := a.authorizer.Confirm(ctx, Caller(c))
	return access.Caller(now), err
}

func (a app) Allow(ctx context.Context, c access.Caller, f port.Filter) (bool, error) {
	return a.authorizer.Allow(ctx, Caller(c), f.Topic, f.Subject)
}

// Run follows the log until ctx ends, and then returns nil. It waits for a log that
// is out of reach; an error means that a person must change something. When it
// returns, sockets that are still open are told to reconnect. Call it once.
func (b *Bridge) Run(ctx context.Context) error { return b.hub().Run(ctx) }

// Ready returns nil while the bridge follows the log, and otherwise the cause.
// A sidecar's bridge is ready while it follows any of its streams, once it has reached them all.
func (b *Bridge) Ready() error { return b.hub().Ready() }

// Port is unsupported: what it returns may change in any release.
func (b *Bridge) Port(port.Key) port.Hub { return b.hub() }
