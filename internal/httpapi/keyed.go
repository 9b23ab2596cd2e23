package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/jetbridge/jetbridge/internal/port"
)

// Keyed mounts a route for the operator and the app's own servers. It never answers CORS.
func (rt *Router) Keyed(pattern string, h HandlerFunc) {
	guard := rt.checkKey
	if rt.opts.Dev {
		guard = checkLocal
	}
	rt.Open(pattern, func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Cache-Control", private)
		if err := guard(r); err != nil {
			return err
		}
		return h(w, r)
	})
}

func (rt *Router) checkKey(r *http.Request) error {
	if rt.opts.APIKey == "" {
		return port.Refuse(port.Forbidden, "this route is closed; set api_key to open it")
	}
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return port.Refuse(port.Unauthorized, "this route needs the header Authorization: Bearer <api_key>")
	}
	// Digests have one length, so the time taken does not give away the key's.
	got, want := sha256.Sum256([]byte(strings.TrimLeft(key, " "))), sha256.Sum256([]byte(rt.opts.APIKey))
	if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
		return port.Refuse(port.Unauthorized, "the bearer token is not this bridge's api_key")
	}
	return nil
}

// checkLocal keeps out the pages that a developer's browser has open: by Origin
// those that call loopback, and by Host those whose own name was pointed at it.
func checkLocal(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	addr, _ := netip.ParseAddr(host)
	if !addr.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return port.Refuse(port.Forbidden, "in dev this route answers only at localhost or a loopback address; use serve with an api_key for any other name")
	}
	for _, origin := range r.Header.Values("Origin") {
		if !strings.EqualFold(origin, "http://"+r.Host) {
			return port.Refuse(port.BadOrigin, "in dev this route refuses pages of another origin; call it from your server or a terminal")
		}
	}
	return nil
}
