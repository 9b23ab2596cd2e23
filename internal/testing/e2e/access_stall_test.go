//go:build unix

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestAPausedBridgeSendsNothingStoredAfterARevocation(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	settings := "auth: {" + accessJWT + "}\ntopics: [{name: orders, reach: consented, state: true}]"
	paused, other := rig.StartBridge(t, server.URL, settings), rig.StartBridge(t, server.URL, settings)
	anna := grantedTo("anna", "orders")
	other.Producer().PublishMany("orders.old", rig.Insert("k", textOf(100<<10)), 60)
	live, bens := subscribedTo(paused, "orders:42", anna...), subscribedTo(paused, "orders:42", grantedTo("ben", "orders")...)
	replaying := paused.Dial("topic=orders&since=0", anna...)
	replaying.Expect("subscribed")

	paused.Pause()
	answers := make(chan rig.Response, 2)
	for _, route := range []string{"/state", "/history"} {
		go func() {
			r, _ := paused.Try("GET", route+"/orders/42", "", anna...)
			answers <- r
		}()
	}
	administer(t, other, "revoke", "anna", "orders", "")
	time.Sleep(1100 * time.Millisecond)
	late := other.Publish("orders.42", rig.Insert("secret", "1"))
	other.Producer().PublishMany("orders.42", rig.Insert("secret", "2"), 50)
	paused.Resume()

	wantWithdrawn(t, live)
	for f := replaying.Next(); f.Type != "unsubscribed"; f = replaying.Next() {
		if f.ID >= late {
			t.Fatalf("the replay has %s", f.Raw)
		}
	}
	for range 2 {
		if r := <-answers; r.Status != 403 && r.Status != 503 || strings.Contains(r.Body, "secret") {
			t.Errorf("got %d %.200s", r.Status, r.Body)
		}
	}
	bens.ExpectEvents(late, late+1) // Those who keep their access lose nothing.
}
