package e2e

import (
	"strconv"
	"sync"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestAnOutboxDeclaresALossOverHTTP(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", statefulOrders)
	told, other := subscribedTo(b, "orders:42"), subscribedTo(b, "orders:7")
	publishOverHTTP(t, b, "orders/42", "", "Jetbridge-Lost", "too large", "Jetbridge-Entity", "item,k", "Idempotency-Key", "lost-1")
	if f := told.Expect("subscribed"); !f.Truncated {
		t.Errorf("got %s", f.Raw)
	}
	other.ExpectEvents(publishOverHTTP(t, b, "orders/7", accessEvent).IDs...)
	want := func(when string, complete bool) {
		t.Helper()
		if readState(t, b, "orders/42").Complete != complete {
			t.Fatalf("%s, complete is %v", when, !complete)
		}
	}
	want("after the loss", false)
	publishOverHTTP(t, b, "orders/42", accessEvent)
	want("once the entity is written", true)
	publishOverHTTP(t, b, "orders", "", "Jetbridge-Lost", "a bad subject")
	want("after a loss on the whole topic", false)
	publishOverHTTP(t, b, "orders", "", "Jetbridge-Complete", "true")
	want("once the topic is marked complete", true)

	b.Keyed("POST", "/publish/orders/42", accessEvent, "Jetbridge-Lost", "x").WantProblem(t, 422, "no body")
	b.Keyed("POST", "/publish/orders/42", "", "Jetbridge-Entity", "item,k").WantProblem(t, 422, "only with Jetbridge-Lost")
}

func TestReleasesThatRefuseIDsInABatch(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, startRelease(t, natsWithoutIDsInBatches).URL, rig.Orders)
	array := publishArray(accessEvent, accessEvent)
	b.Keyed("POST", "/publish/orders", array, "Idempotency-Key", "k").WantProblem(t, 422, "2.12.1")
	publishOverHTTP(t, b, "orders", array)

	// Single messages that arrive together would share a batch on another server.
	var requests sync.WaitGroup
	for i := range 200 {
		requests.Go(func() {
			r, err := b.Try("POST", "/publish/orders", accessEvent, "Authorization", "Bearer "+b.Key, "Idempotency-Key", strconv.Itoa(i))
			if err != nil || r.Status != 200 {
				t.Errorf("got %d %s, %v", r.Status, r.Body, err)
			}
		})
	}
	requests.Wait()
	wantPublishedUpTo(t, b, 202)
}
