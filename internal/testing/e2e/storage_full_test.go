package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestARevocationAppliesWhileEventsFillTheServersStorage(t *testing.T) {
	t.Parallel()
	server := rig.NewNATS(t)
	server.WriteFile("nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: %q, max_file_store: 1MB }\n", server.Address, server.StoreDir))
	server.Start()
	settings := accessSettings(accessJWT) + "stream: {max_bytes: 0}"
	a, b := rig.StartBridge(t, server.URL, settings), rig.StartBridge(t, server.URL, settings)
	administer(t, a, "grant", "anna", "orders", "")
	anna, ben := grantedTo("anna", "orders"), grantedTo("ben", "orders")
	onA, onB, bens := subscribedTo(a, "orders:42", anna...), subscribedTo(b, "orders:42", anna...), subscribedTo(b, "orders:42", ben...)

	producer := a.Producer()
	for _, size := range []int{50_000, 1000, 1} {
		for err := error(nil); err == nil; {
			_, err = producer.JS.Publish(t.Context(), "news", []byte(rig.Insert("k", `"`+strings.Repeat("x", size)+`"`)))
		}
	}
	r := a.Keyed("POST", "/admin/revoke", `{"identity":"anna","topic":"orders"}`)
	wantWithdrawn(t, onA)
	wantWithdrawn(t, onB)
	r.WantProblem(t, http.StatusServiceUnavailable, "max_file_store", "apply the revocation meanwhile")

	// A bridge that starts later hears of it too, so it outlives a rolling restart.
	const unstored = `jetbridge_revocations_unstored{cause="storage_full"}`
	b.WaitMetric(unstored, 1)
	a.Restart()
	a.WaitMetric(unstored, 1)
	a.Dial("topic=orders:42", anna...).ExpectClose(4403)
	b.Stop()
	bens.Close()
	bens = subscribedTo(a, "orders:42", ben...)

	orPanic(0, orPanic(producer.JS.Stream(t.Context(), "JETBRIDGE")).Purge(t.Context()))
	a.WaitMetric(unstored, 0)
	bens.ExpectEvents(a.Publish("orders.42", accessEvent))
	a.Restart()
	a.Dial("topic=orders:42", anna...).ExpectClose(4403)
	administer(t, a, "grant", "anna", "orders", "42")
	subscribedTo(a, "orders:42", anna...)
}
