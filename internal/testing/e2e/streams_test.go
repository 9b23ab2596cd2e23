package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// threeStreams gives the streams ids that cannot be mistaken for each other's.
const threeStreams = `
auth: {anonymous: true}
streams:
  - {name: AUDIT, first_id: 1001, max_age: 30d, subject_prefix: app}
  - {name: LIVE, first_id: 2001}
  - {name: UNUSED}
topics:
  - {name: chat, reach: published, state: true}
  - {name: audit, reach: published, state: true, stream: AUDIT}
  - {name: typing, reach: published, state: true, stream: LIVE, nats_subject: UI.typing}
`

type headReply struct {
	Head          uint64
	Epoch, Stream string
}

func headAt(t *testing.T, b *rig.Bridge, query string) (head headReply) {
	t.Helper()
	b.WaitStatus("/head?"+query, http.StatusOK).Decode(t, &head)
	return head
}

func streamNames(t *testing.T, p *rig.Producer) (names []string) {
	t.Helper()
	for name := range p.JS.StreamNames(t.Context()).Name() {
		names = append(names, name)
	}
	return slices.Sorted(slices.Values(names))
}

// createStream creates a stream as its owner would, without the bridge.
func createStream(t *testing.T, p *rig.Producer, cfg jetstream.StreamConfig) jetstream.Stream {
	t.Helper()
	cfg.AllowDirect = true
	return orPanic(p.JS.CreateStream(t.Context(), cfg))
}

func TestASocketServesOneStream(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", threeStreams)
	chat, audit := b.Publish("chat.a", rig.Insert("k", "1")), b.Publish("app.audit.a", rig.Insert("k", "1"))
	typing := b.Publish("UI.typing.room.7", rig.Insert("k", "1"))

	for query, want := range map[string]uint64{"topic=chat": chat, "topic=audit:a": audit, "topic=typing:room.7": typing, "stream=AUDIT&topic=audit": audit} {
		s := b.Dial(query + "&since=0")
		if f := s.Expect("subscribed"); f.Head != want || f.Truncated {
			t.Errorf("%s got %s, want the head %d", query, f.Raw, want)
		}
		s.ExpectEvents(want)
	}
	b.Dial("topic=chat,audit").ExpectClose(4400, "audit is on stream AUDIT")
	b.Dial("stream=AUDIT&topic=chat").ExpectClose(4400, "chat is on stream JETBRIDGE")
	b.Dial("stream=UNUSED&topic=chat").ExpectClose(4400, "there is no stream")
	b.Dial("stream=AUDIT&stream=LIVE&topic=audit").ExpectClose(4400, "more than once")
	b.Dial("topic=nope").ExpectClose(4404)

	for _, c := range []struct {
		query, own, foreign, foreignStream string
		id                                 uint64
	}{{"epoch=", "chat", "audit", "AUDIT", chat}, {"epoch=&stream=LIVE", "typing", "chat", "JETBRIDGE", typing}} {
		s := b.DialKiosk(c.query)
		if f := s.Expect("welcome"); f.Epoch != headAt(t, b, "topic="+c.own).Epoch {
			t.Errorf("%s has the epoch of another stream", f.Raw)
		}
		s.Subscribe(`"topic":"` + c.foreign + `","since":0`)
		if f := s.Expect("reject_subscription"); !strings.HasSuffix(f.Raw, `,"stream":"`+c.foreignStream+`"}`) {
			t.Errorf("%s does not name %s", f.Raw, c.foreignStream)
		}
		s.Subscribe(`"topic":"` + c.own + `","since":0`)
		s.Expect("subscribed", "confirm_subscription")
		s.ExpectEvents(c.id)
	}
}

func TestRoutesGoByTheTopicsStream(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", threeStreams)
	two := publishArray(rig.Insert("a", "1"), rig.Insert("b", "2"))
	for _, c := range []struct {
		topic, stream, named string
		first                uint64
	}{{"chat", "JETBRIDGE", "", 1}, {"audit", "AUDIT", "AUDIT", 1001}, {"typing", "LIVE", "LIVE", 2001}} {
		want := []uint64{c.first, c.first + 1}
		for range 2 {
			if r := publishOverHTTP(t, b, ""+c.topic+"/x", two, "Idempotency-Key", "once"); !slices.Equal(r.IDs, want) {
				t.Errorf("%s was stored as %v, want %v", c.topic, r.IDs, want)
			}
		}
		head, state := headAt(t, b, "topic="+c.topic), readState(t, b, c.topic+"/x")
		if head.Head != want[1] || head.Stream != c.named || head != headAt(t, b, "topic="+c.topic+":x") {
			t.Errorf("the head of %s is %+v", c.topic, head)
		}
		if !slices.Equal(state.ids(), want) || !state.Complete || state.Epoch != head.Epoch || state.Cursor != head.Head {
			t.Errorf("the state of %s is %+v", c.topic, state)
		}
		b.WaitMetric(`jetbridge_stream_position{stream="`+c.stream+`"}`, float64(want[1]))
		b.WaitMetric(`jetbridge_state_lag{topic="`+c.topic+`"}`, 0)
	}
	if headAt(t, b, "") != headAt(t, b, "topic=chat") {
		t.Error("/head with no topic is not that of the default stream")
	}
	if headAt(t, b, "topic=audit:a;b") != headAt(t, b, "topic=audit") {
		t.Error("/head ignores a topic whose subject has a semicolon")
	}
	b.Get("/head?topic=audit:100%").WantProblem(t, http.StatusUnprocessableEntity, "malformed")
	b.Get("/head?topic=nope").WantProblem(t, http.StatusNotFound, "there is no topic")
	b.Get("/head?topic=chat&topic=audit").WantProblem(t, http.StatusUnprocessableEntity)
	b.Keyed("POST", "/publish/nope", two).WantProblem(t, http.StatusNotFound)
	if got := strings.Join(streamNames(t, b.Producer()), " "); got != "AUDIT AUDIT_STATE JETBRIDGE JETBRIDGE_STATE LIVE LIVE_STATE" {
		t.Errorf("NATS has the streams %s", got)
	}

	for _, subject := range []string{"app.audit", "chat", "UI.typing", "app.audit"} {
		b.Publish(subject, "not JSON")
	}
	b.WaitMetric("jetbridge_rejected_total", 4)
	var rejected struct {
		Rejected []struct {
			Stream string
			ID     uint64
		}
	}
	if b.Keyed("GET", "/admin/rejected", "").Decode(t, &rejected); fmt.Sprint(rejected.Rejected) != "[{AUDIT 1004} {LIVE 2003} {JETBRIDGE 3} {AUDIT 1003}]" {
		t.Errorf("rejected: %v", rejected.Rejected)
	}
	var status struct {
		Head    uint64
		Topics  []struct{ Name, Stream string }
		Streams []struct {
			Name  string
			Ready bool
			Head  uint64
			Age   int `json:"max_age_seconds"`
		}
	}
	const want = "{3 [{chat JETBRIDGE} {audit AUDIT} {typing LIVE}] [{JETBRIDGE true 3 259200} {AUDIT true 1004 2592000} {LIVE true 2003 259200}]}"
	if b.Keyed("GET", "/admin/status", "").Decode(t, &status); fmt.Sprint(status) != want {
		t.Errorf("status: %v", status)
	}
}

func TestAnUnusedDefaultStreamIsNotCreated(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
auth: {jwt: {secret: `+everyFeatureSecret+`}}
streams: [{name: SPARE}, {name: AUDIT, first_id: 1001}]
topics: [{name: audit, reach: consented, stream: AUDIT}]
`)
	ann := bearerFor(t, b, "ann")
	administer(t, b, "grant", "ann", "audit", "")
	s := b.DialKiosk("", ann...)
	s.Subscribe(`"topic":"audit"`)
	s.Expect("welcome", "subscribed", "confirm_subscription")
	s.ExpectEvents(b.Publish("audit", rig.Insert("k", "1")))
	if r := b.Get("/head", ann...); !strings.Contains(r.Body, `"head":1001`) {
		t.Errorf("/head answers %s", r.Body)
	}
	administer(t, b, "revoke", "ann", "audit", "")
	s.Expect("unsubscribed")
	if got := strings.Join(streamNames(t, b.Producer()), " "); got != "AUDIT JETBRIDGE_ACCESS" {
		t.Errorf("NATS has the streams %s", got)
	}
}

func TestOneStreamsTroubleLeavesTheOthersAlone(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	p := rig.Connect(t, server.URL)
	b := rig.NewBridge(t, server.URL, `
auth: {anonymous: true}
streams: [{name: SHOP, manage: false}]
topics:
  - {name: chat, reach: published, state: true}
  - {name: orders, reach: published, state: true, stream: SHOP}
`)
	b.Launch()
	b.WaitStatus("/head", http.StatusOK)
	b.Get("/readyz").WantProblem(t, http.StatusServiceUnavailable, "stream SHOP is not being followed")

	plain, kiosk := b.Dial("topic=chat"), b.DialKiosk("topic=chat&epoch=")
	plain.Expect("subscribed")
	kiosk.Expect("welcome", "subscribed", "confirm_subscription")
	var ids []uint64
	// A notice or a close would come before the event that this waits for.
	wantChatUnharmed := func(after string) {
		t.Helper()
		stored := publishOverHTTP(t, b, "chat", publishArray(rig.Insert(after, "1"), rig.Insert(after+" too", "1"))).IDs
		ids = append(ids, stored...)
		plain.ExpectEvents(stored...)
		kiosk.ExpectEvents(stored...)
		resumed := b.Dial("topic=chat&since=0")
		if f := resumed.Expect("subscribed"); f.Truncated {
			t.Errorf("after %s, a resume got %s", after, f.Raw)
		}
		resumed.ExpectEvents(ids...)
		if state := readState(t, b, "chat"); !state.Complete || !slices.Equal(state.ids(), ids) {
			t.Errorf("after %s, the state is %+v", after, state)
		}
	}
	wantChatUnharmed("a start without it")

	settings := jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"orders.>"}}
	shop := createStream(t, p, settings)
	b.WaitReady()
	orders := b.Dial("topic=orders")
	orders.Expect("subscribed")
	orders.ExpectEvents(p.Publish("orders.1", rig.Insert("k", "1")))
	if err := shop.Purge(t.Context()); err != nil {
		t.Fatal(err)
	}
	if f := b.Dial("topic=orders&since=0").Expect("subscribed"); !f.Truncated {
		t.Errorf("a resume on the purged stream got %s", f.Raw)
	}
	wantChatUnharmed("a purge")

	if err := p.JS.DeleteStream(t.Context(), "SHOP"); err != nil {
		t.Fatal(err)
	}
	b.WaitMetric(`jetbridge_stream_ready{stream="SHOP"}`, 0)
	if r := b.Get("/readyz"); r.Status != http.StatusOK || !strings.HasPrefix(r.Body, "ok\nstream SHOP is not being followed: ") || strings.Contains(r.Body, "JETBRIDGE") {
		t.Errorf("/readyz answers %d %s", r.Status, r.Body)
	}
	if b.Metric("jetbridge_ready") != 1 || b.Metric(`jetbridge_stream_ready{stream="JETBRIDGE"}`) != 1 {
		t.Error("the metrics say that more than SHOP is down")
	}
	if r := b.Keyed("GET", "/admin/status", ""); !strings.Contains(r.Body, `"name":"SHOP","ready":false,"detail":"`) {
		t.Errorf("/admin/status answers %s", r.Body)
	}
	b.Dial("topic=orders").ExpectClose(1013)
	b.Get("/head?topic=orders").WantProblem(t, http.StatusServiceUnavailable)
	wantChatUnharmed("its loss")

	createStream(t, p, settings)
	if f := orders.Expect("subscribed"); !f.Truncated {
		t.Errorf("a subscriber of the replaced stream got %s", f.Raw)
	}
	if readState(t, b, "orders").Complete {
		t.Error("the state of the replaced stream says that it is complete")
	}
	wantChatUnharmed("its replacement")
	if r := b.Get("/readyz"); r.Body != "ok\n" {
		t.Errorf("/readyz answers %s", r.Body)
	}

	server.Kill()
	b.WaitStatus("/readyz", http.StatusServiceUnavailable).WantProblem(t, http.StatusServiceUnavailable, "SHOP", "JETBRIDGE")
}

func TestLimitsCountForAllStreamsTogether(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", threeStreams+"limits: {max_connections: 2, max_state_bytes: 100KiB, cache_bytes: 6MiB}")
	b.Dial("topic=chat").Expect("subscribed")
	b.Dial("topic=audit").Expect("subscribed")
	b.Dial("topic=typing").ExpectClose(1013, "max_connections")

	// Either topic's state would fit by itself.
	b.Publish("chat", changeOf(60<<10))
	readState(t, b, "chat")
	b.Publish("app.audit", changeOf(60<<10))
	b.WaitLog("passed limits.max_state_bytes")
	b.Get("/state/audit").WantProblem(t, http.StatusServiceUnavailable, "max_state_bytes")

	for stream, subject := range map[string]string{"JETBRIDGE": "chat", "AUDIT": "app.audit", "LIVE": "UI.typing"} {
		last := b.Producer().PublishMany(subject, changeOf(64<<10), 48)
		b.WaitMetric(`jetbridge_stream_position{stream="`+stream+`"}`, float64(last))
	}
	if cached := b.Metric("jetbridge_cache_bytes"); cached < 3<<20 || cached > 6<<20 {
		t.Errorf("the caches hold %.0f bytes", cached)
	}
}

func TestAMovedTopicIsRefusedUntilItIsMovedByHand(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	p := rig.Connect(t, server.URL)
	settings := func(streams, typing string) string {
		return "auth: {anonymous: true}\nstreams: [" + streams + "]\ntopics: [{name: chat, reach: published}, {name: typing, reach: published, state: true, " + typing + "}]"
	}
	before := rig.StartBridge(t, server.URL, settings("", ""))
	old := p.Publish("typing.a", rig.Insert("old", "1"))
	readState(t, before, "typing")
	before.Stop()
	createStream(t, p, jetstream.StreamConfig{Name: "THEIRS", Subjects: []string{"T.>"}})

	for _, moved := range []string{
		settings("{name: LIVE}", "stream: LIVE"),
		settings("{name: LIVE, subject_prefix: live}", "stream: LIVE"),
		settings("{name: THEIRS, manage: false}", "stream: THEIRS, nats_subject: T"),
		"auth: {anonymous: true}\nstreams: [{name: LIVE, subject_prefix: live}]\ntopics: [{name: typing, reach: published, stream: LIVE}]",
	} {
		b := rig.NewBridge(t, server.URL, moved)
		b.Launch()
		commandFails(t, b.Process, "topic typing is stored in stream JETBRIDGE", "remove typing and typing.>", "nats stream purge JETBRIDGE_STATE")
	}
	if slices.Contains(streamNames(t, p), "LIVE") {
		t.Error("a bridge that refused to start has created its stream")
	}

	cfg := orPanic(p.JS.Stream(t.Context(), "JETBRIDGE")).CachedInfo().Config
	cfg.Subjects = slices.DeleteFunc(cfg.Subjects, func(s string) bool { return strings.HasPrefix(s, "typing") })
	orPanic(p.JS.UpdateStream(t.Context(), cfg))
	journal := captures(t, filesText(t, "docs/nats.md"), "purge JETBRIDGE_STATE --subject ([^`]+)`", 1)[0]
	store := orPanic(p.JS.Stream(t.Context(), "JETBRIDGE_STATE"))
	if err := store.Purge(t.Context(), jetstream.WithPurgeSubject(journal)); err != nil || orPanic(store.Info(t.Context())).State.Msgs > 0 {
		t.Fatalf("the manual's purge leaves the state: %v", err)
	}
	after := rig.StartBridge(t, server.URL, settings("{name: LIVE, first_id: clock}", "stream: LIVE"))
	fresh := p.Publish("typing.a", rig.Insert("new", "1"))
	s := after.Dial(fmt.Sprint("topic=typing&since=", old))
	if f := s.Expect("subscribed"); !f.Truncated {
		t.Errorf("a cursor from the old stream got %s", f.Raw)
	}
	s.ExpectEvents(fresh)
}

func TestAnAdoptedStreamThatCanLoseMessagesIsNamed(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	p := rig.Connect(t, server.URL)
	cases := map[string]struct {
		cfg  jetstream.StreamConfig
		want string
	}{
		"plain":   {},
		"refuses": {cfg: jetstream.StreamConfig{MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true}},
		"limited": {jetstream.StreamConfig{MaxMsgsPerSubject: 1}, "max_msgs_per_subject"},
		"ttl":     {jetstream.StreamConfig{AllowMsgTTL: true}, "allow_msg_ttl"},
		"rollup":  {jetstream.StreamConfig{AllowRollup: true}, "allow_rollup_hdrs"},
		"memory":  {jetstream.StreamConfig{Storage: jetstream.MemoryStorage}, "use its ids again"},
	}
	var streams, topics string
	for name, c := range cases {
		c.cfg.Name, c.cfg.Subjects = name, []string{name + ".>"}
		createStream(t, p, c.cfg)
		streams += "{name: " + name + ", manage: false},"
		topics += "{name: " + name + ", reach: published, stream: " + name + "},"
	}
	b := rig.StartBridge(t, server.URL, "auth: {anonymous: true}\nlog: {format: json}\nstreams: ["+streams+"]\ntopics: ["+topics+"]")
	b.Stop()
	warnings := map[string]string{}
	for line := range strings.Lines(b.Log()) {
		var entry struct{ Level, Stream string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Level == "WARN" {
			warnings[entry.Stream] += line
		}
	}
	for name, c := range cases {
		if got := warnings[name]; !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("the warnings for %s are %q, want %q", name, got, c.want)
		}
	}
}

func TestTailFollowsSeveralStreams(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", threeStreams)
	b.Publish("chat", rig.Insert("k", "1"))
	tail := launchCommand(t, "tail", "audit:a", "chat", "typing", "audit:b", "--since", "0", "--url", b.URL)
	want := []string{"1"}
	publishEverywhere := func() {
		for _, subject := range []string{"app.audit.b", "UI.typing", "chat", "app.audit.a"} {
			tailed(t, tail, want...)
			want = append(want, fmt.Sprint(b.Publish(subject, rig.Insert("k", "1"))))
		}
		tailed(t, tail, want...)
	}
	publishEverywhere()
	if n := b.Metric("jetbridge_connections"); n != 3 {
		t.Errorf("tail has %.0f sockets for three streams", n)
	}
	b.Restart()
	publishEverywhere()
	commandFails(t, launchCommand(t, "tail", "chat", "audit", "--since", "1", "--url", b.URL), "--since is an id of one stream", "AUDIT")
}
