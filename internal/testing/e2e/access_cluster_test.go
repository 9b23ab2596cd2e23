package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

func TestRevocationsHoldOnAClusterThatLosesItsLeader(t *testing.T) {
	suite.Long.Require(t)
	t.Parallel()
	nodes := map[string]*rig.NATS{}
	var urls []string
	for i, node := range rig.StartCluster(t) {
		nodes[fmt.Sprint("n", i)], urls = node, append(urls, node.URL)
	}
	// The streams begin with one replica, and must follow the setting up to three.
	first := rig.StartBridge(t, urls[0], accessSettings(accessJWT))
	_, header := asDPoP(claimsOf("first", nil), first.URL+"/events")
	subscribedTo(first, "news", header...)
	first.Kill()
	settings := "stream: {replicas: 3}\n" + accessSettings(accessJWT)
	a, b := rig.StartBridge(t, strings.Join(urls, ","), settings), rig.StartBridge(t, strings.Join(urls, ","), settings)
	for _, name := range []string{"JETBRIDGE", "JETBRIDGE_ACCESS", "JETBRIDGE_PROOFS"} {
		rig.Eventually(t, name+" to have two current peers", func() bool {
			stream, err := a.Producer().JS.Stream(t.Context(), name)
			if err != nil {
				return false
			}
			peers := stream.CachedInfo().Cluster.Replicas
			return len(peers) == 2 && peers[0].Current && peers[1].Current
		})
	}
	a.WaitReady()
	b.WaitReady()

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
	if log := a.Log() + b.Log(); strings.Contains(log, "vanished") {
		t.Errorf("the loss of a node was taken for a loss of records:\n%s", log)
	}
}
