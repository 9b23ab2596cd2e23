package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// wantRefusedAtStart runs a bridge that must exit and say each of parts.
func wantRefusedAtStart(t *testing.T, url, settings string, parts ...string) {
	t.Helper()
	b := rig.NewBridge(t, url, settings+"\nlog: {format: json}")
	b.Launch()
	code, log := b.Wait(), strings.ReplaceAll(b.Log(), `\"`, `"`)
	for _, part := range parts {
		if code == 0 || !strings.Contains(log, part) {
			t.Fatalf("exit code %d, and no %q in: %s", code, part, log)
		}
	}
}

func TestASecondAppOnTheSameStreamsIsRefused(t *testing.T) {
	t.Parallel()
	const signedIn = "auth: {" + accessJWT + "}\n"
	for name, c := range map[string]struct{ settings, claimed, previous string }{
		"by its prefix":       {everyFeature + "stream: {subject_prefix: APP}", "JETBRIDGE", `["a.>"]`},
		"by a NATS subject":   {signedIn + "topics: [{name: orders, nats_subject: APP.o}]", "JETBRIDGE", `["a.o.>"]`},
		"sharing only grants": {signedIn + "streams: [{name: APP, subject_prefix: APP}]\ntopics: [{name: orders, stream: APP}]", "JETBRIDGE_ACCESS", `["a.orders.>"]`},
		"sharing only state":  {statefulOrders + "stream: {name: SHOP, manage: false, subject_prefix: shop.APP}", "SHOP_STATE", `["shop.a.orders.>"]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := natstest.Start(t).URL()
			p := rig.Connect(t, url)
			orPanic(p.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"shop.>"}, AllowDirect: true}))
			first := rig.StartBridge(t, url, strings.ReplaceAll(c.settings, "APP", "a"))
			rig.Eventually(t, "the claim", func() bool { return configOf(t, p, c.claimed).Metadata["jetbridge.subjects.orders"] != "" })
			wantRefusedAtStart(t, url, strings.ReplaceAll(c.settings, "APP", "b"), "its own stream.name", "nats.previous_subjects: "+c.previous)
			first.Restart()
		})
	}
}

func TestAStreamWithNoRecordOfItsAppIsKnownByItsSubjects(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL()
	orPanic(rig.Connect(t, url).JS.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "JETBRIDGE", Subjects: []string{"a.old", "a.old.>"}, Metadata: map[string]string{"managed-by": "jetbridge"},
	}))
	wantRefusedAtStart(t, url, everyFeature+"stream: {subject_prefix: b}", `["a.>"]`)
	wantRefusedAtStart(t, url, everyFeature, `["a.>"]`)
	rig.StartBridge(t, url, everyFeature+"stream: {subject_prefix: a}")
	rig.StartBridge(t, url, everyFeature+"stream: {subject_prefix: b, name: B}")
}

func TestAPrefixCanBeChangedOnPurpose(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL()
	old := rig.StartBridge(t, url, everyFeature)
	p, ann := old.Producer(), bearerFor(t, old, "ann")
	administer(t, old, "grant", "ann", "orders", "")
	kept := p.Publish("orders.1", rig.Insert("kept", "1"))
	readState(t, old, "orders", ann...)
	old.WaitMetric(stateLagMetric, 0)

	const prefixed = everyFeature + "stream: {subject_prefix: app}\n"
	wantRefusedAtStart(t, url, prefixed, `nats.previous_subjects: [">"]`)
	b := rig.StartBridge(t, url, prefixed+`nats: {previous_subjects: [">"]}`)
	old.WaitStatus("/readyz", 503) // It would miss every new event.
	old.Stop()
	if _, err := p.JS.Publish(t.Context(), "orders.1", []byte(accessEvent)); !errors.Is(err, jetstream.ErrNoStreamResponse) {
		t.Errorf("a producer with the old subject got %v", err)
	}
	fresh := p.Publish("app.orders.1", rig.Insert("fresh", "1"))
	if ids := readState(t, b, "orders", ann...).ids(); fmt.Sprint(ids) != fmt.Sprint([]uint64{kept, fresh}) {
		t.Errorf("the state has %v", ids)
	}
	// A resume no longer finds the first event, and must be told.
	s := b.Dial("topic=orders:1&since=0", ann...)
	for !s.Expect("subscribed").Truncated {
	}

	rig.Eventually(t, "the state and the grants to be claimed", func() bool {
		return configOf(t, p, "JETBRIDGE_STATE").Metadata["jetbridge.subjects.orders"] == "app.orders.>" &&
			configOf(t, p, "JETBRIDGE_ACCESS").Metadata["jetbridge.subjects"] == "app.>"
	})
	rig.StartBridge(t, url, prefixed)
}
