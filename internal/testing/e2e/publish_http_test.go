package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

type publishReceipt struct {
	IDs       []uint64
	Duplicate bool
}

func publishOverHTTP(t *testing.T, b *rig.Bridge, path, body string, header ...string) (r publishReceipt) {
	t.Helper()
	b.Keyed("POST", "/publish/"+path, body, header...).Decode(t, &r)
	return r
}

func publishArray(messages ...string) string { return "[" + strings.Join(messages, ",") + "]" }

func wantPublishedUpTo(t *testing.T, b *rig.Bridge, want uint64) {
	t.Helper()
	var got struct{ Head uint64 }
	if b.Get("/head").Decode(t, &got); got.Head != want {
		t.Fatalf("the stream ends at %d, want %d", got.Head, want)
	}
}

func TestPublishDeliversTheProducersBytes(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t, fmt.Sprintf("jetstream { domain: hub, store_dir: %q }", t.TempDir()))
	b := rig.StartBridge(t, nats.URL, rig.Orders+"stream: {subject_prefix: app}\nnats: {domain: hub}\nbase_path: /rt\n")
	socket := b.Dial("topic=orders")
	socket.Expect("subscribed")
	message := rig.Insert("k", `{"z":1.50,"a":"<\u00e9\ud83d>","n":12345678901234567890}`)
	for path, subject := range map[string]string{
		"orders": "", "orders/eu.42": "eu.42", "orders/a/b": "a/b", "orders/a%2F%2Fb": "a//b", "orders/100%25%3F": "100%?", "orders/%E9%8D%B5": "鍵",
	} {
		got := publishOverHTTP(t, b, path, "\uFEFF"+message+"\r\n", "Content-Type", "application/x-www-form-urlencoded")
		if e := socket.ExpectEvents(got.IDs...)[0]; e.Subject != subject || string(e.Data) != message || got.Duplicate {
			t.Errorf("%s gave %+v and %s", path, got, e.Raw)
		}
	}

	batch := publishArray(message, message, message)
	header := []string{"jetbridge-occurred-at", "2026-01-02T03:04:05Z", "Idempotency-Key", "k", "Nats-Rollup", "all"}
	got := publishOverHTTP(t, b, "orders", batch, header...)
	for _, e := range socket.ExpectEvents(7, 8, 9) {
		if e.OccurredAt != "2026-01-02T03:04:05Z" || string(e.Data) != message {
			t.Errorf("got %s", e.Raw)
		}
	}
	if again := publishOverHTTP(t, b, "orders", batch, header...); !again.Duplicate || !slices.Equal(again.IDs, got.IDs) {
		t.Errorf("the retry of %+v gave %+v", got, again)
	}
	stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE")
	if err != nil {
		t.Fatal(err)
	}
	if m, err := stream.GetMsg(t.Context(), 9); err != nil || m.Subject != "app.orders" || strings.Contains(fmt.Sprint(m.Header), b.Key) {
		t.Errorf("stored %+v, %v", m, err)
	}
}

func TestPublishRefusalsStoreNothing(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
auth: {anonymous: true}
topics:
  - {name: orders, reach: published, types: {item: {type: object, required: [total]}}}
  - {name: inbox}
`)
	good := rig.Insert("k", `{"total":1}`)
	b.Do("POST", "/publish/orders", good).WantProblem(t, 401)
	for _, c := range []struct {
		path, body string
		status     int
		detail     []string
	}{
		{"orders", publishArray(good, good, `{"type":"item","key":"k","headers":{"operation":"insert"}}`, good), 422, []string{"index 2", "value"}},
		{"orders", publishArray(good, rig.Insert("k", `{}`)), 422, []string{"index 1", "total"}},
		{"orders", publishArray(good, publishArray(good)), 422, []string{"index 1"}},
		{"orders", "[]", 422, []string{"empty"}},
		{"orders", "", 400, []string{"not JSON"}},
		{"orders", "[" + good + ",", 400, []string{"not JSON"}},
		{"orders", good + "\n" + good, 400, []string{"array"}},
		{"nothing", publishArray(good, good), 404, []string{"nothing"}},
		{"orders.42", good, 404, nil},
		{"orders/", good, 422, []string{"empty"}},
		{"orders/a.%3E", good, 422, []string{"wildcard"}},
		{"orders/a%20b", good, 422, []string{"whitespace"}},
		{"orders/a%0D%0Ab", good, 422, []string{"whitespace"}},
		{"orders/" + strings.Repeat("s", 1025), good, 422, []string{"1024"}},
		{"inbox", good, 422, []string{"Jetbridge-Audience"}},
	} {
		b.Keyed("POST", "/publish/"+c.path, c.body).WantProblem(t, c.status, c.detail...)
	}
	b.Keyed("POST", "/publish/orders", good, "Jetbridge-Occurred-At", "noon").WantProblem(t, 422, "Jetbridge-Occurred-At")
	b.Keyed("POST", "/publish/orders", good, "Idempotency-Key", "").WantProblem(t, 422, "Idempotency-Key")
	wantPublishedUpTo(t, b, 0)
	publishOverHTTP(t, b, "inbox", good, "Jetbridge-Audience", "ann")
}

func TestPublishAtTheDefaultLimits(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	sized := func(n int) string {
		return rig.Insert("k", `"`+strings.Repeat("x", n-len(rig.Insert("k", `""`)))+`"`)
	}
	small := sized(100)
	many := slices.Repeat([]string{small}, 1001)
	b.Keyed("POST", "/publish/orders", publishArray(many...)).WantProblem(t, 413, "max_publish_batch")
	padded := small + strings.Repeat(" ", 8<<20-len(small))
	b.Keyed("POST", "/publish/orders", padded+" ").WantProblem(t, 413, "max_publish_bytes")
	b.Keyed("POST", "/publish/orders", sized(512<<10+1)).WantProblem(t, 413, "max_event_bytes")
	// The headers that make a batch, or a retry, count too.
	b.Keyed("POST", "/publish/orders", publishArray(small, sized(512<<10), small)).WantProblem(t, 413, "index 1", "max_event_bytes")
	b.Keyed("POST", "/publish/orders", sized(512<<10), "Idempotency-Key", "k").WantProblem(t, 413, "max_event_bytes")
	wantPublishedUpTo(t, b, 0)

	if got := publishOverHTTP(t, b, "orders", publishArray(many[1:]...)); len(got.IDs) != 1000 || got.IDs[0] != 1 {
		t.Fatalf("got %d ids from %d", len(got.IDs), got.IDs[0])
	}
	socket := b.Dial("topic=orders&since=1000")
	socket.Expect("subscribed")
	const batchHeaders = len("NATS/1.0\r\nNats-Batch-Id: 0123456789012345678901\r\nNats-Batch-Sequence: 1\r\n\r\n")
	b.Keyed("POST", "/publish/orders", publishArray(sized(512<<10-batchHeaders+1), small)).WantProblem(t, 413, "max_event_bytes")
	for _, body := range []string{padded, sized(512 << 10), publishArray(sized(512<<10-batchHeaders), small)} {
		socket.ExpectEvents(publishOverHTTP(t, b, "orders", body).IDs...)
	}
}

func TestPublishWithoutNATSIsUnavailable(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t)
	b := rig.StartBridge(t, nats.URL, statefulOrders)
	nats.Kill()
	b.WaitStatus("/readyz", 503)
	for _, r := range []rig.Response{b.Keyed("POST", "/publish/orders", rig.Insert("k", "1")), b.Get("/state/orders")} {
		if r.WantProblem(t, 503); r.Header.Get("Retry-After") == "" {
			t.Error("there is no Retry-After")
		}
	}
	nats.Start()
	b.WaitReady()
	if got := readState(t, b, "orders"); got.Cursor != 0 || !got.Complete {
		t.Fatalf("got %+v", got)
	}
}

// publishRetries sends one batch, and then one message, twenty times at once to all the bridges.
func publishRetries(t *testing.T, bridges ...*rig.Bridge) {
	var last uint64
	for _, n := range []int{25, 1} {
		body, key := publishArray(slices.Repeat([]string{rig.Insert("k", "1")}, n)...), fmt.Sprint("order ", n)
		receipts := make([]publishReceipt, 20)
		var wg sync.WaitGroup
		for i := range receipts {
			wg.Go(func() {
				b := bridges[i%len(bridges)]
				r, err := b.Try("POST", "/publish/orders/42", body, "Authorization", "Bearer "+b.Key, "Idempotency-Key", key)
				if err != nil || r.Status != 200 || json.Unmarshal([]byte(r.Body), &receipts[i]) != nil {
					t.Errorf("got %d %s, %v", r.Status, r.Body, err)
				}
			})
		}
		wg.Wait()
		var want []uint64
		for range n {
			last++
			want = append(want, last)
		}
		for _, b := range bridges {
			receipts = append(receipts, publishOverHTTP(t, b, "orders/42", body, "Idempotency-Key", key))
			b.Keyed("POST", "/publish/orders/42", strings.Replace(body, "1", "2", 1), "Idempotency-Key", key).WantProblem(t, 422, "another body")
		}
		firsts := 0
		for _, r := range receipts {
			if !slices.Equal(r.IDs, want) {
				t.Fatalf("got the ids %v, want %v", r.IDs, want)
			}
			if !r.Duplicate {
				firsts++
			}
		}
		if firsts != 1 {
			t.Fatalf("%d answers say that they stored it", firsts)
		}
		wantPublishedUpTo(t, bridges[0], last)
	}
}

func TestPublishRetriesAreStoredOnce(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t)
	publishRetries(t, rig.StartBridge(t, nats.URL, rig.Orders), rig.StartBridge(t, nats.URL, rig.Orders))
}

// A cluster checks duplicates and sequences on another path than a single server does.
func TestPublishAndStateOnACluster(t *testing.T) {
	t.Parallel()
	nodes := rig.StartCluster(t)
	settings := strings.Replace(statefulOrders, "name: chat,", "name: chat, stream: CHAT,", 1) + "stream: {replicas: 3}\nstreams: [{name: CHAT}]"
	a, b := rig.StartBridge(t, nodes[0].URL, settings), rig.StartBridge(t, nodes[1].URL, settings)
	publishRetries(t, a, b)

	readState(t, a, "orders")
	a.WaitMetric(stateLagMetric, 0)
	store, err := a.Producer().JS.Stream(t.Context(), "JETBRIDGE_STATE")
	if err != nil || store.CachedInfo().Config.Replicas != 3 {
		t.Fatalf("the store does not have three replicas (%v)", err)
	}
	first, further := configOf(t, a.Producer(), "JETBRIDGE"), configOf(t, a.Producer(), "CHAT")
	if further.Replicas != 3 || further.MaxBytes < first.MaxBytes/4 {
		t.Fatalf("a further stream has %d replicas and %d bytes, beside the first one's %d", further.Replicas, further.MaxBytes, first.MaxBytes)
	}
	purgeEventsForState(t, a)
	a.Kill()
	nodes[0].Kill()
	b.Restart()
	if got := readState(t, b, "orders/42"); !got.Complete || !slices.Equal(got.ids(), []uint64{26}) {
		t.Fatalf("with a node down: got %+v", got)
	}
}
