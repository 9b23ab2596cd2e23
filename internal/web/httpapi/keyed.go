package httpapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// Keyed mounts a route that needs an API key with the right. It is for the operator
// and the app's own servers, so it never answers CORS.
func (rt *Router) Keyed(pattern string, right apikey.Right, h HandlerFunc) {
	authorize := func(r *http.Request) error { return rt.checkKey(r, right) }
	if rt.opts.Dev {
		authorize = checkLocal
	}
	rt.Open(pattern, func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Cache-Control", private)
		if err := authorize(r); err != nil {
			return err
		}
		return h(w, r)
	})
}

func (rt *Router) checkKey(r *http.Request, right apikey.Right) error {
	if len(rt.opts.Keys) == 0 {
		return refusal.New(refusal.Forbidden, "this route is closed; set api_key to open it")
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return refusal.New(refusal.Unauthorized, "this route needs the header Authorization: Bearer <api_key>")
	}
	key, known := rt.opts.Keys.Find(strings.TrimLeft(secret, " "))
	if !known {
		return refusal.New(refusal.Unauthorized, "the bearer token is not this bridge's api_key")
	}
	return key.Require(right)
}

// checkLocal refuses the other pages that a developer's browser has open. The Origin
// check stops a page that calls loopback, and the Host check stops DNS rebinding.
func checkLocal(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	addr, _ := netip.ParseAddr(host)
	if !addr.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return refusal.New(refusal.Forbidden, "in dev this route answers only at localhost or a loopback address; use serve with an api_key for any other name")
	}
	for _, origin := range r.Header.Values("Origin") {
		if !strings.EqualFold(origin, "http://"+r.Host) {
			return refusal.New(refusal.BadOrigin, "in dev this route refuses pages of another origin; call it from your server or a terminal")
		}
	}
	return nil
}
