// Package httpapi is the bridge's HTTP surface: the router, who may call what, and
// the routes other than the socket.
package httpapi

import (
	"cmp"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// Options configure a [Router].
type Options struct {
	// BasePath, unless empty, is the path that every route lives under.
	BasePath string
	// Authenticate says who is calling a route for readers, exactly as for a socket. It also refuses a bad Origin.
	Authenticate func(*http.Request) (access.Caller, error)
	// CORS reports whether a page of the request's Origin may read the answer, and
	// whether it may do so with its visitor's cookies. It is asked only if there is
	// an Origin, and for preflights too, which carry no credential.
	CORS func(*http.Request) (allowed, credentials bool)
	// Keys open the keyed routes, which are those mounted by [Router.Keyed]. With no key they are closed.
	Keys apikey.Set
	// Dev opens the keyed routes, with no key, to programs on this machine and to the bridge's own pages.
	Dev bool
	// WriteTimeout ends an answer whose reader takes no bytes for so long. The default is 30 s.
	WriteTimeout time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// HandlerFunc serves a route. It either answers and returns nil, or writes nothing
// and returns an error, which the router sends as a problem document. Only the
// text of a [refusal.Error] reaches the caller; any other error is logged and reads as 503.
type HandlerFunc func(http.ResponseWriter, *http.Request) error

// Router routes requests. Mount every route before it serves.
//
// A pattern is "METHOD /path" in the syntax of [http.ServeMux], without the base
// path. Handlers see the request's whole path, base included.
type Router struct {
	bridge          *bridge.Bridge
	opts            Options
	base            string // escaped, with no slash at its end
	mux             *http.ServeMux
	routes          map[string]map[string]HandlerFunc // by path, then method
	failureWarnings rate.Sometimes
	// compressors has a slot for each answer that may be gzipped at a time.
	compressors *semaphore.Weighted
}

// New returns a router with no routes, which counts its refusals in b.
func New(b *bridge.Bridge, opts Options) *Router {
	opts.BasePath = strings.TrimRight(opts.BasePath, "/")
	opts.WriteTimeout = cmp.Or(opts.WriteTimeout, 30*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	rt := &Router{
		bridge:          b,
		opts:            opts,
		base:            (&url.URL{Path: opts.BasePath}).EscapedPath(),
		mux:             http.NewServeMux(),
		routes:          map[string]map[string]HandlerFunc{},
		failureWarnings: rate.Sometimes{Interval: time.Second},
		compressors:     semaphore.NewWeighted(maxCompressors),
	}
	rt.mux.HandleFunc("/", rt.notFound)
	return rt
}

// Open mounts a route that anyone may call.
func (rt *Router) Open(pattern string, h HandlerFunc) {
	method, route, _ := strings.Cut(pattern, " ")
	methods := rt.routes[route]
	if methods == nil {
		methods = map[string]HandlerFunc{}
		rt.routes[route] = methods
		rt.mux.HandleFunc(rt.base+route, func(w http.ResponseWriter, r *http.Request) { rt.dispatch(w, r, methods) })
	}
	methods[method] = h
	if method == http.MethodGet {
		methods[http.MethodHead] = h
	}
}

// ServeHTTP implements [http.Handler].
func (rt *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// ServeMux would redirect to the cleaned path, and a producer that follows
	// redirects would then publish to another subject than the one it named.
	if p := r.URL.EscapedPath(); p != path.Clean(p) && p != path.Clean(p)+"/" || p == "//" {
		// With ?subject=, the subject in the path is not used, whatever a proxy made of it.
		if query, _ := wire.ParseParams(r.URL.RawQuery); !query.Has("subject") || strings.Contains(r.URL.Path, "..") {
			wire.WriteProblem(w, http.StatusNotFound, refusal.Invalid, "the path has an empty or dot segment; write a slash inside a subject as %2F, or use ?subject=")
			return
		}
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = path.Clean(r.URL.Path), ""
	}
	rt.mux.ServeHTTP(w, r)
}

func (rt *Router) dispatch(w http.ResponseWriter, r *http.Request, methods map[string]HandlerFunc) {
	h := methods[r.Method]
	if h == nil {
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		w.Header().Set("Allow", allowed)
		wire.WriteProblem(w, http.StatusMethodNotAllowed, refusal.Invalid, "this route takes only "+allowed)
		return
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w = &pacedWriter{ResponseWriter: w, timeout: rt.opts.WriteTimeout}
	if err := h(w, r); err != nil {
		rt.fail(w, r, err)
	}
}

func (rt *Router) notFound(w http.ResponseWriter, r *http.Request) {
	detail := "there is no such route"
	switch route, under := strings.CutPrefix(r.URL.Path, rt.opts.BasePath+"/"); {
	case !under:
		detail += "; this bridge's routes are under " + rt.base + "/"
	case route == "console":
		detail += "; the setting console: true turns it on"
	case route == "" && rt.routes["/console"] != nil:
		detail += "; the console is at " + rt.base + "/console"
	}
	wire.WriteProblem(w, http.StatusNotFound, refusal.Invalid, detail)
}

// pacedWriter bounds the time without progress. A deadline for the whole answer
// would cut off a large state on a slow link.
type pacedWriter struct {
	http.ResponseWriter
	timeout time.Duration
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	var written int
	for chunk := range slices.Chunk(p, 64<<10) {
		// This fails only for a writer with no connection, or a closed one, which Write reports.
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(w.timeout))
		n, err := w.ResponseWriter.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
