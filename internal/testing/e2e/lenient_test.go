package e2e

import (
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestTopicSettingsAcceptWhatLibrariesProduce(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
auth: {anonymous: true}
topics:
  - {name: strict, reach: published, formats: true, types: {job: {format: duration}}}
  - {name: loose, reach: published, state: true, lenient: true, formats: false, types: {job: {format: duration}}}
`)
	const (
		upsert   = `{"type":"job","key":"1","value":"PT2S","headers":{"operation":"upsert","from":"ann"}}`
		fraction = `{"type":"job","key":"1","value":"PT1.5S","headers":{"operation":"insert"}}`
	)
	b.Keyed("POST", "/publish/strict", upsert).WantProblem(t, 422, "lenient: true")
	b.Keyed("POST", "/publish/strict", fraction).WantProblem(t, 422, "formats: false")

	socket := b.Dial("topic=loose")
	socket.Expect("subscribed")
	if last := socket.ExpectEvents(b.Publish("loose.a", fraction), b.Publish("loose.a", upsert))[1]; !strings.Contains(last.Raw, upsert) {
		t.Errorf("the subscriber got %s", last.Raw)
	}
	if state := b.Get("/state/loose/a").Body; !strings.Contains(state, upsert) || strings.Contains(state, fraction) {
		t.Errorf("the state is %s", state)
	}
	if catalog := b.Get("/schema").Body; !strings.Contains(catalog, `"upsert"`) {
		t.Errorf("the catalog has no upsert: %s", catalog)
	}
}
