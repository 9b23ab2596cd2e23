package sidecar

import (
	"net/http"

	"github.com/jetbridge/jetbridge/internal/web/metrics"
	"github.com/jetbridge/jetbridge/internal/web/sse"
	"github.com/jetbridge/jetbridge/ws"
)

func (a *assembly) mountEvents() error {
	limits := a.cfg.Limits
	sockets, err := ws.New(a.bridge, ws.Options{
		Authenticate:   a.gate.Authenticate,
		Reauthenticate: a.gate.Reauthenticate,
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
	serverSent := sse.New(a.bridge, sse.Options{Authenticate: a.gate.Authenticate, MaxIdentifierBytes: limits.MaxFrameBytes, Logger: a.logger})
	a.sockets, a.serverSent = sockets, serverSent
	a.router.MountEvents(sockets, serverSent.Serve)
	a.metrics.OnScrape(func(m metrics.Scrape) {
		m.Gauge("jetbridge_sse_connections", "Open connections that use Server-Sent Events.", float64(serverSent.Open()))
	})
	return nil
}
