package app

import (
	"net/http"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/metrics"
	"github.com/jetbridge/jetbridge/internal/sse"
	"github.com/jetbridge/jetbridge/ws"
)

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
	a.sockets, a.serverSent = sockets, serverSent
	a.router.MountEvents(sockets, serverSent.Serve)
	a.metrics.OnScrape(func(m metrics.Scrape) {
		m.Gauge("jetbridge_sse_connections", "Open connections that use Server-Sent Events.", float64(serverSent.Open()))
	})
	return nil
}
