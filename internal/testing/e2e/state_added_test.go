package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestStateOfATopicAddedAfterEventsWereDropped(t *testing.T) {
	t.Parallel()
	const (
		chatOnly  = "auth: {anonymous: true}\ntopics: [{name: chat, reach: published}]\n"
		stateless = "auth: {anonymous: true}\ntopics: [{name: chat, reach: published}, {name: orders, reach: published}]\n"
	)
	addWithoutState := func(t *testing.T, url string) *rig.Bridge {
		b := rig.StartBridge(t, url, stateless)
		b.Stop()
		return b
	}
	dropAnOrder := func(t *testing.T, b *rig.Bridge) {
		b.Publish("orders.a", rig.Insert("dropped", "1"))
		purgeEventsForState(t, b)
	}
	for name, c := range map[string]struct {
		// before runs after three chat events were dropped, and returns the ids that the state must hold.
		before   func(t *testing.T, url string) []uint64
		settings string
		complete bool
	}{
		"new topic": {complete: true},
		"state turned on later, with the topic's events retained": {complete: true, before: func(t *testing.T, url string) []uint64 {
			return []uint64{addWithoutState(t, url).Publish("orders.a", rig.Insert("retained", "1"))}
		}},
		"state turned on later, with an event of the topic dropped": {before: func(t *testing.T, url string) []uint64 {
			dropAnOrder(t, addWithoutState(t, url))
			return nil
		}},
		"adopted stream": {settings: "stream: {manage: false}\n", before: func(t *testing.T, url string) []uint64 {
			addWithoutState(t, url)
			return nil
		}},
		"stream created from a copied configuration": {before: func(t *testing.T, url string) []uint64 {
			b := addWithoutState(t, url)
			js := b.Producer().JS
			stream, err := js.Stream(t.Context(), "JETBRIDGE")
			if err == nil {
				err = js.DeleteStream(t.Context(), "JETBRIDGE")
			}
			if err == nil {
				_, err = js.CreateStream(t.Context(), stream.CachedInfo().Config)
			}
			if err != nil {
				t.Fatal(err)
			}
			dropAnOrder(t, b)
			b.Producer().PublishMany("chat", rig.Insert("1", "1"), 3)
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := rig.StartNATS(t).URL
			old := rig.StartBridge(t, url, chatOnly)
			old.Producer().PublishMany("chat", rig.Insert("1", "1"), 3)
			purgeEventsForState(t, old)
			old.Stop()
			var want []uint64
			if c.before != nil {
				want = c.before(t, url)
			}

			b := rig.StartBridge(t, url, statefulOrders+c.settings)
			if got := readState(t, b, "orders"); got.Complete != c.complete || !slices.Equal(got.ids(), want) {
				t.Fatalf("got complete %v, ids %v; want %v, %v", got.Complete, got.ids(), c.complete, want)
			}
			if c.complete {
				want = append(want, b.Publish("orders.a", rig.Insert("new", "1")))
				b.WaitMetric(`jetbridge_state_complete{topic="orders"}`, 1)
				b.Restart()
				if got := readState(t, b, "orders"); !got.Complete || !slices.Equal(got.ids(), want) {
					t.Fatalf("after a restart: got complete %v, ids %v; want true, %v", got.Complete, got.ids(), want)
				}
			}
			b.Stop()
			if warned := strings.Contains(b.Log(), "may have missed events"); warned == c.complete {
				t.Fatalf("warned of missed events: %v", warned)
			}
		})
	}
}
