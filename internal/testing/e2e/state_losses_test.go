package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func wantStateIDs(t *testing.T, b *rig.Bridge, path string, complete bool, ids ...uint64) {
	t.Helper()
	if got := readState(t, b, path); got.Complete != complete || !slices.Equal(got.ids(), ids) {
		t.Fatalf("%s: got complete %v, ids %v; want %v, %v", path, got.Complete, got.ids(), complete, ids)
	}
}

func TestStateIsIncompleteFromADeclaredLossUntilItsEnd(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", statefulOrders)
	stale := b.Publish("orders.a", rig.Insert("1", "1"))
	entityLoss := b.Publish("orders.a", "", event.LostHeader, "set aside", event.EntityHeader, event.EntityValue("item", "1"))
	b.Publish("orders.b", "", event.LostHeader, "set aside")
	wantStateIDs(t, b, "orders/a", false, stale)
	wantStateIDs(t, b, "orders/b", false)
	wantStateIDs(t, b, "orders/c", true)
	b.Publish("orders", "", event.LostHeader, "set aside")
	wantStateIDs(t, b, "orders/c", false)

	b.Publish("orders", "", event.CompleteHeader, "true")
	b.Restart()
	wantStateIDs(t, b, "orders/b", true)
	wantStateIDs(t, b, "orders", false, stale)
	b.WaitMetric(`jetbridge_state_lost_entities{topic="orders"}`, 1)
	type loss struct {
		ID                 uint64
		Subject, Type, Key string
	}
	var listed struct{ Losses []loss }
	b.Keyed("GET", "/admin/state/orders/losses", "").Decode(t, &listed)
	if !slices.Equal(listed.Losses, []loss{{entityLoss, "a", "item", "1"}}) {
		t.Fatalf("got %+v", listed)
	}
	b.Get("/admin/state/orders/losses").WantProblem(t, 401)
	b.Keyed("GET", "/admin/state/chat/losses", "").WantProblem(t, 404)
	wantStateIDs(t, b, "orders", true, b.Publish("orders.a", rig.Insert("1", "2")))
}

// Only the event stream goes back, as after a power cut. No bridge runs until it has grown past the state's cursor.
func TestStateNoticesARollbackThatNoBridgeSaw(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t)
	b := rig.StartBridge(t, nats.URL, statefulOrders)
	events, backup := filepath.Join(nats.StoreDir, "jetstream", "$G", "streams", "JETBRIDGE"), t.TempDir()
	replaceDir := func(to, from string) {
		b.Stop()
		nats.Stop()
		if err := errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from))); err != nil {
			t.Fatal(err)
		}
		nats.Start()
	}
	want := []uint64{b.Publish("orders.a", rig.Insert("kept", "1"))}
	replaceDir(backup, events)
	b.Start()
	producer := rig.Connect(t, nats.URL)
	wantStateIDs(t, b, "orders", true, want[0], producer.Publish("orders.a", rig.Insert("gone", "1")), producer.Publish("orders.a", rig.Insert("gone too", "1")))

	replaceDir(events, backup)
	producer = rig.Connect(t, nats.URL)
	for _, key := range []string{"x", "y", "z"} {
		want = append(want, producer.Publish("orders.b", rig.Insert(key, "1")))
	}
	b.Start()
	wantStateIDs(t, b, "orders/a", false, want[0])
	wantStateIDs(t, b, "orders/b", false, want[1:]...)
}
