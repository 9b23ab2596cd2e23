package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/heap"
	"github.com/jetbridge/jetbridge/internal/nats/dial"
	"github.com/jetbridge/jetbridge/internal/nats/natsd"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/wait"
	"github.com/jetbridge/jetbridge/internal/web/server"
)

// The drain's deadlines, counted from its start. Docker kills a container 10 s after it asks it to stop.
// These leave enough of that time to flush the embedded server, or to give up on a silent NATS.
const (
	socketsDeadline  = 5 * time.Second
	requestsDeadline = 6 * time.Second
)

// Check refuses the settings, and the files they name, that [Serve] would refuse. It
// opens no port, reaches no server and writes nothing.
func Check(cfg *config.Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	quiet := slog.New(slog.DiscardHandler)
	if _, err := server.TLS(cfg.TLS.CertFile, cfg.TLS.KeyFile, quiet); err != nil {
		return err
	}
	nc, err := dial.Nowhere(dialOptions(cfg, quiet))
	if err != nil {
		return err
	}
	defer nc.Close()
	_, err = assemble(cfg, Options{Logger: quiet}, nc)
	return err
}

// Serve serves until ctx ends, drains, and returns nil. It waits for a NATS that is
// out of reach; an error means that a person must change something.
func Serve(ctx context.Context, cfg *config.Config, opts Options) error {
	// Check comes first, so that bad settings leave no data directory behind.
	if err := Check(cfg); err != nil {
		return err
	}
	ln, err := listen(cfg, opts)
	if err != nil {
		return err
	}
	defer ln.Close()
	a, err := start(cfg, opts)
	if err != nil {
		return err
	}
	if opts.TuneGC {
		go heap.Manage(ctx, cfg.Limits.CacheBytes)
	}
	addresses := Addresses{HTTP: ln.Addr().String()}
	if a.embedded != nil {
		addresses.NATS = a.embedded.Addr()
	}
	httpServer := server.New(a.router, cfg.Limits.WriteTimeout, a.logger)
	a.tasks = append(a.tasks,
		func(context.Context) error {
			if err := httpServer.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("serve HTTP: %w", err)
			}
			return nil
		},
		func(ctx context.Context) error { return a.announce(ctx, addresses) },
	)
	a.logger.Info("listening", "version", opts.Version, "http", addresses.HTTP, "embedded_nats", cmp.Or(addresses.NATS, "off"))
	err = a.run(ctx, func(ctx context.Context) error {
		defer httpServer.Close()
		return httpServer.Shutdown(ctx)
	})
	if opts.Dev && a.relay != nil {
		// No bridge will follow these slots again, and Postgres would keep its log for them.
		if dropErr := a.relay.DropSlots(context.WithoutCancel(ctx)); dropErr != nil {
			return errors.Join(err, fmt.Errorf("%w; find the slot in pg_replication_slots, and remove it with pg_drop_replication_slot", dropErr))
		}
	}
	return err
}

func listen(cfg *config.Config, opts Options) (net.Listener, error) {
	secure, err := server.TLS(cfg.TLS.CertFile, cfg.TLS.KeyFile, opts.Logger)
	if err != nil {
		return nil, err
	}
	setting := "the setting listen (JETBRIDGE_LISTEN)"
	if opts.Dev {
		setting = "--listen"
	}
	return server.Listen(cfg.Listen, setting, secure, opts.Logger)
}

// start connects to NATS, which it first starts if that is embedded, and wires the
// parts. [assembly.run] releases what start has opened.
func start(cfg *config.Config, opts Options) (_ *assembly, err error) {
	closed := make(chan struct{})
	natsOpts := []nats.Option{nats.ClosedHandler(func(*nats.Conn) { close(closed) })}
	var embedded *natsd.Server
	if cfg.NATS.URL == "" {
		embedded, err = natsd.Start(natsd.Options{
			Listen:     cfg.NATS.Embedded.Listen,
			DataDir:    cfg.NATS.Embedded.DataDir,
			Fsync:      cfg.NATS.Embedded.Fsync,
			MaxPayload: cfg.Limits.MaxEventBytes,
			Dev:        opts.Dev,
			Token:      cfg.APIKey,
			Subjects:   topicSubjects(cfg),
			Logger:     opts.Logger,
		})
		if err != nil {
			return nil, err
		}
		defer func() {
			if err != nil {
				embedded.Close()
			}
		}()
		natsOpts = append(natsOpts, embedded.InProcess())
	}
	nc, err := dial.Connect(dialOptions(cfg, opts.Logger), natsOpts...)
	if err != nil {
		return nil, err
	}
	a, err := assemble(cfg, opts, nc)
	if err != nil {
		nc.Close()
		return nil, err
	}
	a.tasks = append(a.tasks, func(ctx context.Context) error { return a.watchConnection(ctx, closed) })
	if a.embedded = embedded; embedded != nil {
		a.tasks = append(a.tasks, func(ctx context.Context) error { return a.watchStore(ctx, embedded) })
	}
	return a, nil
}

// run gives the tasks a context that outlives ctx, as sockets and requests need them
// until they have drained. endRequests waits for the HTTP requests under way.
func (a *assembly) run(ctx context.Context, endRequests func(context.Context) error) error {
	if a.embedded != nil {
		defer a.embedded.Close()
	}
	defer a.nc.Close()
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, working := errgroup.WithContext(working)
	for _, task := range a.tasks {
		group.Go(func() error { return task(working) })
	}
	select {
	case <-ctx.Done():
		a.logger.Info("draining", "connections", a.bridge.Stats().Connections)
	case <-working.Done():
	}
	a.drain(endRequests)
	stop()
	return group.Wait()
}

// drain keeps the listener open while the sockets leave, so that a load balancer
// reads "unready" and a late client hears "restarting" instead of a refused connection.
func (a *assembly) drain(endRequests func(context.Context) error) {
	a.unready.Store(refusal.New(refusal.Restarting, "the bridge is draining before it stops"))
	requests, cancel := context.WithTimeout(context.Background(), requestsDeadline)
	defer cancel()
	sockets, cancel := context.WithTimeout(requests, socketsDeadline)
	defer cancel()

	var transports errgroup.Group
	transports.Go(func() error { return a.sockets.Shutdown(sockets) })
	transports.Go(func() error { return a.serverSent.Shutdown(sockets) })
	if err := transports.Wait(); err != nil {
		a.logger.Warn("cut the sockets that did not close in time")
	}
	if err := endRequests(requests); err != nil {
		a.logger.Warn("cut the requests that did not finish in time")
	}
}

// announce reports the first moment at which the bridge is ready.
func (a *assembly) announce(ctx context.Context, addresses Addresses) error {
	for a.ready() != nil {
		if wait.Sleep(ctx, 10*time.Millisecond) != nil {
			return nil
		}
	}
	a.logger.Info("ready")
	if a.opts.OnReady != nil {
		a.opts.OnReady(addresses)
	}
	return nil
}

// watchConnection stops the process if the NATS client gives up for good, as it
// does on an error from the server that it does not know. Restarting the process mends that.
func (a *assembly) watchConnection(ctx context.Context, closed <-chan struct{}) error {
	select {
	case <-ctx.Done():
		return nil
	case <-closed:
		return fmt.Errorf("NATS closed the connection for good: %w", cmp.Or(a.nc.LastError(), nats.ErrConnectionClosed))
	}
}

// watchStore turns the bridge unready once the embedded server cannot write. The
// process stays, because a restart on a disk that is still full would only loop.
func (a *assembly) watchStore(ctx context.Context, embedded *natsd.Server) error {
	if err := embedded.Watch(ctx); err != nil {
		a.logger.Error("the bridge is unready until it is restarted", "error", err)
		a.unready.Store(refusal.New(refusal.Unavailable, "the embedded NATS cannot write to its data directory; free disk space, then restart"))
	}
	return nil
}
