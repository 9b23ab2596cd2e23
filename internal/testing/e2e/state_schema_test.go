package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestStateAfterTheRulesAreWidened(t *testing.T) {
	t.Parallel()
	const completeMetric = `jetbridge_state_complete{topic="orders"}`
	schema := func(allowed string) string {
		return "auth: {anonymous: true}\ntopics: [{name: orders, reach: published, state: true, types: {order: {type: " + allowed + "}}}]\n"
	}
	narrow, wide := schema("integer"), schema("[integer, string]")
	order := func(key, value string) string {
		return `{"type":"order","key":"` + key + `","value":` + value + `,"headers":{"operation":"update"}}`
	}
	for name, c := range map[string]struct {
		before, value, after string
		expired              bool
		applied, complete    bool
	}{
		"a wider schema":                    {narrow, `"paid"`, wide, false, true, true},
		"a higher depth limit":              {schema("[integer, array]") + "limits: {max_event_depth: 4}\n", `[[[[[1]]]]]`, schema("[integer, array]"), false, true, true},
		"a wider schema that still rejects": {narrow, `true`, wide, false, false, false},
		"a wider schema, message expired":   {narrow, `"paid"`, wide, true, false, false},
		"the same schema, message expired":  {narrow, `"paid"`, narrow, true, false, false},
		"not JSON, message expired":         {narrow, `{{`, wide, true, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := rig.StartNATS(t).URL
			b := rig.StartBridge(t, url, c.before)
			want := func(path string, complete bool, ids ...uint64) {
				t.Helper()
				if got := readState(t, b, path); got.Complete != complete || !slices.Equal(got.ids(), ids) {
					t.Fatalf("%s: got complete %v, ids %v; want %v, %v", path, got.Complete, got.ids(), complete, ids)
				}
			}
			latest := b.Publish("orders.a", order("1", "1"))
			rejected := b.Publish("orders.a", order("1", c.value))
			other := b.Publish("orders.b", order("1", "1"))
			want("orders", c.value == `{{`, latest, other)
			want("orders/b", true, other)
			b.Stop()
			if c.expired {
				purgeEventsForState(t, b)
			}

			b = rig.StartBridge(t, url, c.after)
			if c.applied {
				latest = rejected
			}
			want("orders/a", c.complete, latest)
			want("orders/b", true, other)
			want("orders", c.complete, latest, other)
			if !c.complete {
				b.WaitMetric(completeMetric, 0)
				latest = b.Publish("orders.a", order("1", "2"))
				want("orders", true, other, latest)
			}
			b.WaitMetric(completeMetric, 1)
			b.Stop()
			if warned := strings.Contains(b.Log(), "complete: false"); warned != (c.expired && c.after != c.before && !c.complete) {
				t.Fatalf("warned that the state is incomplete: %v", warned)
			}
		})
	}
}
