package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestHealthFollowsListenBasePathAndTLS(t *testing.T) {
	var ready atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("/rt/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, `{"detail":"NATS is away"}`)
		}
	})
	server := httptest.NewTLSServer(mux)
	defer server.Close()
	listen := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "0.0.0.0", 1)
	path := settingsFile(t, "listen: "+listen+"\nbase_path: /rt\ntls: {cert_file: jetbridge.yaml, key_file: jetbridge.yaml}")

	run(t.Context(), "", "health", "-c", path).wantError(t, "not ready", "503", "NATS is away")
	ready.Store(true)
	run(t.Context(), "", "health", "-c", path).want(t, "ready\n")
	server.Close()
	run(t.Context(), "", "health", "-c", path).wantError(t, "no bridge answers", "--config")
}
