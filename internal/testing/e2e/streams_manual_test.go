package e2e

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestTheManualServesTwoExistingStreams(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	p := rig.Connect(t, server.URL)
	existing := []jetstream.Stream{
		createStream(t, p, jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"ORDERS.>", "orders.>"}}),
		createStream(t, p, jetstream.StreamConfig{Name: "BILLING", Subjects: []string{"billing.>"}}),
	}
	p.Publish("ORDERS.eu.42", `{"status":"new"}`)
	p.Publish("orders.eu.42", `{"is":"not the topic's, as that has a nats_subject"}`)
	b := rig.StartBridge(t, server.URL, manual.Block(t, "docs/nats.md", "name: BILLING"))

	var command *rig.Process
	for line := range strings.Lines(manual.Block(t, "docs/nats.md", "--nats-subject")) {
		if command != nil && command.Wait() != 0 {
			t.Fatal("the manual's pub has failed")
		}
		command = rig.NewProcess(t, "sh", "-c", "exec "+strings.Replace(line, "jetbridge", `"$0"`, 1), rig.Binary(t))
		command.Env = []string{"JETBRIDGE_NATS_URL=" + server.URL, "JETBRIDGE_URL=" + b.URL}
		command.Launch()
	}
	publishOverHTTP(t, b, "orders/us.1", `{"status":"sent"}`)
	rig.Eventually(t, "tail to print four events", func() bool { return strings.Count(command.Output(), "\n") >= 4 })
	var got []string
	for line := range strings.Lines(command.Output()) {
		var f rig.Frame
		if err := json.Unmarshal([]byte(line), &f); err != nil {
			t.Fatal(err)
		}
		got = append(got, f.Topic+" "+f.Subject+" "+string(f.Data))
	}
	want := []string{`invoices 7 {"total":42}`, `orders eu.42 {"status":"new"}`, `orders eu.42 {"status":"paid"}`, `orders us.1 {"status":"sent"}`}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("tail printed %q", got)
	}
	// After a restart with no cache to speak of, one subject is read from the stream by its NATS subject.
	b.Env = append(b.Env, "JETBRIDGE_LIMITS_CACHE_BYTES=2")
	b.Restart()
	s := b.Dial("topic=orders:eu.42&since=0")
	s.Expect("subscribed")
	s.ExpectEvents(1, 3)

	for _, stream := range existing {
		before := stream.CachedInfo().Config
		if after := orPanic(stream.Info(t.Context())).Config; !reflect.DeepEqual(before, after) {
			t.Errorf("the stream was changed from %+v to %+v", before, after)
		}
	}
	if got := streamNames(t, p); !slices.Equal(got, []string{"BILLING", "SHOP"}) {
		t.Errorf("NATS has the streams %v", got)
	}
}

func TestTheManualsSourcedStream(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	p := rig.Connect(t, server.URL)
	createStream(t, p, jetstream.StreamConfig{Name: "APP", Subjects: []string{"app.>"}})
	p.Publish("app.acme.users.created", `{}`)
	p.Publish("app.acme.orders.created", `{"n":1}`)
	// This is the request that nats stream add --config makes.
	reply := orPanic(p.Conn.Request("$JS.API.STREAM.CREATE.BRIDGED", []byte(manual.Block(t, "docs/nats.md", "subject_transforms")), rig.Patience))
	if strings.Contains(string(reply.Data), `"error"`) {
		t.Fatalf("NATS refuses the manual's stream: %s", reply.Data)
	}
	b := rig.StartBridge(t, server.URL, manual.Block(t, "docs/nats.md", "name: BRIDGED"))
	s := b.Dial("topic=orders:acme&since=0")
	s.Expect("subscribed")
	p.Publish("app.other.orders.paid", `{"n":2}`)
	p.Publish("app.acme.orders.paid", `{"n":3}`)
	if events := s.ExpectEvents(1, 3); string(events[0].Data)+string(events[1].Data) != `{"n":1}{"n":3}` {
		t.Errorf("got %v", events)
	}
}

func TestTheManualsPermissionsAreEnoughForAFurtherStream(t *testing.T) {
	t.Parallel()
	permissions := manual.Block(t, "docs/nats.md", "permissions {")
	perStream := captures(t, permissions, `(?s)(publish: \[.*)# If a topic has presence`, 1)[0]
	permissions = strings.Replace(permissions, "publish: [", strings.NewReplacer("_JETBRIDGE.JETBRIDGE", "_JETBRIDGE.AUDIT", ".JETBRIDGE", ".AUDIT", "orders", "audit").Replace(perStream), 1)
	server := rig.StartNATS(t, "authorization { users: [{\nuser: bridge, password: "+natsSecret+"\n"+permissions+"}] }")
	b := rig.StartBridge(t, "nats://bridge:"+natsSecret+"@"+server.Address, `
auth: {anonymous: true}
streams: [{name: AUDIT}]
topics: [{name: orders, reach: published}, {name: audit, reach: published, state: true, stream: AUDIT}]
limits: {cache_bytes: 1KiB}
`)
	for range 2 {
		publishOverHTTP(t, b, "audit/a", publishArray(rig.Insert("a", textOf(2000)), rig.Insert("b", textOf(2000))), "Idempotency-Key", "once")
	}
	readState(t, b, "audit")
	b.Stop()
	b.Env = append(b.Env, "JETBRIDGE_STREAMS=[{name: AUDIT, max_age: 30d}]")
	b.Start()
	s := b.Dial("topic=audit&since=0")
	s.Expect("subscribed")
	s.ExpectEvents(1, 2)
	if state := readState(t, b, "audit"); len(state.Events) != 2 {
		t.Errorf("the state is %+v", state)
	}
	b.Stop()
	if strings.Contains(server.Log(), "Violation") {
		t.Error("the bridge needed a permission that the manual lacks")
	}
}
