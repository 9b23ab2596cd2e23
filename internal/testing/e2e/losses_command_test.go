//go:build unix

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestLossesSaysWhyAStateIsIncomplete(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", "auth: {anonymous: true}\ntopics: [{name: orders, reach: published, state: true, types: {item: {type: number}}}]")
	want := func(target string, exit int, pattern string) {
		t.Helper()
		command := launchCommand(t, "losses", target, "--url", b.URL, "--key", b.Key)
		if got := command.Wait(); got != exit || !regexp.MustCompile(pattern).MatchString(command.Output()+command.Log()) || strings.Contains(command.Output(), "\u009b") {
			t.Errorf("%s: exits %d with %q %q; want %s", target, got, command.Output(), command.Log(), pattern)
		}
	}
	rejected := b.Publish("orders.a", `{"type":"item","key":"\u009b1","value":"text","headers":{"operation":"insert"}}`)
	declared := b.Publish("orders.b", "", event.LostHeader, "set aside")
	first, second := fmt.Sprintf(`%d +a +item/\\u009b1 +rejected: .*number.*\n`, rejected), fmt.Sprintf(`%d +b +\(the whole subject\) +declared lost: set aside\n`, declared)
	want("orders", 0, `^ID +SUBJECT +ENTITY +REASON\n`+first+second+`\nWriting or deleting`)
	want("orders:b", 0, `^ID .*\n`+second+`\n`)
	want("orders:c", 0, `^No loss is known`)
	b.Publish("orders", "", event.LostHeader, "set aside")
	want("orders:c", 0, `(?s)^Any subject of orders .*/admin/state/orders/complete`)
	want("orders:*", 1, `wildcards: true`)
	want("order", 1, `no topic "order"`)
}
