// Package sidecar runs all of jetbridge inside a Go program, as an [http.Handler].
//
// It has every route that "jetbridge serve" has, under the setting base_path. The
// program's own server listens, so the settings listen, tls and log are not used.
package sidecar

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// Sidecar is a bridge with all its routes and stores. It is safe for concurrent use.
type Sidecar struct {
	parts *assembly
	// requests is read-locked by each request, so that a drain can wait for them.
	requests sync.RWMutex
}

// New checks the settings, starts the embedded NATS server if they ask for it, and
// begins to connect to NATS. Get cfg from [config.Load], or change [config.Default];
// [config.Config.Validate] has the rules for both. A nil logger means [slog.Default].
//
// Unless New fails, call [Sidecar.Run] once: it releases all of this when it returns.
func New(cfg *config.Config, logger *slog.Logger) (*Sidecar, error) {
	own := *cfg
	// These belong to the program's own server, so no rule about them applies.
	own.Listen, own.TLS, own.Log = "127.0.0.1:0", config.TLS{}, config.Default().Log
	if err := Check(&own); err != nil {
		return nil, err
	}
	logger = cmp.Or(logger, slog.Default())
	for _, warning := range own.Warnings {
		logger.Warn(warning)
	}
	a, err := start(&own, Options{ClientJS: client.Script(), Logger: logger})
	if err != nil {
		return nil, err
	}
	return &Sidecar{parts: a}, nil
}

// Run works until ctx ends. It then tells the sockets to reconnect, waits a few seconds
// for them and for requests under way, and returns nil. It waits for a NATS that is out
// of reach; an error means that a person must change something.
func (s *Sidecar) Run(ctx context.Context) error {
	return s.parts.run(ctx, func(ctx context.Context) error {
		done := make(chan struct{})
		go func() {
			s.requests.Lock()
			defer s.requests.Unlock()
			close(done)
		}()
		return wait.For(ctx, done)
	})
}

// Ready returns nil when GET /readyz would answer 200, and otherwise the cause.
func (s *Sidecar) Ready() error { return s.parts.ready() }

// ServeHTTP serves the routes. Give it whole paths, base_path included.
func (s *Sidecar) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Once the drain waits, a new request is still served, but is not waited for.
	if s.requests.TryRLock() {
		defer s.requests.RUnlock()
	}
	s.parts.router.ServeHTTP(w, r)
}

// Bridge returns the sidecar's bridge, for Head, Revoke and Subscribe. The sidecar runs it.
func (s *Sidecar) Bridge() *bridge.Bridge { return s.parts.bridge }
