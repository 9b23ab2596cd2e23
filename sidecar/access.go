package sidecar

import (
	"context"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/access/auth"
	"github.com/jetbridge/jetbridge/internal/access/grants"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
	"github.com/jetbridge/jetbridge/internal/web/metrics"
)

// setUpAuth sets a.gate and a.grants.
func (a *assembly) setUpAuth() error {
	cfg := a.cfg.Auth
	opts := auth.Options{
		Anonymous:      cfg.Anonymous,
		AllowedOrigins: cfg.AllowedOrigins,
		PublicURL:      a.cfg.PublicURL,
		BasePath:       a.cfg.BasePath,
		Callback:       a.callbackOptions(cfg.Callback),
		Logger:         a.logger,
	}
	// Only a key in api_keys can have the right to read. With api_key alone, a client's token
	// goes to the JWT check or the callback, even if it equals that key.
	if len(a.cfg.APIKeys) > 0 {
		opts.Keys = apiKeys(a.cfg)
	}
	var err error
	if opts.JWT, err = jwtOptions(a.cfg); err != nil {
		return err
	}
	if opts.JWT != nil || opts.Callback != nil {
		a.grants = grants.New(a.js, grants.Options{
			Stream: a.cfg.Stream.Name, Replicas: a.cfg.Stream.Replicas, Logger: a.logger,
			OnRead: a.accessHistory.Add, OnErase: a.accessHistory.EraseGrants,
		})
		opts.Store = a.grants
	}
	a.gate, err = auth.New(opts)
	return err
}

func (a *assembly) callbackOptions(cfg config.Callback) *auth.CallbackOptions {
	// The metric is registered even without a callback.
	observe := a.metrics.Histogram("jetbridge_callback_seconds", "Time that the app took to answer auth.callback, failures included.")
	if cfg.URL == "" {
		return nil
	}
	return &auth.CallbackOptions{URL: cfg.URL, Timeout: cfg.Timeout, Concurrency: cfg.Concurrency, Observe: observe}
}

// mountAccess wires the routes that grant and revoke, and has revocations enforced.
func (a *assembly) mountAccess() {
	var store httpapi.GrantStore
	if a.grants != nil {
		store = a.grants
		a.metrics.OnScrape(a.reportUnstored)
		run := a.withAccessStreams(func(ctx context.Context) error {
			guard := a.bridge.Guard()
			return a.grants.Run(ctx, grants.Listener{Revoked: guard.Enforce, Ungranted: guard.Review, Lost: guard.EndAll})
		})
		a.tasks = append(a.tasks, func(ctx context.Context) error {
			defer a.gate.Close()
			return run(ctx)
		})
	}
	a.router.MountGrants(store)
}

func (a *assembly) reportUnstored(m metrics.Scrape) {
	for cause, n := range a.grants.Unstored() {
		m.With("cause", cause).Gauge("jetbridge_revocations_unstored", "Revocations that this bridge applies but JetStream has not stored, by the cause.", float64(n))
	}
}
