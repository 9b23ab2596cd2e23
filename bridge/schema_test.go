package bridge_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kaptinlin/jsonschema"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/jetstream"
)

// This test is not parallel, because it changes a table that the library shares.
func TestAPanicInTheSchemaLibraryRejectsOnlyItsMessage(t *testing.T) {
	original := jsonschema.Formats["uuid"]
	t.Cleanup(func() { jsonschema.Formats["uuid"] = original })
	jsonschema.Formats["uuid"] = func(value any) bool {
		if value == "bad" {
			panic("a bug")
		}
		return true
	}
	opts := bridge.Options{CacheBytes: 1, Topics: []bridge.Topic{{Name: "a", Reach: bridge.Published, PayloadSchema: []byte(`{"format":"uuid"}`)}}}
	nc := natstest.Start(t).Connect(t)
	f := start(t, nc, opts)
	before, bad, after := f.publish("a", `"good"`), f.publish("a", `"bad"`), f.publish("a", `"good"`)
	f.awaitPosition(after)

	log, err := jetstream.New(nc, jetstream.Options{Name: f.name, SubjectPrefix: f.name, FirstID: 1, Logger: quiet})
	ok(t, err)
	for name, core := range map[string]*bridge.Bridge{"running": f.bridge, "started later": run(t, log, opts)} {
		r := open(t, core, access.Caller{Identity: "ann"})
		r.subscribe(new(uint64(0)), sub("a", ""))
		r.expect(bridge.Subscribed)
		first, notice := r.expect(bridge.Delivered), r.expect(bridge.Subscribed)
		if rest := r.eventsThrough(after); first.Event.ID != before || !notice.Truncated || !slices.Equal(rest, []uint64{after}) {
			t.Errorf("%s: replayed %d, %+v and %v", name, first.Event.ID, notice, rest)
		}
		eventually(t, "the rejection to be listed", func() bool { return len(core.Feed("").Rejected()) == 1 })
		if got := core.Feed("").Rejected()[0]; got.ID != bad || !strings.Contains(got.Reason, "panicked") {
			t.Errorf("%s: listed %+v", name, got)
		}
		// POST /publish makes this call.
		if err := core.Catalog().Check("a", "", nil, []byte(`"bad"`)); err == nil || !strings.Contains(err.Error(), "panicked") {
			t.Errorf("%s: Check gave %v", name, err)
		}
	}
}

func TestLenientAndIgnoreFormatsApplyToTheirTopic(t *testing.T) {
	t.Parallel()
	types := map[string][]byte{"t": []byte(`{"format":"duration"}`)}
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{Topics: []bridge.Topic{
		{Name: "lenient", Reach: bridge.Published, Types: types, Lenient: true},
		{Name: "unformatted", Reach: bridge.Published, Types: types, IgnoreFormats: true},
	}})
	for acceptedBy, body := range map[string]string{
		"lenient":     `{"type":"t","key":"k","value":"PT1S","headers":{"operation":"upsert"}}`,
		"unformatted": `{"type":"t","key":"k","value":"PT1.5S","headers":{"operation":"update"}}`,
	} {
		for _, topic := range []string{"lenient", "unformatted"} {
			if err := f.bridge.Catalog().Check(topic, "", nil, []byte(body)); (err == nil) != (topic == acceptedBy) {
				t.Errorf("%s to %s: %v", body, topic, err)
			}
		}
	}
}
