package app

import (
	"errors"
	"net/http"
	"slices"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/httpapi"
	"github.com/jetbridge/jetbridge/internal/port"
)

// access decides who may read.
type access struct {
	// readers guards the socket and the readers' routes.
	readers    httpapi.Access
	authorizer bridge.Authorizer
}

// newAccess runs before the bridge exists, as the bridge takes its authorizer.
func (a *app) newAccess() (*access, error) {
	auth := a.cfg.Auth
	if auth.JWT != (config.JWT{}) || auth.Callback.URL != "" {
		return nil, errors.New("auth: only anonymous is supported")
	}
	allowed := func(r *http.Request) bool {
		origin := r.Header.Get("Origin")
		return origin == "" || len(auth.AllowedOrigins) == 0 || slices.Contains(auth.AllowedOrigins, origin)
	}
	return &access{readers: httpapi.Access{
		Authenticate: func(r *http.Request) (bridge.Caller, error) {
			if !allowed(r) {
				return bridge.Caller{}, port.Refuse(port.BadOrigin, "the page's origin is not in auth.allowed_origins")
			}
			return bridge.Caller{}, nil
		},
		CORS: func(r *http.Request) (bool, bool) { return allowed(r), false },
	}}, nil
}

// mountAccess runs once the hub and the router exist.
func (a *app) mountAccess() error { return nil }
