package e2e

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// changeOf is a valid change of exactly n bytes.
func changeOf(n int) string { return rig.Insert("k", textOf(n-len(rig.Insert("k", "")))) }

func wantReason(t *testing.T, f rig.Frame, limit string) {
	t.Helper()
	if !strings.Contains(f.Raw, limit) {
		t.Errorf("the refusal %.300s does not name %s", f.Raw, limit)
	}
}

func TestMaxEventBytes(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	const limit, headerBytes = 512 << 10, len("NATS/1.0\r\nA: b\r\n\r\n")
	s := b.Dial("topic=orders:bytes")
	s.Expect("subscribed")
	s.ExpectEvents(b.Publish("orders.bytes", changeOf(limit)), b.Publish("orders.bytes", changeOf(limit-headerBytes), "A", "b"))
	for _, over := range []*nats.Msg{
		{Subject: "orders.bytes", Data: []byte(changeOf(limit + 1))},
		{Subject: "orders.bytes", Data: []byte(changeOf(limit - headerBytes + 1)), Header: nats.Header{"A": {"b"}}},
	} {
		if _, err := b.Producer().JS.PublishMsg(t.Context(), over); err == nil || !strings.Contains(err.Error(), "message size exceeds") {
			t.Errorf("the producer of a byte too many heard %v", err)
		}
	}
}

func TestMaxEventDepth(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	// The change itself is the first level.
	nested := func(depth int) string {
		return rig.Insert("k", strings.Repeat("[", depth-1)+strings.Repeat("]", depth-1))
	}
	s := b.Dial("topic=orders:depth")
	s.Expect("subscribed")
	over := b.Publish("orders.depth", nested(129))
	s.ExpectTruncated()
	s.ExpectEvents(b.Publish("orders.depth", nested(128)))
	if r := rejectedAt(t, b)[0]; r.ID != over || !strings.Contains(r.Reason, "max_event_depth") {
		t.Errorf("rejected %d: %s", r.ID, r.Reason)
	}
}

func TestMaxFrameBytes(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	frame := func(n int) string {
		command := rig.Command("subscribe", `{"channel":"KioskEvents","topic":"orders"}`)
		return command + strings.Repeat(" ", n-len(command))
	}
	s := b.DialKiosk("")
	s.Send(frame(16 << 10))
	s.Expect("welcome", "subscribed", "confirm_subscription")
	s.Send(frame(16<<10 + 1))
	if f := s.Expect("disconnect"); f.Reason != "invalid_request" || f.Reconnect {
		t.Errorf("got %s", f.Raw)
	}
	s.ExpectClose(4400, "max_frame_bytes")
}

func TestMaxSubscriptions(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	topics := func(n int) string {
		var query strings.Builder
		for i := range n {
			fmt.Fprintf(&query, "&topic=orders:%d", i)
		}
		return query.String()[1:]
	}
	b.Dial(topics(1001)).ExpectClose(4400, "max_subscriptions")

	s := b.DialKiosk(topics(999))
	s.Expect("welcome")
	last := s.Subscribe(`"topic":"orders","subject":"last"`)
	for range 1000 {
		s.Expect("subscribed", "confirm_subscription")
	}
	s.Subscribe(`"topic":"orders","subject":"over"`)
	wantReason(t, s.Expect("reject_subscription"), "max_subscriptions")
	s.Send(rig.Command("unsubscribe", last))
	s.Subscribe(`"topic":"orders","subject":"over"`)
	s.Expect("subscribed", "confirm_subscription")
	s.ExpectEvents(b.Publish("orders.over", rig.Insert("k", "1")))
}

func TestMaxEventBytesOnAnAdoptedStream(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	rig.StartBridge(t, server.URL, rig.Orders).Kill() // leaves a stream that takes larger messages
	b := rig.StartBridge(t, server.URL, rig.Orders+"stream: {manage: false}\nlimits: {max_event_bytes: 4KiB}")
	over, under := b.Publish("orders", changeOf(4097)), b.Publish("orders", changeOf(4096))
	s := replayFromStart(t, b)
	s.ExpectTruncated()
	s.ExpectEvents(under)
	if r := rejectedAt(t, b)[0]; r.ID != over || !strings.Contains(r.Reason, "max_event_bytes") {
		t.Errorf("rejected %d: %s", r.ID, r.Reason)
	}
}

func TestMaxCommandsPerSecond(t *testing.T) {
	t.Parallel()
	const burst = 10
	b := rig.StartBridge(t, "", rig.Orders+fmt.Sprintf("limits: {max_commands_per_second: 2, max_subscriptions: %d}", burst))
	s := b.DialKiosk("")
	s.Expect("welcome")
	// An unsubscribe of nothing is always answered, and meets no other limit.
	limited := func() bool {
		s.Send(rig.Command("unsubscribe", "nothing"))
		// Clients know by this beginning that they may ask again.
		return strings.HasPrefix(s.Expect("reject_subscription").Reason, "limits.max_commands_per_second ")
	}
	began, taken := time.Now(), 0
	for ; !limited(); taken++ {
		if taken > 1000 {
			t.Fatal("no command is refused")
		}
	}
	if earned := int(2 * time.Since(began).Seconds()); taken < burst || taken > burst+earned {
		t.Errorf("%d commands were taken in %v, want the burst of %d", taken, time.Since(began), burst)
	}
	for range 3 {
		time.Sleep(510 * time.Millisecond) // just under the rate
		if limited() {
			t.Fatal("a command within the rate was refused")
		}
	}
}

func TestMaxConnections(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-of-at-least-thirty-two-bytes"
	b := rig.StartBridge(t, "", `
auth: {anonymous: true, jwt: {secret: `+secret+`}}
topics: [{name: orders, reach: published}]
limits: {max_connections: 6, max_connections_per_identity: 2}
`)
	admitted := func(header ...string) *rig.Socket {
		t.Helper()
		s := b.Dial("topic=orders", header...)
		s.Expect("subscribed")
		return s
	}
	ann, bob := bearerFor(t, b, "ann"), bearerFor(t, b, "bob")
	first := admitted(ann...)
	admitted(ann...)
	b.Dial("topic=orders", ann...).ExpectClose(1013, "max_connections_per_identity")
	admitted(bob...)
	for range 3 { // more than one identity may have
		admitted()
	}
	b.Dial("topic=orders").ExpectClose(1013, "max_connections ")
	b.Dial("topic=orders", bob...).ExpectClose(1013, "max_connections ")
	if f := b.DialKiosk("").Expect("disconnect"); f.Reason != "unavailable" || !f.Reconnect {
		t.Errorf("got %s", f.Raw)
	}

	first.Close()
	b.WaitMetric("jetbridge_connections", 5)
	admitted(ann...)
}

func TestWriteTimeoutClosesOnlyASocketThatTakesNothing(t *testing.T) {
	t.Parallel()
	const timeout, events = 8 * time.Second, 100
	b := rig.StartBridge(t, rig.StartNATS(t).URL, rig.Orders+"limits: {write_timeout: 8s}")
	b.Producer().PublishMany("orders", changeOf(200_000), events) // more than the kernel buffers
	b.WaitMetric("jetbridge_position", events)

	began := time.Now()
	stuck, slow := stalledReader(t, b, "since=0"), stalledReader(t, b, "since=0")
	// The slow one reads just in time, twice, and so outlasts the limit. It empties its
	// receive buffer, as until then its kernel may take no more from the bridge.
	caughtUp := make(chan error, 1)
	go func() {
		time.Sleep(timeout * 3 / 4)
		err := skimEvents(slow, 1, 4)
		time.Sleep(timeout * 3 / 4)
		caughtUp <- errors.Join(err, skimEvents(slow, 5, events))
	}()
	rig.Eventually(t, "a socket to be closed", func() bool { return b.Metric("jetbridge_connections") < 2 })
	if took := time.Since(began); took < timeout || took > 2*timeout {
		t.Errorf("a socket was closed after %v, with a limits.write_timeout of %v", took, timeout)
	}
	if err := <-caughtUp; err != nil {
		t.Fatal(err)
	}

	_ = stuck.Conn.SetReadDeadline(time.Now().Add(rig.Patience))
	rest, _ := io.ReadAll(stuck.Conn.NetConn()) // it may end in a reset
	if len(rest) >= (events-1)*200_000 {
		t.Errorf("the stuck socket was sent all %d bytes", len(rest))
	}
}

func TestCacheBytesOnlyDecidesWhereAReplayComesFrom(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, rig.StartNATS(t).URL, rig.Orders+"limits: {cache_bytes: 1MiB}")
	// Three quarters of the limit hold the newest events, which is about 75 of these.
	for _, c := range []struct {
		more, head uint64
		fromStream bool
	}{{70, 70, false}, {10, 80, true}} {
		b.Producer().PublishMany("orders", changeOf(10_000), int(c.more))
		b.WaitMetric("jetbridge_position", float64(c.head))
		reads := b.Metric("jetbridge_log_reads_total")
		if err := skimEvents(stalledReader(t, b, "since=0"), 1, c.head); err != nil {
			t.Fatal(err)
		}
		if read := b.Metric("jetbridge_log_reads_total") > reads; read != c.fromStream {
			t.Errorf("a replay of %d events read the stream: %v", c.head, read)
		}
		if held := b.Metric("jetbridge_cache_bytes"); held > 1<<20 {
			t.Errorf("the cache holds %v bytes", held)
		}
	}
}

func TestMaxStateBytes(t *testing.T) {
	t.Parallel()
	// All share one event, as the length of a timestamp varies.
	url := rig.StartNATS(t).URL
	withLimit := func(limit float64) *rig.Bridge {
		return rig.StartBridge(t, url, fmt.Sprintf("%slimits: {max_state_bytes: %.0f}", statefulOrders, limit))
	}
	roomy := withLimit(1 << 20)
	roomy.Publish("orders.a", changeOf(100_000))
	var size float64
	rig.Eventually(t, "the event to be folded", func() bool {
		size = roomy.Metric(`jetbridge_state_bytes{topic="orders"}`)
		return size > 0
	})

	if got := readState(t, withLimit(size), "orders"); len(got.Events) != 1 {
		t.Errorf("at the limit: ids %v", got.ids())
	}
	withLimit(size-1).Get("/state/orders").WantProblem(t, 503, "max_state_bytes")
}
