// Package console serves the operator's page. The page holds no secret and has no
// privilege: it calls the bridge's routes with whatever credentials are typed into it.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed assets
var assets embed.FS

// Trusted Types make the browser refuse any string as markup, so an event's text
// stays text even if a script here makes a mistake.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page at /console and its assets under /console/. It expects
// the base path to be stripped, and /client.js to be served beside it.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /console", file("assets/console.html"))
	mux.HandleFunc("GET /console/{$}", func(w http.ResponseWriter, _ *http.Request) {
		// http.Redirect would make the address absolute, and so lose the base path.
		w.Header().Set("Location", "../console")
		w.WriteHeader(http.StatusFound)
	})
	names, _ := fs.Glob(assets, "assets/*") // only a malformed pattern fails
	for _, name := range names {
		if !strings.HasSuffix(name, ".html") {
			mux.Handle("GET /console"+strings.TrimPrefix(name, "assets"), file(name))
		}
	}
	return mux
}

func file(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-cache")
		http.ServeFileFS(w, r, assets, name)
	}
}
