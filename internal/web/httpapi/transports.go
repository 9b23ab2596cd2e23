package httpapi

import (
	"net/http"
	"strings"
)

// MountEvents mounts /events, which serves both transports. The socket keeps its own
// deadlines and makes its own refusals.
func (rt *Router) MountEvents(socket http.Handler, serverSent HandlerFunc) {
	const route = "/events"
	// With the route already in rt.routes, crossOrigin only fills in methods, and leaves the mux to the handler below.
	methods := map[string]HandlerFunc{}
	rt.routes[route] = methods
	rt.crossOrigin("GET "+route, serverSent)
	rt.crossOrigin("POST "+route, serverSent)
	rt.mux.HandleFunc(rt.base+route, func(w http.ResponseWriter, r *http.Request) {
		if wantsServerSent(r) {
			rt.dispatch(w, r, methods)
		} else {
			socket.ServeHTTP(w, r)
		}
	})
}

// wantsServerSent reports whether a request is for Server-Sent Events. A GET that asks for neither
// transport goes to the socket's handler, whose refusal says what the address is for.
func wantsServerSent(r *http.Request) bool {
	if r.Method == http.MethodGet {
		return strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Accept"), ",")), "text/event-stream") &&
			!strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
	}
	return r.Method == http.MethodPost || r.Method == http.MethodOptions
}
