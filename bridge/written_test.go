package bridge_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/jetstream"
)

// Whatever a reader does, the events that a subscription's cursor claims are exactly those that were written.
func TestACursorClaimsOnlyWhatWasWritten(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{})
	large := fmt.Sprintf(`{"type":"t","key":"k","value":"%020000d","headers":{"operation":"insert"}}`, 0)
	subjectOf := map[uint64]string{}
	var head uint64
	readers := 0
	rapid.Check(t, func(t *rapid.T) {
		readers++
		identity := fmt.Sprint("reader", readers)
		r := open(t, f.bridge, access.Caller{Identity: identity})
		written, subscribed := map[string][]uint64{}, map[string]bool{}
		var inWrite []bridge.Item
		closed := false
		subjects := rapid.SampledFrom([]string{"x", "y", "z"})
		for range rapid.IntRange(1, 20).Draw(t, "steps") {
			switch step := rapid.SampledFrom([]string{"subscribe", "subscribe", "publish", "publish", "next", "next", "wrote", "unsubscribe", "close"}).Draw(t, "step"); {
			case step == "publish":
				subject := subjects.Draw(t, "subject")
				head = f.publish("a."+subject, rapid.SampledFrom([]string{change, change, large}).Draw(t, "body"))
				subjectOf[head] = subject
				f.awaitPosition(head)
			case closed:
			case step == "subscribe":
				if s := sub("a", subjects.Draw(t, "subject")); !subscribed[s.Subject] {
					s.Name, subscribed[s.Subject] = s.Subject, true
					r.subscribe(new(head-min(head, rapid.Uint64Range(0, 12).Draw(t, "behind"))), s)
				}
			case step == "unsubscribe":
				r.Unsubscribe(subjects.Draw(t, "subject"))
			case step == "close":
				r.Close()
				closed = true
			case step == "next" && inWrite == nil:
				inWrite, _ = r.Next([]bridge.Item{})
			default:
				for _, item := range inWrite {
					if item.Kind == bridge.Delivered {
						written[item.Sub.Subject] = append(written[item.Sub.Subject], item.Event.ID)
					}
				}
				inWrite = nil
				r.Wrote()
			}

			connections := slices.Collect(f.bridge.Connections(identity, time.Time{}))
			if len(connections) != 1 || len(connections[0].Subscriptions) != len(subscribed) {
				t.Fatalf("got %+v", connections)
			}
			for _, reading := range connections[0].Subscriptions {
				var claimed []uint64
				for id := reading.BeganAfter + 1; id <= reading.Cursor; id++ {
					if subjectOf[id] == reading.Subject {
						claimed = append(claimed, id)
					}
				}
				if !slices.Equal(claimed, written[reading.Subject]) {
					t.Fatalf("%+v claims %v, but %v were written", reading, claimed, written[reading.Subject])
				}
			}
		}
	})
}

func TestAQueuedEventOfAReplacedStreamMovesNoCursor(t *testing.T) {
	t.Parallel()
	// The stream is adopted, as one that the bridge creates again would go on with higher ids.
	nc, settings := natstest.Start(t).Connect(t), natsjs.StreamConfig{Name: "own", Subjects: []string{"own.>"}, AllowDirect: true}
	f := &fixture{t: t, name: settings.Name, js: must(natsjs.New(nc))}
	must(f.js.CreateStream(t.Context(), settings))
	f.bridge = run(t, must(jetstream.New(nc, jetstream.Options{Name: f.name, SubjectPrefix: f.name, Adopt: true, Logger: quiet})), bridge.Options{})
	r := open(t, f.bridge, access.Caller{Identity: "ann"})
	r.subscribe(nil, sub("a", ""))
	f.publish("a", change)
	f.awaitPosition(f.publish("a", change))
	ok(t, f.js.DeleteStream(t.Context(), f.name))
	must(f.js.CreateStream(t.Context(), settings))
	eventually(t, "a new stream", func() bool { return f.bridge.Stats().Position.ID == 0 })
	r.Next(nil)
	r.Wrote()
	f.awaitPosition(f.publish("a", change))
	r.Next(nil)
	if got := slices.Collect(f.bridge.Connections("ann", time.Time{}))[0].Subscriptions[0]; got.Cursor != 0 || got.InWrite != 1 {
		t.Errorf("got %+v", got)
	}
}
