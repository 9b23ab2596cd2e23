package httpapi

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// AwaitCommitted returns once a topic's stream has what the app's database has committed. An empty topic means the default stream.
type AwaitCommitted func(ctx context.Context, topic string) error

// MountStream mounts /head and /schema. The schema may change with a table's columns.
func (rt *Router) MountStream(awaitCommitted AwaitCommitted, schema func() []byte) {
	rt.Reader("GET /head", func(w http.ResponseWriter, r *http.Request, caller access.Caller) error {
		return rt.serveHead(w, r, caller, awaitCommitted)
	})
	rt.crossOrigin("GET /schema", func(w http.ResponseWriter, r *http.Request) error {
		return document("application/json", schema())(w, r)
	})
}

// serveHead answers for the stream of ?topic=, or else for the default stream.
func (rt *Router) serveHead(w http.ResponseWriter, r *http.Request, caller access.Caller, awaitCommitted AwaitCommitted) error {
	var answer struct {
		Head  uint64 `json:"head"`
		Epoch string `json:"epoch"`
		// Stream is empty for the default stream.
		Stream string `json:"stream,omitempty"`
		// Proof is there only if it was asked for.
		Proof *event.Proof `json:"proof,omitempty"`
		// Who is an opaque name for the caller, by which a web page can tell that its user has changed.
		Who string `json:"who,omitempty"`
	}
	query, err := wire.ParseParams(r.URL.RawQuery)
	// A malformed query is refused only if the part that was left out may be one of these parameters.
	if err != nil && (strings.Contains(r.URL.RawQuery, "topic") || strings.Contains(r.URL.RawQuery, "committed")) {
		return err
	}
	topics := query["topic"]
	if len(topics) > 1 {
		return refusal.New(refusal.Invalid, "topic is given more than once, but each stream has a head of its own")
	}
	var topic string
	if len(topics) == 1 {
		// A socket's topic parameter may be passed on as it is, with its subject.
		topic, _, _ = subject.CutTarget(topics[0])
		t, err := rt.bridge.Catalog().Find(subject.Filter{Topic: topic})
		if err != nil {
			return err
		}
		if t.Stream != rt.bridge.Streams()[0] {
			answer.Stream = t.Stream
		}
	}
	switch query.Get("committed") {
	case "", "0":
	case "1":
		if err := awaitCommitted(r.Context(), topic); err != nil {
			return err
		}
	default:
		return refusal.New(refusal.Invalid, "committed must be 1 or 0")
	}
	head, err := rt.bridge.Feed(answer.Stream).Head(r.Context())
	if err != nil {
		return err
	}
	answer.Head, answer.Epoch = head.ID, head.Epoch
	if query.Has("proof") {
		answer.Proof = &head.Proof
	}
	if query.Get("renew") == "1" {
		answer.Who = caller.Who()
	}
	return writeJSON(w, answer)
}

// MountProbes mounts /healthz and /readyz. The text of ready's error is shown to anyone.
func (rt *Router) MountProbes(ready func() error) {
	rt.Open("GET /healthz", func(w http.ResponseWriter, _ *http.Request) error {
		writeOK(w)
		return nil
	})
	rt.Open("GET /readyz", func(w http.ResponseWriter, _ *http.Request) error {
		if err := ready(); err != nil {
			// The error is not returned, as the router would count it as a refusal.
			wire.WriteProblem(w, http.StatusServiceUnavailable, refusal.From(err).Code, err.Error())
			return nil
		}
		writeOK(w)
		if err := rt.bridge.Unfollowed(); err != nil { // A ready bridge may still have streams that it does not follow.
			fmt.Fprintln(w, err)
		}
		return nil
	})
}

func writeOK(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = io.WriteString(w, "ok\n")
}

// MountClient mounts /client.js, which any page may import.
func (rt *Router) MountClient(source []byte) {
	serve := document("text/javascript; charset=utf-8", source)
	rt.Open("GET /client.js", func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		return serve(w, r)
	})
	rt.Open("OPTIONS /client.js", func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		allowRequest(w, r, http.MethodGet)
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}

// MountConsole mounts /console and all below it. The handler sees paths without the base path.
func (rt *Router) MountConsole(console http.Handler) {
	serve := adapt(http.StripPrefix(rt.opts.BasePath, console))
	rt.Open("GET /console", serve)
	rt.Open("GET /console/", serve)
}

// MountMetrics mounts /metrics.
func (rt *Router) MountMetrics(metrics http.Handler) {
	rt.Keyed("GET /metrics", apikey.Metrics, adapt(metrics))
}

func adapt(h http.Handler) HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		h.ServeHTTP(w, r)
		return nil
	}
}

// document serves bytes that seldom change. Caches may keep them, but must revalidate before each use.
func document(contentType string, content []byte) HandlerFunc {
	etag := fmt.Sprintf(`"%.16x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		return nil
	}
}
