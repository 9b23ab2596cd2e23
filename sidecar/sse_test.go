package sidecar_test

import (
	"context"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestServerSentEventsOutliveTheHostsTimeoutsButNotItsShutdown(t *testing.T) {
	t.Parallel()
	cfg := config.Default()
	cfg.Auth.Anonymous, cfg.Topics = true, []config.Topic{{Name: "orders", Reach: "published"}}
	s := start(t, cfg)

	host := httptest.NewUnstartedServer(s)
	host.Config.ReadTimeout, host.Config.WriteTimeout = 900*time.Millisecond, 900*time.Millisecond
	host.Start()
	defer host.Close()
	events := rig.At(t, host.URL).Listen("topic=orders&ping=1", "")
	events.Expect("subscribed", "ping")

	patient, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	if err := host.Config.Shutdown(patient); err != nil {
		t.Fatal(err)
	}
	events.Expect("close")
}
