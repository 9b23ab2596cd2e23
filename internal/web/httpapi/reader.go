package httpapi

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// private is the Cache-Control of every answer that needed a credential.
const private = "private, no-store"

// ReaderFunc is a [HandlerFunc] for an accepted caller.
type ReaderFunc func(http.ResponseWriter, *http.Request, access.Caller) error

// Reader mounts a route for whoever may open a socket, with CORS.
func (rt *Router) Reader(pattern string, h ReaderFunc) {
	rt.crossOrigin(pattern, func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Cache-Control", private)
		caller, err := rt.opts.Authenticate(r)
		if err != nil {
			return err
		}
		if caller.Identity == "" {
			w.Header().Set("Cache-Control", "no-store")
		}
		return h(w, r, caller)
	})
}

// whoField returns the JSON member "who", by which a client that renews its credential can tell that its
// user has changed. As in the welcome message, it is left out for other clients and for anonymous ones.
func whoField(r *http.Request, caller access.Caller) string {
	if r.URL.Query().Get("renew") != "1" || caller.Identity == "" {
		return ""
	}
	return `,"who":"` + caller.Who() + `"`
}

// crossOrigin mounts a route and its preflight. Refusals carry the CORS headers
// too, or a page could not tell an expired token from a network fault.
func (rt *Router) crossOrigin(pattern string, h HandlerFunc) {
	rt.Open(pattern, func(w http.ResponseWriter, r *http.Request) error {
		if rt.allowOrigin(w, r) {
			w.Header().Set("Access-Control-Expose-Headers", "Retry-After, WWW-Authenticate")
		}
		return h(w, r)
	})
	method, route, _ := strings.Cut(pattern, " ")
	rt.Open("OPTIONS "+route, func(w http.ResponseWriter, r *http.Request) error {
		if rt.allowOrigin(w, r) {
			allowRequest(w, r, method)
		} else if r.Header.Get("Origin") != "" {
			return refusal.New(refusal.BadOrigin, "the page's origin is not in auth.allowed_origins")
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}

// allowRequest answers a preflight from an allowed origin. It allows every header
// that the page asks for, as tracing libraries add their own to each fetch. Access
// depends on the origin and the credential, and no other header changes it.
func allowRequest(w http.ResponseWriter, r *http.Request, method string) {
	requestedHeaders := strings.Join(r.Header.Values("Access-Control-Request-Headers"), ", ")
	w.Header().Add("Vary", "Access-Control-Request-Headers")
	w.Header().Set("Access-Control-Allow-Methods", method)
	w.Header().Set("Access-Control-Allow-Headers", cmp.Or(requestedHeaders, "Authorization, DPoP"))
	w.Header().Set("Access-Control-Max-Age", "600")
}

// allowOrigin sets the CORS headers, if the request has an Origin that may read the answer.
func (rt *Router) allowOrigin(w http.ResponseWriter, r *http.Request) bool {
	w.Header().Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	allowed, credentials := rt.opts.CORS(r)
	if !allowed {
		return false
	}
	w.Header().Set("Access-Control-Allow-Origin", origin)
	if credentials {
		w.Header().Set("Access-Control-Allow-Credentials", "true")
	}
	return true
}
