package e2e

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// startWithUsers starts a server with the users bridge and shop.
func startWithUsers(t *testing.T, bridge, shop string) (server *rig.NATS, bridgeURL, shopURL string) {
	t.Helper()
	server = rig.StartNATS(t, "authorization { users: [{\nuser: bridge, password: b\n"+bridge+"}, {\nuser: shop, password: s\n"+shop+"}] }")
	return server, "nats://bridge:b@" + server.Address, "nats://shop:s@" + server.Address
}

// wantNothingOverheard subscribes the producer to every inbox while the bridge does all its work.
func wantNothingOverheard(t *testing.T, b *rig.Bridge, producer *rig.Producer) {
	t.Helper()
	heard := make(chan *nats.Msg, 1)
	for _, subject := range []string{"_INBOX.>", "_INBOX_jetbridge.>", "_INBOX_shop.>", ">"} {
		orPanic(producer.Conn.ChanSubscribe(subject, heard))
	}
	orPanic(0, producer.Conn.Flush())
	useEveryFeature(t, b)
	orPanic(0, producer.Conn.Flush())
	if len(heard) > 0 {
		t.Fatalf("the producer read %.200s", (<-heard).Data)
	}
	producer.Publish("orders.1", accessEvent)
	if orPanic(0, producer.Conn.Flush()); len(heard) == 0 {
		t.Error("the producer does not even hear its own acknowledgement, so this shows nothing")
	}
}

var ignoreNATSErrors = nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})

func TestAProducerWithTheManualsPermissionsReadsNothing(t *testing.T) {
	t.Parallel()
	_, bridgeURL, shopURL := startWithUsers(t, manual.Block(t, "docs/nats.md", "$JS.API.STREAM.INFO"), manual.Block(t, "docs/nats.md", "_INBOX_shop"))
	b := rig.StartBridge(t, bridgeURL, everyFeature)
	wantNothingOverheard(t, b, rig.Connect(t, shopURL, nats.CustomInboxPrefix("_INBOX_shop"), ignoreNATSErrors))
	if pub := launchCommand(t, "pub", "--nats", shopURL, "--inbox-prefix", "_INBOX_shop", "orders.1", accessEvent); pub.Wait() != 0 {
		t.Error("pub cannot publish with these permissions")
	}
}

func TestAnInboxPrefixHidesTheBridgeFromStockProducers(t *testing.T) {
	t.Parallel()
	server, bridgeURL, shopURL := startWithUsers(t,
		strings.Replace(manual.Block(t, "docs/nats.md", "$JS.API.STREAM.INFO"), `"_INBOX.>"`, `"_INBOX_jetbridge.>"`, 1),
		strings.Replace(manual.Block(t, "docs/nats.md", "_INBOX_shop"), "_INBOX_shop", "_INBOX", 1))
	b := rig.StartBridge(t, bridgeURL, everyFeature+"nats: {inbox_prefix: _INBOX_jetbridge}")
	wantNothingOverheard(t, b, rig.Connect(t, shopURL, ignoreNATSErrors))
	for line := range strings.Lines(server.Log()) {
		if strings.Contains(line, "Violation") && !strings.Contains(line, "shop") {
			t.Errorf("the bridge used another inbox: %s", line)
		}
	}
}

func TestTheFirstReleasesPermissionsAreEnoughForItsFeatures(t *testing.T) {
	t.Parallel()
	_, bridgeURL, _ := startWithUsers(t, `permissions {
	  publish: [
	    "$JS.API.STREAM.INFO.JETBRIDGE", "$JS.API.STREAM.MSG.GET.JETBRIDGE", "$JS.API.DIRECT.GET.JETBRIDGE",
	    "$JS.API.CONSUMER.CREATE.JETBRIDGE.*", "$JS.API.CONSUMER.DELETE.JETBRIDGE.*", "$JS.API.CONSUMER.MSG.NEXT.JETBRIDGE.*",
	    "$JS.API.STREAM.CREATE.JETBRIDGE", "$JS.API.STREAM.UPDATE.JETBRIDGE", "orders", "orders.>",
	    "_JETBRIDGE.JETBRIDGE.state.*", "$JS.API.STREAM.*.JETBRIDGE_STATE", "$JS.API.STREAM.MSG.GET.JETBRIDGE_STATE",
	    "_JETBRIDGE.JETBRIDGE.access.*", "_JETBRIDGE.JETBRIDGE.access-changed",
	    "$JS.API.STREAM.*.JETBRIDGE_ACCESS", "$JS.API.STREAM.MSG.GET.JETBRIDGE_ACCESS", "$JS.API.DIRECT.GET.JETBRIDGE_ACCESS",
	    "_JETBRIDGE.JETBRIDGE.proofs.*", "$JS.API.STREAM.*.JETBRIDGE_PROOFS"
	  ]
	  subscribe: ["_INBOX.>", "_JETBRIDGE.JETBRIDGE.access-changed"]
	}`, "")
	b := rig.StartBridge(t, bridgeURL, everyFeature)
	useEveryFeature(t, b)
	if b.Stop() != 0 || strings.Contains(b.Log(), "level=ERROR") {
		t.Error("the bridge reports an error")
	}
}
