package sidecar

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var discard = slog.New(slog.DiscardHandler)

func smallest(t *testing.T) *config.Config {
	cfg := config.Default()
	cfg.Listen, cfg.NATS.Embedded.Listen = "127.0.0.1:0", "127.0.0.1:0"
	cfg.NATS.Embedded.DataDir = filepath.Join(t.TempDir(), "data")
	cfg.Auth.Anonymous, cfg.Stream.FirstID = true, 1
	cfg.Topics = []config.Topic{{Name: "orders", Reach: "published", State: true}}
	return cfg
}

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestRunReportsItsRealAddressesAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	cfg := smallest(t)
	// Twice, as the second run needs the data directory that the first had locked.
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		var status int
		err := Serve(ctx, cfg, Options{Logger: discard, OnReady: func(at Addresses) {
			defer cancel()
			if conn, err := net.Dial("tcp", at.NATS); err != nil {
				t.Error(err)
			} else {
				conn.Close()
			}
			if r, err := http.Get("http://" + at.HTTP + "/readyz"); err == nil {
				status = r.StatusCode
				r.Body.Close()
			}
		}})
		cancel()
		if err != nil || status != http.StatusOK {
			t.Fatalf("Run returned %v, and /readyz gave %d", err, status)
		}
	}
}

func TestCheckReachesNothingAndWritesNothing(t *testing.T) {
	t.Parallel()
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	cfg := smallest(t)
	cfg.Listen, cfg.NATS.Embedded.Listen = ln.Addr().String(), strings.Replace(ln.Addr().String(), "127.0.0.1", "localhost", 1)
	for _, cfg.NATS.URL = range []string{"", "nats://" + ln.Addr().String()} {
		if err := Check(cfg); err != nil {
			t.Fatal(err)
		}
	}
	_ = ln.SetDeadline(time.Now().Add(50 * time.Millisecond))
	if _, err := ln.Accept(); err == nil {
		t.Error("Check connected to NATS")
	}
	if _, err := os.Stat(cfg.NATS.Embedded.DataDir); err == nil {
		t.Error("Check made the data directory")
	}
}

func TestCheckAndRunRefuseAlike(t *testing.T) {
	t.Parallel()
	const password = "s3cr3t"
	cert, other := rig.NewCertificate(t), rig.NewCertificate(t)
	user, _ := nkeys.CreateUser()
	account, _ := nkeys.CreateAccount()
	userSeed, _ := user.Seed()
	accountSeed, _ := account.Seed()
	missing, junk := filepath.Join(t.TempDir(), "missing"), fileWith(t, password)
	certFile, keyFile := fileWith(t, cert.CertPEM), fileWith(t, cert.KeyPEM)
	server := rig.FreeAddress(t)

	for _, c := range []struct {
		names string
		spoil func(*config.Config)
	}{
		{"tls.cert_file", func(c *config.Config) { c.TLS = config.TLS{CertFile: missing, KeyFile: keyFile} }},
		{"tls.key_file", func(c *config.Config) { c.TLS = config.TLS{CertFile: certFile, KeyFile: fileWith(t, other.KeyPEM)} }},
		{"nats.creds_file", func(c *config.Config) { c.NATS.CredsFile = missing }},
		{"nats.creds_file", func(c *config.Config) { c.NATS.CredsFile = junk }},
		{"nats.nkey_file", func(c *config.Config) { c.NATS.CredsFile = fileWith(t, string(userSeed)) }},
		{"nats.nkey_file", func(c *config.Config) { c.NATS.NKeyFile = fileWith(t, string(accountSeed)) }},
		{"nats.tls.ca_file", func(c *config.Config) { c.NATS.TLS.CAFile = junk }},
		{"nats.tls.key_file", func(c *config.Config) { c.NATS.TLS = config.NATSTLS{CertFile: certFile, KeyFile: missing} }},
		{"nats.url", func(c *config.Config) { c.NATS.URL = "nats://user:" + password + "%zz@" + server }},
		{"nats.url", func(c *config.Config) { c.NATS.URL = "nats://user:" + password + "@" + server + ",ws://" + server }},
		{"orders", func(c *config.Config) { c.Topics[0].Types = map[string][]byte{"order": []byte(`{"type":"strnig"}`)} }},
	} {
		cfg := smallest(t)
		cfg.NATS.URL = "nats://" + server
		c.spoil(cfg)
		err := Check(cfg)
		if err == nil {
			t.Errorf("a bad %s passes", c.names)
			continue
		}
		if said := err.Error(); !strings.Contains(said, c.names) || strings.Contains(said, "\n") || strings.Contains(said, password) || strings.Contains(said, string(userSeed)) {
			t.Errorf("want one line that names %s and holds no secret, got %q", c.names, said)
		}
		if ran := Serve(t.Context(), cfg, Options{Logger: discard}); ran == nil || ran.Error() != err.Error() {
			t.Errorf("Check says %q, but Run says %v", err, ran)
		}
	}
}
