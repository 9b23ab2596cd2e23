package sidecar

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/support"
	"github.com/jetbridge/jetbridge/internal/web/console"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
)

func (a *assembly) mountRoutes() error {
	a.router = httpapi.New(a.bridge, httpapi.Options{
		BasePath:     a.cfg.BasePath,
		Authenticate: a.gate.Authenticate,
		CORS:         a.gate.CORS,
		Keys:         apiKeys(a.cfg),
		Dev:          a.opts.Dev,
		WriteTimeout: a.cfg.Limits.WriteTimeout,
		Logger:       a.logger,
	})
	if err := a.mountEvents(); err != nil {
		return err
	}
	a.router.MountStream(a.awaitCommitted, a.schemaDocument)
	a.router.MountHistory(a.metrics.Counter("jetbridge_history_reads_total", "Requests to /history that were answered.", nil))
	a.router.MountProbes(a.ready)
	a.router.MountClient(a.opts.ClientJS)
	a.router.MountMetrics(a.metrics.Handler())
	status := support.StatusOptions{Version: a.opts.Version, Topics: a.cfg.BridgeTopics(), Ready: a.ready, Postgres: a.postgresStatus}
	for _, s := range a.streams {
		status.Streams = append(status.Streams, s.Name)
	}
	a.router.MountAdmin(support.Status(a.bridge, a.js, status))
	if a.cfg.Console {
		a.mountConsole()
	}
	return nil
}

func (a *assembly) mountConsole() {
	var activity console.Activity
	a.tasks = append(a.tasks, func(ctx context.Context) error {
		activity.Run(ctx, a.bridge.Sample)
		return nil
	})
	a.router.MountConsole(console.Handler())
	a.router.MountActivity(func() any { return activity.Points() })
}

func (a *assembly) mountSupport() {
	opts := support.Options{Stream: a.cfg.Stream.Name, History: &a.accessHistory}
	if a.grants != nil {
		opts.Records = a.grants.List
	}
	a.support = support.New(a.bridge, a.js, opts)
	a.tasks = append(a.tasks, a.support.Run)
	a.router.MountSupport(a.support.Connections, a.support.Grants, a.support.Explain)
}
