package sidecar_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/access/auth"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/sidecar"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const settings = `
auth: {jwt: {secret: a-secret-of-exactly-32-bytes-...}}
nats: {embedded: {listen: "127.0.0.1:0"}}
topics: [{name: orders, reach: consented, state: true}]
`

// start runs a sidecar on an embedded NATS of its own, until the test ends.
func start(t *testing.T, cfg *config.Config) *sidecar.Sidecar {
	t.Helper()
	cfg.NATS.Embedded.Listen, cfg.NATS.Embedded.DataDir = "127.0.0.1:0", t.TempDir()
	s := must(sidecar.New(cfg, slog.New(slog.DiscardHandler)))
	stopped := make(chan error)
	go func() { stopped <- s.Run(t.Context()) }()
	t.Cleanup(func() { <-stopped })
	rig.Eventually(t, "the sidecar", func() bool { return s.Ready() == nil })
	return s
}

func TestARevocationFromGoOutlivesARestart(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "jetbridge.yaml")
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg := must(config.Load(file))
	token := must(auth.Mint(auth.JWTOptions{Secret: cfg.Auth.JWT.Secret}, auth.Claims{Identity: "ann", Grants: []string{"orders"}, TTL: time.Hour}))

	for _, want := range []int{http.StatusOK, http.StatusForbidden} {
		s := must(sidecar.New(cfg, slog.New(slog.DiscardHandler)))
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- s.Run(ctx) }()
		rig.Eventually(t, "the sidecar", func() bool { return s.Ready() == nil })
		get := func(path string) *httptest.ResponseRecorder {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
			r.Header.Set("Authorization", "Bearer "+token)
			s.ServeHTTP(w, r)
			return w
		}
		if w := get("/state/orders/42"); w.Code != want {
			t.Errorf("got %d %s, want %d", w.Code, w.Body, want)
		}
		if w := get("/client.js"); w.Body.Len() == 0 || w.Body.String() != string(client.Script()) {
			t.Errorf("the client is not served: %d %.80s", w.Code, w.Body)
		}
		if err := s.Bridge().Revoke(ctx, "ann", "orders", "42"); err != nil {
			t.Error(err)
		}
		stop()
		if err := <-stopped; err != nil || s.Ready() == nil {
			t.Fatalf("stopped with %v, and Ready says %v", err, s.Ready())
		}
	}
}

func TestSettingsThatCannotServeAreRefused(t *testing.T) {
	t.Parallel()
	cfg := config.Default()
	cfg.NATS.Embedded.DataDir = filepath.Join(t.TempDir(), "data")
	if _, err := sidecar.New(cfg, nil); err == nil || !strings.Contains(err.Error(), "at least one topic") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(cfg.NATS.Embedded.DataDir); err == nil {
		t.Error("a data directory was left behind")
	}
}

func TestTheStatusShowsTheDefaultReachOfSettingsBuiltInGo(t *testing.T) {
	t.Parallel()
	cfg := config.Default()
	cfg.APIKey, cfg.Auth.Anonymous, cfg.Topics = "a-key-that-is-long-enough", true, []config.Topic{{Name: "inbox"}}
	s := start(t, cfg)

	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/admin/status", nil)
	r.Header.Set("Authorization", "Bearer "+cfg.APIKey)
	if s.ServeHTTP(w, r); !strings.Contains(w.Body.String(), `"reach":"principal"`) {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestAnEmptyAPIKeyOpensNothing(t *testing.T) {
	t.Parallel()
	cfg := config.Default()
	cfg.NATS.Embedded.Listen, cfg.NATS.Embedded.DataDir = "127.0.0.1:0", t.TempDir()
	cfg.Auth.Anonymous, cfg.Topics = true, []config.Topic{{Name: "inbox", Owner: "subject", State: true}}
	cfg.APIKeys = []config.APIKey{{Name: "reader", Key: "", May: []string{"read"}}}
	if _, err := sidecar.New(cfg, nil); err == nil || !strings.Contains(err.Error(), "api_keys[0] needs a key") {
		t.Fatalf("got %v", err)
	}

	cfg.APIKey, cfg.APIKeys[0].Key = "", "a-key-that-is-long-enough"
	s := start(t, cfg)
	for _, path := range []string{"/state/inbox/ann", "/admin/status"} {
		for _, bare := range []string{"Bearer", "Bearer "} {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
			r.Header.Set("Authorization", bare)
			if s.ServeHTTP(w, r); w.Code != http.StatusUnauthorized && w.Code != http.StatusForbidden {
				t.Errorf("%s with %q gave %d %s", path, bare, w.Code, w.Body)
			}
		}
	}
}
