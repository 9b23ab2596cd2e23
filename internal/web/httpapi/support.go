package httpapi

import (
	"context"
	"net/http"
	"net/url"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// Lookup answers a support route from its parameters. The result is sent as JSON.
type Lookup func(context.Context, url.Values) (any, error)

// MountSupport mounts the routes that say what became of an identity's connections and events.
func (rt *Router) MountSupport(connections, grants, explain Lookup) {
	rt.Keyed("GET /admin/connections", apikey.Inspect, connections.serve)
	rt.Keyed("GET /admin/grants", apikey.Inspect, grants.serve)
	rt.Keyed("GET /admin/explain", apikey.Inspect, explain.serve)
}

func (lookup Lookup) serve(w http.ResponseWriter, r *http.Request) error {
	query, err := wire.ParseParams(r.URL.RawQuery)
	if err != nil {
		return err
	}
	answer, err := lookup(r.Context(), query)
	if err != nil {
		return err
	}
	return writeJSON(w, answer)
}
