package app

import (
	"context"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/metrics"
	"github.com/jetbridge/jetbridge/internal/sse"
	"github.com/jetbridge/jetbridge/ws"
)

// transports are the two ways in which /events is served.
type transports struct {
	sockets    *ws.Handler
	serverSent *sse.Handler
}

func (a *app) mountEvents() error {
	limits := a.cfg.Limits
	sockets, err := ws.New((*bridge.Bridge)(a.hub), ws.Options{
		Authenticate: func(r *http.Request) (bridge.Caller, error) {
			caller, err := a.gate.Authenticate(r)
			return bridge.Caller(caller), err
		},
		Reauthenticate: a.reauthenticate,
		// Whether Origin matters depends on the credential, so Authenticate checks it.
		CheckOrigin:          func(*http.Request) bool { return true },
		MaxFrameBytes:        limits.MaxFrameBytes,
		MaxCommandsPerSecond: limits.MaxCommandsPerSecond,
		PongTimeout:          a.cfg.Limits.PongTimeout,
		WriteTimeout:         limits.WriteTimeout,
	})
	if err != nil {
		return err
	}
	serverSent := sse.New(a.hub, sse.Options{Authenticate: a.gate.Authenticate, MaxIdentifierBytes: limits.MaxFrameBytes, Logger: a.logger})
	a.transports = transports{sockets, serverSent}
	a.router.MountEvents(sockets, serverSent.Serve)
	a.metrics.OnScrape(func(m metrics.Scrape) {
		m.Gauge("jetbridge_sse_connections", "Open connections that use Server-Sent Events.", float64(serverSent.Open()))
	})
	return nil
}

// shutdown drains both transports side by side.
func (t transports) shutdown(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return t.sockets.Shutdown(ctx) })
	group.Go(func() error { return t.serverSent.Shutdown(ctx) })
	return group.Wait()
}
