package app

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/auth"
	"github.com/jetbridge/jetbridge/internal/grants"
	"github.com/jetbridge/jetbridge/internal/httpapi"
	"github.com/jetbridge/jetbridge/internal/port"
)

// access decides who may read.
type access struct {
	// readers guards the socket and the readers' routes.
	readers    httpapi.Access
	authorizer *auth.Gate
	// store is nil if every reader is anonymous, as nothing can then be revoked.
	store *grants.Store
}

// newAccess runs before the bridge exists, as the bridge takes its authorizer.
func (a *app) newAccess() (*access, error) {
	cfg := a.cfg.Auth
	opts := auth.Options{
		Anonymous:      cfg.Anonymous,
		AllowedOrigins: cfg.AllowedOrigins,
		PublicURL:      a.cfg.PublicURL,
		BasePath:       a.cfg.BasePath,
		Callback:       a.callbackOptions(cfg.Callback),
		Logger:         a.logger,
	}
	var err error
	if opts.JWT, err = jwtOptions(cfg.JWT); err != nil {
		return nil, err
	}
	var store *grants.Store
	if opts.JWT != nil || opts.Callback != nil {
		store = grants.New(a.js, grants.Options{Stream: a.cfg.Stream.Name, Replicas: a.cfg.Stream.Replicas, Logger: a.logger})
		opts.Store = store
	}
	gate, err := auth.New(opts)
	if err != nil {
		return nil, err
	}
	return &access{readers: httpapi.Access{Authenticate: gate.Authenticate, CORS: gate.CORS}, authorizer: gate, store: store}, nil
}

func jwtOptions(cfg config.JWT) (_ *auth.JWTOptions, err error) {
	if cfg == (config.JWT{}) {
		return nil, nil
	}
	opts := &auth.JWTOptions{Secret: cfg.Secret, JWKSURL: cfg.JWKSURL, Issuer: cfg.Issuer, Audience: cfg.Audience, RequireDPoP: cfg.RequireDPoP}
	if cfg.PublicKeyFile != "" {
		opts.PublicKey, err = readText("auth.jwt.public_key_file", cfg.PublicKeyFile)
	}
	return opts, err
}

func (a *app) callbackOptions(cfg config.Callback) *auth.CallbackOptions {
	seconds := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "jetbridge_callback_seconds",
		Help: "Time that the app took to answer auth.callback, failures included.",
	})
	a.registry.MustRegister(seconds)
	if cfg.URL == "" {
		return nil
	}
	return &auth.CallbackOptions{URL: cfg.URL, Timeout: cfg.Timeout, Observe: func(d time.Duration) { seconds.Observe(d.Seconds()) }}
}

// mountAccess runs once the hub and the router exist.
func (a *app) mountAccess() error {
	routes := httpapi.Grants{Reaches: map[string]bridge.Reach{}, CheckIdentity: auth.CheckIdentity}
	for _, t := range a.cfg.Topics {
		routes.Reaches[t.Name] = bridge.Reach(t.Reach)
	}
	if store, gate := a.access.store, a.access.authorizer; store != nil {
		routes.Store = store
		a.hooks.Resume, a.hooks.AwaitsTurn = store.Sync, true
		a.tasks = append(a.tasks, func(ctx context.Context) error {
			defer gate.Close()
			return store.Run(ctx, grants.Listener{
				Revoked: func(identity, topic, subject string) {
					a.hub.Revoke(identity, topic, subject, func(c port.Caller) bool {
						return gate.Spares(bridge.Caller(c), topic, subject)
					})
				},
				Lost: a.hub.Dismiss,
			})
		})
	}
	a.router.MountGrants(routes)
	return nil
}

// ready returns nil unless callers with a credential would be turned away.
func (ac *access) ready() error {
	if ac.store == nil {
		return nil
	}
	return ac.store.Ready()
}
