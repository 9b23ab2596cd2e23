package ws_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/jetstream"
)

// Each row of the manual's table of truncated, on both sides of its boundary.

func TestNothingRemovedIsNotTruncated(t *testing.T) {
	f := start(t, options{})
	f.expectResume(0, false) // never written
	f.expectResume("", false)
	f.expectResume(0, false, 1, 2)
	f.expectResume(2, false, 3)
}

func TestSinceZeroIsTheFirstEventWhateverItsID(t *testing.T) {
	f := start(t, options{stream: jetstream.Options{FirstID: 1000}})
	f.expectResume(0, false) // the head is 999
	f.expectResume(0, false, 1000)
	f.expectResume(999, false, 1000, 1001)
	f.expectResume(998, true, 1000, 1001, 1002) // from an earlier stream
	ok(t, f.stream().Purge(t.Context(), natsjs.WithPurgeSequence(1001)))
	f.expectResume(0, true, 1001, 1002, 1003)
}

func TestRemovedByAge(t *testing.T) {
	f := start(t, options{stream: jetstream.Options{MaxAge: time.Hour}})
	f.publish("orders", change, 3)
	cfg := f.stream().CachedInfo().Config
	for _, age := range []time.Duration{100 * time.Millisecond, time.Hour} {
		cfg.MaxAge, cfg.Duplicates = age, age
		_, err := f.js.UpdateStream(t.Context(), cfg)
		ok(t, err)
		rig.Eventually(t, "expiry", func() bool { return f.stream().CachedInfo().State.Msgs == 0 })
	}
	f.expectResume(3, false) // everything up to it has expired
	f.expectResume(2, true, 4)
}

func TestRemovedByCountAndSize(t *testing.T) {
	for name, stream := range map[string]jetstream.Options{"count": {MaxMsgs: 3}, "size": {MaxBytes: 3500}} {
		t.Run(name, func(t *testing.T) {
			f := start(t, options{stream: stream})
			f.publish("orders", sized(1000), 5)
			f.expectResume(2, false, 3, 4, 5)
			last := f.publish("orders", sized(1000), 4)
			f.expectResume(last-4, true, last-2, last-1, last)
		})
	}
}

func TestRemovedByPurgeEvenIfCached(t *testing.T) {
	f := start(t, options{})
	f.publish("orders", change, 5)
	ok(t, f.stream().Purge(t.Context(), natsjs.WithPurgeSequence(4)))
	f.expectResume(3, false, 4, 5)
	f.expectResume(2, true, 4, 5, 6)
	ok(t, f.stream().Purge(t.Context()))
	f.expectResume(6, true)
	f.expectResume(7, false, 8)
}

func TestAHoleInsideTheStream(t *testing.T) {
	f := start(t, options{})
	f.publish("orders", change, 2)
	f.publish("chat", change, 1)
	f.publish("orders", change, 2)
	ok(t, f.stream().DeleteMsg(t.Context(), 3))
	f.expectResume(3, false, 4, 5)
	f.expectResume(2, true, 4, 5, 6)

	ok(t, f.stream().DeleteMsg(t.Context(), 7)) // the newest
	f.expectResume(6, true)
	f.expectResume(7, false, 8)

	// One hole expires as another is made, so their number stays the same.
	ok(t, f.stream().Purge(t.Context(), natsjs.WithPurgeSequence(5)))
	ok(t, f.stream().DeleteMsg(t.Context(), 9))
	f.expectResume(8, true)
}

func TestSinceAboveTheHead(t *testing.T) {
	f := start(t, options{})
	f.publish("orders", change, 3)
	f.expectResume(3, false)
	f.expectResume(5, true) // the head is 4
	f.expectResume(1<<53-1, true)
}

func TestABridgeThatLagsWaits(t *testing.T) {
	f := start(t, options{})
	for range 20 {
		last := f.producer.PublishMany("chat", change, 500)
		f.expectSubscribed(f.Dial(fmt.Sprint("topic=orders&since=", last)), last, false)
	}
}

func TestAnotherEpoch(t *testing.T) {
	f := start(t, options{})
	f.publish("orders", change, 2)
	var replays, liveOnly []*rig.Socket
	for query, want := range map[string]struct{ truncated, replay bool }{
		"since=1&epoch=" + f.epoch(): {false, true},
		"since=1&epoch=":             {false, true},
		"epoch=other":                {false, false},
		"since=1&epoch=other":        {true, false},
	} {
		s := f.Dial("topic=orders&" + query)
		f.expectSubscribed(s, 2, want.truncated)
		if want.replay {
			replays = append(replays, s)
		} else {
			liveOnly = append(liveOnly, s)
		}
	}
	f.publish("orders", change, 1)
	for _, s := range replays {
		s.ExpectEvents(2, 3)
	}
	for _, s := range liveOnly {
		s.ExpectEvents(3)
	}
}

func TestAPurgeThatOvertakesASlowReader(t *testing.T) {
	f := start(t, options{bridge: bridge.Options{CacheBytes: 1 << 20}})
	slow := f.DialKiosk("topic=orders&ping=1")
	slow.Expect("welcome", "subscribed", "confirm_subscription")
	last := f.publish("orders", sized(200<<10), 100)
	ok(t, f.stream().Purge(t.Context(), natsjs.WithPurgeSequence(last-9)))

	var got uint64
	for {
		frame, err := slow.Read(rig.Patience)
		ok(t, err)
		if frame.Type == "subscribed" && frame.Truncated && frame.Head == last {
			break
		}
		if frame.Type == "event" && frame.ID == got+1 {
			got++
		} else if frame.Type != "ping" || frame.Cursor > got {
			t.Fatalf("after event %d: %.100s", got, frame.Raw)
		}
	}
	for id := last - 9; id <= last; id++ {
		slow.ExpectEvents(id)
	}
}

func TestPurgingWhatWasDeliveredSendsNothing(t *testing.T) {
	f := start(t, options{})
	s := f.Dial("topic=orders")
	f.expectSubscribed(s, 0, false)
	f.publish("orders", change, 2)
	s.ExpectEvents(1, 2)
	ok(t, f.stream().Purge(t.Context()))
	f.expectResume(0, true) // the bridge has certainly seen the purge now
	s.ExpectEvents(3)
}

func TestAReplacedStream(t *testing.T) {
	f := start(t, options{})
	f.publish("orders", change, 5)
	old := f.epoch()
	plain, kiosk, withEpoch := f.Dial("topic=orders"), f.DialKiosk("topic=orders"), f.DialKiosk("topic=orders&epoch=")
	plainWithEpoch := f.Dial("topic=orders&epoch=" + old)
	plain.Expect("subscribed")
	plainWithEpoch.Expect("subscribed")
	if welcome := kiosk.Expect("welcome"); welcome.Raw != `{"type":"welcome"}` || withEpoch.Expect("welcome").Epoch != old {
		t.Fatalf("the epoch is in the wrong welcome: %s", welcome.Raw)
	}
	kiosk.Expect("subscribed", "confirm_subscription")
	withEpoch.Expect("subscribed", "confirm_subscription")

	ok(t, f.js.DeleteStream(t.Context(), "JETBRIDGE"))
	for _, s := range []*rig.Socket{plain, kiosk, withEpoch, plainWithEpoch} {
		f.expectSubscribed(s, 6, true)
	}
	f.expectDisconnect(withEpoch, "unavailable", true, 1013)
	plainWithEpoch.ExpectClose(1013, "epoch")
	f.expectResume(5, true) // with no epoch, and though it had every old event
	plain.ExpectEvents(7)
	kiosk.ExpectEvents(7)
	if f.epoch() == old {
		t.Error("the epoch did not change")
	}
}

func TestARestartIsNotARollback(t *testing.T) {
	f := start(t, options{})
	s := f.Dial("topic=orders")
	s.Expect("subscribed")
	f.publish("orders", change, 2)
	f.nats.Stop()
	backup := t.TempDir()
	ok(t, os.CopyFS(backup, os.DirFS(f.nats.Dir())))
	rig.Eventually(t, "the outage", func() bool { return f.core.Ready() != nil })
	f.Dial("topic=orders").ExpectClose(1013)
	restart := func() {
		f.nats.Restart()
		f.producer = rig.Connect(t, f.nats.URL())
	}
	restart()
	f.publish("orders", change, 1)
	s.ExpectEvents(1, 2, 3)

	f.nats.Stop()
	ok(t, os.RemoveAll(f.nats.Dir()))
	ok(t, os.CopyFS(f.nats.Dir(), os.DirFS(backup)))
	restart()
	f.expectSubscribed(s, 2, true)
	f.publish("orders", change, 1)
	s.ExpectEvents(3) // the id is used again, and is not taken for a repeat
}
