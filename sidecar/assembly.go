package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/access/auth"
	"github.com/jetbridge/jetbridge/internal/access/grants"
	"github.com/jetbridge/jetbridge/internal/nats/natsd"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/postgres"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/state"
	"github.com/jetbridge/jetbridge/internal/state/presence"
	"github.com/jetbridge/jetbridge/internal/support"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
	"github.com/jetbridge/jetbridge/internal/web/metrics"
	"github.com/jetbridge/jetbridge/internal/web/sse"
	"github.com/jetbridge/jetbridge/ws"
)

// Options are what a process needs beside its settings.
type Options struct {
	// Dev lets programs on this machine use, without a key, the routes that need an API key. It also
	// drops the Postgres replication slots when [Serve] returns.
	Dev     bool
	Version string
	// ClientJS is served at /client.js.
	ClientJS []byte
	Logger   *slog.Logger
	// TuneGC lets the bridge decide when the whole process collects garbage.
	TuneGC bool
	// OnReady, if set, is called once, when the bridge is first ready.
	OnReady func(Addresses)
}

// Addresses are where the process listens, each as host:port with the real port.
type Addresses struct {
	HTTP string
	// NATS is empty unless the server is embedded.
	NATS string
}

// assembly is all the parts of a bridge, wired together. Nothing in it does I/O until its tasks run.
type assembly struct {
	cfg      *config.Config
	opts     Options
	logger   *slog.Logger
	nc       *nats.Conn
	embedded *natsd.Server // nil if NATS is external
	js       natsjs.JetStream
	metrics  metrics.Registry

	// streams are those that hold a topic, in the order of the settings. The first is the bridge's default stream.
	streams []stream
	keepers map[string]*state.Keeper // by stream
	// claimed are the streams of state and grants, which must not serve another app. [CheckServers] checks that.
	claimed []*natsio.Companion

	gate *auth.Gate
	// grants is nil without auth.jwt and auth.callback, as no reader then signs in as a user.
	grants   *grants.Store
	presence *presence.Table
	bridge   *bridge.Bridge
	router   *httpapi.Router
	support  *support.Service
	// accessHistory collects the grants and revocations that the grants store reads, for the support service.
	accessHistory support.History
	sockets       *ws.Handler
	serverSent    *sse.Handler
	// relay is nil without postgres.url.
	relay *postgres.Relay
	// describedTables is the /schema document with the schemas of the tables' rows, once Postgres has described them.
	describedTables atomic.Pointer[[]byte]

	// tasks run until their context ends, which is after the sockets have drained.
	// An error from one stops the process.
	tasks []func(context.Context) error
	// unready, once set, is why the process will not be ready again.
	unready atomic.Pointer[refusal.Error]
}

// assemble wires the parts. [Check] runs it too, so it may read files but must start nothing and
// use no network. Such work belongs in a.tasks.
func assemble(cfg *config.Config, opts Options, nc *nats.Conn) (*assembly, error) {
	a := &assembly{cfg: cfg, opts: opts, logger: opts.Logger, nc: nc, metrics: metrics.New()}
	var err error
	if a.js, err = natsio.JetStream(nc, cfg.NATS.Domain); err != nil {
		return nil, fmt.Errorf("nats.domain: %w", err)
	}
	a.presence = a.newPresence()
	if a.bridge, err = a.newBridge(); err != nil {
		return nil, err
	}
	a.tasks = append(a.tasks, a.bridge.Run)
	a.metrics.OnScrape(a.reportBridge)

	if err := a.mountRoutes(); err != nil {
		return nil, err
	}
	a.mountAccess()
	a.mountSupport()
	a.mountPublish()
	if err := a.mountState(); err != nil {
		return nil, err
	}
	a.mountErase()
	return a, nil
}

func (a *assembly) newBridge() (*bridge.Bridge, error) {
	logs, err := a.newLogs()
	if err != nil {
		return nil, err
	}
	if len(logs) == 0 {
		return nil, errors.New("a bridge needs at least one topic")
	}
	if err := a.setUpAuth(); err != nil {
		return nil, err
	}
	lag := a.metrics.Histogram("jetbridge_delivery_lag_seconds",
		"Time from the stream storing a live event to the start of its write to a connection, for the oldest event of each write.",
		.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10)
	limits := a.cfg.Limits
	opts := bridge.Options{
		Topics:                    a.cfg.BridgeTopics(),
		Authorizer:                a.gate.App(),
		RecheckEvery:              a.cfg.Auth.RecheckEvery,
		MaxRechecks:               a.gate.MaxRechecks(),
		CacheBytes:                limits.CacheBytes,
		MaxEventBytes:             limits.MaxEventBytes,
		MaxEventDepth:             limits.MaxEventDepth,
		MaxSubscriptions:          limits.MaxSubscriptions,
		MaxConnections:            limits.MaxConnections,
		MaxConnectionsPerIdentity: limits.MaxConnectionsPerIdentity,
		MaxClientBytes:            limits.MaxClientBytes,
		Compression:               a.cfg.Compression,
		StreamName:                logs[0].Name,
		MoreStreams:               logs[1:],
		Logger:                    a.logger,
		Lag:                       lag,
		Presence:                  a.presence,
	}
	if a.grants != nil {
		opts.Grants = a.grants
	}
	return bridge.New(logs[0].Log, opts)
}

func (a *assembly) ready() error {
	if cause := a.unready.Load(); cause != nil {
		return cause
	}
	if err := a.bridge.Ready(); err != nil || a.grants == nil {
		return err
	}
	return a.grants.Ready()
}
