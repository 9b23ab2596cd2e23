package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestTheEmbeddedNATSLetsAStrangerOnlyPublish(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", everyFeature+"stream: {subject_prefix: app}")
	_, address, _ := strings.Cut(b.NATSURL, "@")
	administer(t, b, "grant", "ann", "orders", "")
	s, stranger := subscribedTo(b, "orders", bearerFor(t, b, "ann")...), rig.Connect(t, address)
	s.ExpectEvents(stranger.Publish("app.orders.1", accessEvent))

	pub := rig.NewProcess(t, rig.Binary(t), "pub", "--nats", address, "--subject-prefix", "app", "orders.1", accessEvent)
	if pub.Launch(); pub.Wait() != 0 {
		t.Errorf("pub says: %s", pub.Log())
	}
	if _, err := stranger.JS.Stream(t.Context(), "JETBRIDGE"); err == nil {
		t.Error("a client with no credential reached the events")
	}
	if _, err := stranger.JS.Publish(t.Context(), "_JETBRIDGE.JETBRIDGE.access.x", nil); err == nil {
		t.Error("a client with no credential wrote among the grants")
	}
	orPanic(b.Producer().JS.Stream(t.Context(), "JETBRIDGE_ACCESS"))
}

func TestDevKeepsAwayFromTheDataOfServe(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	b.Publish("orders", accessEvent)
	b.Stop()
	startDev := func(args ...string) *rig.Process {
		dev := rig.NewProcess(t, append([]string{rig.Binary(t), "dev", "--listen", "0", "--nats-listen", "0"}, args...)...)
		dev.Dir = b.Dir
		dev.Launch()
		return dev
	}
	first := startDev()
	rig.Eventually(t, "dev to be ready", func() bool { return strings.Contains(first.Output(), "jetbridge is ready") })
	if _, err := os.Stat(filepath.Join(b.Dir, "jetbridge-dev-data", "jetstream")); err != nil {
		t.Fatal(err)
	}
	if dev := startDev("--data-dir", "jetbridge-data"); dev.Wait() != 1 || !strings.Contains(dev.Log(), "private events") {
		t.Errorf("dev says: %s", dev.Log())
	}
}

func TestACursorIntoALostDataDirectoryIsTruncated(t *testing.T) {
	t.Parallel()
	b := rig.NewBridge(t, "", rig.Orders)
	b.UseDefaultFirstID()
	b.Start()
	cursor := b.Publish("orders", accessEvent)
	b.Stop()
	orPanic(0, os.RemoveAll(filepath.Join(b.Dir, "jetbridge-data")))
	b.Start()
	b.Producer().PublishMany("orders", accessEvent, 3)
	if f := b.Dial(fmt.Sprint("topic=orders&since=", cursor)).Expect("subscribed"); !f.Truncated {
		t.Errorf("got %s", f.Raw)
	}
}
