package cli

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestDevRunsProductionsSettingsOnANATSThatItThrowsAway(t *testing.T) {
	settings := settingsFile(t, `
listen: 0.0.0.0:0
base_path: /live
nats: {url: "nats://`+rig.FreeAddress(t)+`", token: t, domain: hub, embedded: {listen: "0.0.0.0:0"}}
stream: {name: SHOP, manage: false, replicas: 3, max_bytes: 900TB}
streams: [{name: AUDIT, replicas: 3}]
auth: {jwt: {secret: a-secret-that-has-32-bytes-or-more}}
topics: [{name: orders, reach: consented, state: true}, {name: audit, stream: AUDIT, reach: role, roles: [staff]}]
`)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	greeting, stdout := io.Pipe()
	stopped := make(chan error, 1)
	go func() {
		defer stdout.Close()
		stopped <- Run(ctx, []string{"dev", "--config", settings}, Process{Stdout: stdout, Stderr: io.Discard})
	}()
	var base string
	for lines := bufio.NewScanner(greeting); base == ""; {
		if !lines.Scan() {
			t.Fatal(<-stopped)
		}
		if _, address, ok := strings.Cut(lines.Text(), "Console"); ok {
			base = strings.TrimSuffix(strings.TrimSpace(address), "/console")
		}
	}
	greeting.Close()
	if !strings.HasPrefix(base, "http://127.0.0.1:") || !strings.HasSuffix(base, "/live") {
		t.Errorf("dev serves at %s", base)
	}

	token := strings.TrimSpace(run(t.Context(), "", "token", "-c", settings, "--sub", "ann", "--grant", "orders:42").stdout)
	for _, c := range []struct {
		method, path, token string
		status              int
		want                string
	}{
		{"GET", "/console", "", 200, "<title>"},
		{"POST", "/publish/orders/42", "", 200, `"ids":[1]`},
		{"POST", "/publish/audit/42", "", 200, `"ids":[1]`},
		{"GET", "/state/orders/42", token, 200, `"total":1.50`},
		{"GET", "/state/orders/43", token, 403, ""},
		{"GET", "/state/orders/42", "", 401, ""},
	} {
		req, _ := http.NewRequestWithContext(t.Context(), c.method, base+c.path, strings.NewReader(insert))
		req.Close = true
		if c.token != "" {
			req.Header.Set("Authorization", "Bearer "+c.token)
		}
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(res.Body)
		if res.Body.Close(); res.StatusCode != c.status || !strings.Contains(string(body), c.want) {
			t.Errorf("%s gave %s %.300s", c.path, res.Status, body)
		}
	}

	running, _ := os.ReadDir(temporary)
	stop()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	left, _ := os.ReadDir(temporary)
	beside, _ := os.ReadDir(filepath.Dir(settings))
	if len(running) != 1 || len(left) != 0 || len(beside) != 1 {
		t.Errorf("dev had %v, and left %v, and %v beside its settings", running, left, beside)
	}
}

func TestDevRefusesWhatDoesNotGoWithSettings(t *testing.T) {
	t.Parallel()
	settings := settingsFile(t, openOrders)
	run(t.Context(), "", "dev", "chat", "-c", settings).wantError(t, "name none beside it")
	run(t.Context(), "", "dev", "--data-dir", "data", "-c", settings).wantError(t, "--data-dir does not go with --config")
	run(t.Context(), "", "dev", "--listen", "0.0.0.0:0", "-c", settings).wantError(t, "loopback")
}
