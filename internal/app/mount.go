package app

import (
	"context"
	"net/http"
	"sync"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/port"
)

// Mounted is a bridge whose routes another program's HTTP server serves. Package
// sidecar describes its methods.
type Mounted struct {
	app *app
	// requests is read-locked by each request, so that a drain can wait for them.
	requests sync.RWMutex
}

// Mount is like [Run] up to the point where that listens.
func Mount(cfg *config.Config, opts Options) (*Mounted, error) {
	if err := Check(cfg); err != nil {
		return nil, err
	}
	a, err := start(cfg, opts)
	return &Mounted{app: a}, err
}

func (m *Mounted) Ready() error           { return m.app.ready() }
func (m *Mounted) Bridge() *bridge.Bridge { return (*bridge.Bridge)(m.app.hub) }

func (m *Mounted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Once the drain waits, a new request is still served, but is not waited for.
	if m.requests.TryRLock() {
		defer m.requests.RUnlock()
	}
	m.app.router.ServeHTTP(w, r)
}

func (m *Mounted) Run(ctx context.Context) error {
	return m.app.run(ctx, func(ctx context.Context) error {
		done := make(chan struct{})
		go func() {
			m.requests.Lock()
			defer m.requests.Unlock()
			close(done)
		}()
		return port.Wait(ctx, done)
	})
}
