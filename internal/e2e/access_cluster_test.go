package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/rig"
)

func TestRevocationsHoldOnAClusterThatLosesItsLeader(t *testing.T) {
	rig.Long(t)
	t.Parallel()
	routes := []string{rig.FreeAddress(t), rig.FreeAddress(t), rig.FreeAddress(t)}
	nodes := map[string]*rig.NATS{}
	var urls []string
	for i, route := range routes {
		name := fmt.Sprint("n", i)
		nodes[name] = rig.StartNATS(t, fmt.Sprintf("server_name: %s\ncluster {name: c, listen: %q, routes: [\"nats://%s\"]}", name, route, strings.Join(routes, `", "nats://`)))
		urls = append(urls, nodes[name].URL)
	}
	settings := "stream: {replicas: 3}\n" + accessSettings(accessJWT)
	a, b := rig.StartBridge(t, strings.Join(urls, ","), settings), rig.StartBridge(t, strings.Join(urls, ","), settings)

	// Peers that have nothing to replicate must not look silent.
	for quiet := time.Now(); time.Since(quiet) < 8*time.Second; time.Sleep(100 * time.Millisecond) {
		if r := b.Get("/readyz"); r.Status != 200 {
			t.Fatalf("a healthy cluster gave %s", r.Body)
		}
	}
	revokeMany := func(prefix string) {
		var slowest time.Duration
		for i := range 20 {
			identity := fmt.Sprint(prefix, i)
			_, header := asDPoP(claimsOf(identity, members{"grants": []string{"orders"}}), b.URL+"/events")
			s := subscribedTo(b, "orders", header...)
			b.Dial("topic=orders", header...).ExpectClose(4401, "used before")
			administer(t, a, "revoke", identity, "orders", "")
			answered := time.Now()
			wantWithdrawn(t, s)
			slowest = max(slowest, time.Since(answered))
		}
		if t.Logf("%s: the slowest revocation took %v", prefix, slowest); slowest > time.Second {
			t.Error("that is more than a second")
		}
	}
	revokeMany("before")

	old := grantedTo("anna", "orders")
	administer(t, a, "revoke", "anna", "orders", "")
	info := orPanic(a.Producer().JS.Stream(t.Context(), "JETBRIDGE_ACCESS")).CachedInfo()
	nodes[info.Cluster.Leader].Kill()
	rig.Eventually(t, "every stream to have a new leader", func() bool {
		_, header := asDPoP(claimsOf("probe", nil), b.URL+"/head")
		return a.Keyed("POST", "/admin/revoke", `{"identity":"other"}`).Status == 204 && b.Get("/head", header...).Status == 200
	})
	revokeMany("after")
	b.Dial("topic=orders", old...).ExpectClose(4403)
	if log := a.Log() + b.Log(); info.Config.Replicas != 3 || strings.Contains(log, "vanished") {
		t.Errorf("%d replicas, and the log:\n%s", info.Config.Replicas, log)
	}
}
