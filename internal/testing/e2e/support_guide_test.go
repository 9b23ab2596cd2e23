//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/jetbridge/jetbridge/internal/support"
	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestTheGuideToAMissingUpdate(t *testing.T) {
	t.Parallel()
	const key = "the-key-of-the-support-desk"
	b := rig.StartBridge(t, "", accessSettings(accessJWT)+"stream: {first_id: 881}\napi_keys: [{name: desk, key: "+key+", may: [inspect, read]}]")
	administer(t, b, "grant", "ann", "orders", "42")
	ann := subscribedTo(b, "orders:42", grantedTo("ann")...)
	administer(t, b, "revoke", "ann", "orders", "42")
	wantWithdrawn(t, ann)
	awaitClosed(t, b, "ann")
	b.Dial("topic=orders:42", asBearer("not-a-token")...).ExpectClose(4401)
	b.Publish("orders.42", accessEvent)
	b.Publish("orders.42", "{")
	b.WaitMetric("jetbridge_rejected_total", 1)

	r := shellFor(t, b)
	settings := "export JETBRIDGE_API_KEY=" + key + "; "
	r.run(settings+manual.Block(t, "docs/troubleshoot.md", "jetbridge history"), `{"id":881,`)
	r.run(settings+manual.Block(t, "docs/troubleshoot.md", "curl"), `"id":882`)
	r.run(settings+manual.Block(t, "docs/troubleshoot.md", "jetbridge explain"), "revoked: ", `Access to "orders:42" was revoked`, "grant it again", "troubleshoot.md#revoked")
	r.run(settings+manual.Block(t, "docs/troubleshoot.md", "jetbridge connections ann"), "No open connections.", "SUBSCRIPTION  AFTER", "orders:42", "forbidden: ")
	r.run(settings+manual.Block(t, "docs/troubleshoot.md", "jetbridge connections --limit"), "refused; unauthorized: ")
	r.run(settings+manual.Block(t, "docs/troubleshoot.md", "jetbridge grants"), "revocation  orders:42")
}

func TestUsersTextStaysTextAtTheTerminal(t *testing.T) {
	t.Parallel()
	const identity = "é\x1b[2J\u009b\u202e\t\nann\U000E0041"
	b := rig.StartBridge(t, "", accessSettings(accessJWT))
	subscribedTo(b, "news", append(grantedTo(identity), "X-Forwarded-For", "\u009b2J")...)
	id := fmt.Sprint(b.Publish("inbox.\u202eb", accessEvent))
	output := func(args ...string) string {
		command := launchCommand(t, append(args, "--url", b.URL, "--key", b.Key)...)
		if command.Wait() != 0 || strings.ContainsFunc(command.Output(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%q prints %q", args, command.Output())
		}
		return command.Output()
	}
	for _, table := range []string{output("connections", "--topic", "news:1"), output("explain", identity, "inbox", id)} {
		if !strings.Contains(table, `é\u001b[2J\u009b\u202e\u0009\u000aann`) {
			t.Errorf("got %s", table)
		}
	}
	var page support.Page
	if err := json.Unmarshal([]byte(output("connections", identity, "--json")), &page); err != nil || page.Connections[0].Identity != identity {
		t.Errorf("got %+v (%v)", page, err)
	}
	if keyless := launchCommand(t, "grants", "ann", "--url", b.URL); keyless.Wait() != 1 || !strings.Contains(keyless.Log(), "set JETBRIDGE_API_KEY") {
		t.Errorf("with no key it says %s", keyless.Log())
	}
}

func TestAnEventsControlCodesAreEscapedAtTheTerminal(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", "auth: {anonymous: true}\ntopics: [{name: news, reach: published}]")
	b.Publish("news", rig.Insert("k", "\"é\u009b2J\""))
	history, tail := launchCommand(t, "history", "news", "--url", b.URL), launchCommand(t, "tail", "news", "--since", "0", "--url", b.URL)
	for _, command := range []*rig.Process{history, tail} {
		rig.Eventually(t, "the event", func() bool { return strings.Contains(command.Output(), "2J") })
		if !strings.Contains(command.Output(), `"é\u009b2J"`) {
			t.Errorf("got %q", command.Output())
		}
	}
}
