package sidecar_test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/sidecar"
)

func TestServerSentEventsOutliveTheHostsTimeoutsButNotItsShutdown(t *testing.T) {
	cfg := config.Default()
	cfg.NATS.Embedded.Listen, cfg.NATS.Embedded.DataDir = "127.0.0.1:0", t.TempDir()
	cfg.Auth.Anonymous, cfg.Topics = true, []config.Topic{{Name: "orders", Reach: "published"}}
	s := must(sidecar.New(cfg, slog.New(slog.DiscardHandler)))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	defer func() { stop(); <-stopped }()
	rig.Eventually(t, "the sidecar", func() bool { return s.Ready() == nil })

	host := httptest.NewUnstartedServer(s)
	host.Config.ReadTimeout, host.Config.WriteTimeout = 900*time.Millisecond, 900*time.Millisecond
	host.Start()
	defer host.Close()
	events := rig.At(t, host.URL).Listen("topic=orders&ping=1", "")
	events.Expect("subscribed", "ping")

	patient, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	if err := host.Config.Shutdown(patient); err != nil {
		t.Fatal(err)
	}
	events.Expect("close")
}
