package faults

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const outageSettings = "auth: {anonymous: true}\ntopics: [{name: orders, reach: published, state: true}]\n"

// outage is one NATS server under one bridge.
type outage struct {
	t      *testing.T
	nats   *rig.NATS
	bridge *rig.Bridge
}

func startOutage(t *testing.T) outage {
	t.Helper()
	n := rig.StartNATS(t)
	return outage{t, n, rig.StartBridge(t, n.URL, outageSettings)}
}

// insert stores an entity for each key, and returns their ids.
func (o outage) insert(keys ...string) (ids []uint64) {
	o.t.Helper()
	for _, key := range keys {
		ids = append(ids, o.bridge.Publish("orders.a", rig.Insert(key, "1")))
	}
	return ids
}

// subscribe opens a plain socket and checks its first frame.
func (o outage) subscribe(query string, truncated bool) *rig.Socket {
	o.t.Helper()
	s := o.bridge.Dial("topic=orders&" + query)
	o.wantNotice(s, truncated)
	return s
}

func (o outage) wantNotice(s *rig.Socket, truncated bool) rig.Frame {
	o.t.Helper()
	f := s.Expect("subscribed")
	if f.Truncated != truncated {
		o.t.Fatalf("got %s, want truncated: %v", f.Raw, truncated)
	}
	return f
}

// wantKeys reads one event for each key.
func (o outage) wantKeys(s *rig.Socket, keys ...string) {
	o.t.Helper()
	for _, key := range keys {
		if f := s.Expect("event"); string(f.Data) != rig.Insert(key, "1") {
			o.t.Fatalf("got %s, want the key %s", f.Raw, key)
		}
	}
}

func (o outage) epoch() string {
	o.t.Helper()
	var head struct{ Epoch string }
	o.bridge.WaitStatus("/head", http.StatusOK).Decode(o.t, &head)
	return head.Epoch
}

// state returns the keys of the state at a cursor, and whether it is complete.
func (o outage) state(cursor uint64) (keys []string, complete bool) {
	o.t.Helper()
	var state struct {
		Cursor   uint64
		Epoch    string
		Complete bool
		Events   []struct{ Data struct{ Key string } }
	}
	o.bridge.WaitStatus("/state/orders/a", http.StatusOK).Decode(o.t, &state)
	if state.Cursor != cursor || state.Epoch != o.epoch() {
		o.t.Errorf("state is at %d of %s, want %d of %s", state.Cursor, state.Epoch, cursor, o.epoch())
	}
	for _, e := range state.Events {
		keys = append(keys, e.Data.Key)
	}
	return keys, state.Complete
}

// wantSentAway checks that the bridge lives, is unready, and asks new sockets to come back.
func (o outage) wantSentAway() {
	o.t.Helper()
	o.bridge.WaitStatus("/healthz", http.StatusOK)
	if r := o.bridge.WaitStatus("/readyz", http.StatusServiceUnavailable); !strings.Contains(r.Body, "NATS") && !strings.Contains(r.Body, "stream") {
		o.t.Errorf("/readyz gives no cause: %s", r.Body)
	}
	o.bridge.Dial("topic=orders").ExpectClose(1013)
	if f := o.bridge.DialKiosk("topic=orders").Expect("disconnect"); f.Reason != "unavailable" || !f.Reconnect {
		o.t.Errorf("got %s, want an invitation to come back", f.Raw)
	}
	o.bridge.Get("/head").WantProblem(o.t, http.StatusServiceUnavailable)
}

func TestNATSStartsLate(t *testing.T) {
	t.Parallel()
	n := rig.NewNATS(t)
	o := outage{t, n, rig.NewBridge(t, n.URL, outageSettings)}
	o.bridge.Launch()
	o.wantSentAway()

	n.Start()
	o.bridge.WaitReady()
	s := o.subscribe("since=0", false)
	s.ExpectEvents(o.insert("a", "b")...)
}

func TestNATSRestarts(t *testing.T) {
	t.Parallel()
	o := startOutage(t)
	epoch := o.epoch()
	s := o.subscribe("", false)
	s.ExpectEvents(o.insert("a", "b")...)

	o.nats.Kill()
	o.wantSentAway()
	// Producers are back before the bridge is.
	o.bridge.Pause()
	o.nats.Start()
	o.insert("c", "d")
	o.bridge.Resume()
	o.bridge.WaitReady()
	o.insert("e")

	s.ExpectEvents(3, 4, 5)
	o.subscribe("since=1&epoch="+epoch, false).ExpectEvents(2, 3, 4, 5)
	if keys, complete := o.state(5); !complete || !slices.Equal(keys, []string{"a", "b", "c", "d", "e"}) {
		t.Errorf("state is %v, complete: %v", keys, complete)
	}
}

func TestNATSComesBackEmpty(t *testing.T) {
	t.Parallel()
	o := startOutage(t)
	epoch := o.epoch()
	plain, kiosk := o.subscribe("", false), o.bridge.DialKiosk("epoch=")
	kiosk.Subscribe(`"topic":"orders"`)
	kiosk.Expect("welcome", "subscribed", "confirm_subscription")
	ids := o.insert("a", "b", "c")
	plain.ExpectEvents(ids...)
	kiosk.ExpectEvents(ids...)

	o.nats.Kill()
	must(t, os.RemoveAll(o.nats.StoreDir))
	o.nats.Start()

	o.wantNotice(plain, true)
	o.wantNotice(kiosk, true)
	if f := kiosk.Expect("disconnect"); f.Reason != "unavailable" || !f.Reconnect {
		t.Errorf("a socket that sent epoch got %s", f.Raw)
	}
	o.bridge.WaitLog("the stream was replaced")
	if o.epoch() == epoch {
		t.Error("the epoch has not changed")
	}
	id := o.insert("d")[0]
	if id <= 3 {
		t.Errorf("the new stream reuses id %d", id)
	}
	plain.ExpectEvents(id)
	// Even with no epoch, no cursor into the old stream goes on unwarned.
	o.subscribe("since=1", true).ExpectEvents(id)
	o.subscribe("since=3", true).ExpectEvents(id)
	o.subscribe("since=0", false).ExpectEvents(id)
	if keys, complete := o.state(id); complete && !slices.Equal(keys, []string{"d"}) {
		t.Errorf("state says that %v is complete", keys)
	}
}

// A bridge that knows nothing of the old stream makes the new one, and ids begin again.
func TestNATSComesBackEmptyAndAnotherBridgeIsFirst(t *testing.T) {
	t.Parallel()
	o := startOutage(t)
	epoch := o.epoch()
	s := o.subscribe("", false)
	s.ExpectEvents(o.insert("a", "b")...)

	o.bridge.Pause()
	o.nats.Kill()
	must(t, os.RemoveAll(o.nats.StoreDir))
	o.nats.Start()
	rig.StartBridge(t, o.nats.URL, outageSettings)
	o.insert("x", "y", "z")
	o.bridge.Resume()

	o.wantNotice(s, true)
	o.wantKeys(s, "x", "y", "z")
	stale := o.subscribe("since=2&epoch="+epoch, true)
	o.insert("live")
	o.wantKeys(stale, "live")
	o.wantKeys(o.subscribe("since=0", false), "x", "y", "z", "live")
	if keys, complete := o.state(4); complete && !slices.Equal(keys, []string{"x", "y", "z", "live"}) {
		t.Errorf("state says that %v is complete", keys)
	}
}

func TestNATSComesBackRolledBack(t *testing.T) {
	t.Parallel()
	for name, rewritten := range map[string][]string{
		"shorter":         nil,
		"grown a little":  {"x"},
		"grown as long":   {"x", "y"},
		"grown even more": {"x", "y", "z"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := startOutage(t)
			s := o.subscribe("", false)
			s.ExpectEvents(o.insert("a", "b")...)
			backup := t.TempDir()
			o.nats.Stop()
			must(t, os.CopyFS(backup, os.DirFS(o.nats.StoreDir)))
			o.nats.Start()
			s.ExpectEvents(o.insert("lost", "lost too")...)
			o.state(4)

			o.bridge.Pause()
			o.nats.Kill()
			must(t, os.RemoveAll(o.nats.StoreDir))
			must(t, os.CopyFS(o.nats.StoreDir, os.DirFS(backup)))
			o.nats.Start()
			o.insert(rewritten...)
			o.bridge.Resume()

			head := uint64(2 + len(rewritten))
			if f := o.wantNotice(s, true); f.Head != head {
				t.Errorf("got %s, want the head %d", f.Raw, head)
			}
			o.bridge.WaitLog("will reuse their ids")
			ahead := o.subscribe(fmt.Sprint("since=", head+1), true)
			o.insert("live")
			o.wantKeys(s, "live")
			o.wantKeys(ahead, "live")
			// Nothing of the lost history is replayed, or passed off as complete state.
			history := slices.Concat([]string{"a", "b"}, rewritten, []string{"live"})
			o.wantKeys(o.subscribe("since=0", false), history...)
			if keys, complete := o.state(head + 1); complete && !slices.Equal(keys, history) {
				t.Errorf("state says that %v is complete", keys)
			}
		})
	}
}
