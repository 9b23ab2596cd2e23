package e2e

import (
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestTheEmbeddedNATSLetsNoStrangerWritePresence(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
auth: {anonymous: true, jwt: {secret: a-secret-of-at-least-thirty-two-bytes}}
topics: [{name: orders, reach: published}, {name: online, reach: published, presence: true}]`)
	_, address, _ := strings.Cut(b.NATSURL, "@")
	stranger := rig.Connect(t, address)
	const arrival = `{"type":"presence","key":"A.b","value":{"identity":"ann","info":null},"headers":{"operation":"insert"}}`
	if _, err := stranger.JS.Publish(t.Context(), "online.room", []byte(arrival)); err == nil {
		t.Error("a client with no credential made someone present")
	}
	if id := stranger.Publish("orders.1", accessEvent); id != 1 {
		t.Errorf("the first event has the id %d", id)
	}
}
