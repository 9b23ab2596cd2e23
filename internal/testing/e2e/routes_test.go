package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
)

// keyedRoutes are all that api_key guards.
var keyedRoutes = [][2]string{
	{"GET", "/metrics"}, {"GET", "/admin/status"}, {"GET", "/admin/rejected"},
	{"POST", "/admin/grant"}, {"POST", "/admin/revoke"}, {"POST", "/admin/state/orders/complete"},
	{"POST", "/publish/orders"}, {"POST", "/publish/orders/42"},
}

func TestRoutesUnderABasePath(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
base_path: /real/time
console: true
auth: {anonymous: true}
stream: {max_age: 48h, max_msgs: 2}
topics:
  - {name: orders, reach: published, description: Order changes., state: true}
  - {name: alerts, reach: published, payload_schema: {type: object}}
`)
	socket := b.Dial("topic=orders")
	socket.Expect("subscribed")
	for range 3 {
		socket.ExpectEvents(b.Publish("orders.42", rig.Insert("k", "1")))
	}

	var head struct {
		Head  uint64
		Epoch string
	}
	r := b.Get("/head")
	if r.Decode(t, &head); head.Head != 3 || head.Epoch == "" || !strings.Contains(r.Header.Get("Cache-Control"), "no-store") {
		t.Errorf("/head gave %s with %v", r.Body, r.Header)
	}
	if welcome := b.DialKiosk("epoch=").Expect("welcome"); welcome.Epoch != head.Epoch {
		t.Errorf("the welcome is %s, but /head gave the epoch %s", welcome.Raw, head.Epoch)
	}

	var catalog struct {
		Queries, Actions []any
		Events           []map[string]json.RawMessage
	}
	b.Get("/schema").Decode(t, &catalog)
	var topics []string
	for _, e := range catalog.Events {
		topics = append(topics, fmt.Sprintf("%s %s %s %t %d", e["name"], e["description"], e["reach"], len(e["payload_schema"]) > 2, len(e)))
	}
	if want := `"alerts" null "published" true 4|"orders" "Order changes." "published" true 4`; strings.Join(topics, "|") != want || catalog.Queries == nil || catalog.Actions == nil {
		t.Errorf("/schema lists %q, want %s", topics, want)
	}

	var status httpapi.Status
	b.Keyed("GET", "/admin/status", "").Decode(t, &status)
	figures := httpapi.StreamFigures{Bytes: status.Bytes, Epoch: head.Epoch, Head: 3, FirstID: 2, Messages: 2, MaxAgeSeconds: 48 * 3600, MaxMsgs: 2}
	figures.MaxBytes = min(max(status.MaxBytes, 1), 10<<30) // The default depends on the free disk.
	want := httpapi.Status{
		Version: status.Version, StreamFigures: figures, Connections: 2, Subscriptions: 1, Ready: true,
		Topics: []httpapi.TopicStatus{
			{Name: "orders", Reach: "published", State: true, Stream: "JETBRIDGE"}, {Name: "alerts", Reach: "published", Stream: "JETBRIDGE"},
		},
		Streams: []httpapi.StreamStatus{{Name: "JETBRIDGE", Ready: true, StreamFigures: figures}},
	}
	if fmt.Sprint(status) != fmt.Sprint(want) || status.Version == "" || status.Bytes == 0 {
		t.Errorf("/admin/status gave %+v, want %+v", status, want)
	}

	source, err := os.ReadFile(filepath.Join(rig.Root(t), "client", "jetbridge.js"))
	if err != nil {
		t.Fatal(err)
	}
	r = b.Get("/client.js", "Origin", "https://anywhere.example")
	if r.Body != string(source) || r.Header.Get("Access-Control-Allow-Origin") != "*" || !strings.HasPrefix(r.Header.Get("Content-Type"), "text/javascript") {
		t.Errorf("/client.js gave %d bytes with %v", len(r.Body), r.Header)
	}
	if again := b.Get("/client.js", "If-None-Match", r.Header.Get("ETag")); again.Status != 304 {
		t.Errorf("an unchanged /client.js gave %d", again.Status)
	}

	b.Get("/events").WantProblem(t, 400, "WebSocket")
	b.Get("/nothing").WantProblem(t, 404)
	b.Do("POST", "/head", "").WantProblem(t, 405, "GET")
	for _, path := range []string{"/healthz", "/readyz", "/head", "/schema", "/client.js", "/console", "/console/main.js", "/state/orders"} {
		if r := b.Get(path); r.Status != 200 {
			t.Errorf("%s answers %d", path, r.Status)
		}
		outside := *b
		outside.URL = "http://" + b.Address
		outside.Get(path).WantProblem(t, 404, "/real/time/")
	}
}

func TestKeyedRoutesNeedTheKey(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	for _, route := range keyedRoutes {
		method, path := route[0], route[1]
		b.Do(method, path, "").WantProblem(t, 401, "api_key")
		b.Do(method, path+"?api_key="+b.Key, "").WantProblem(t, 401)
		for _, wrong := range []string{"Bearer", "Bearer " + b.Key + "x", "Bearer " + b.Key[:len(b.Key)-1], "Basic " + b.Key, b.Key} {
			b.Do(method, path, "", "Authorization", wrong).WantProblem(t, 401)
		}
		r := b.Keyed(method, path, "", "Origin", "https://app.example")
		if r.Status == 401 || r.Status == 403 || r.Header.Get("Cache-Control") != "private, no-store" || r.Header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s with the key: %d %v", path, r.Status, r.Header)
		}
	}
	if got, want := b.Metric(`jetbridge_refusals_total{reason="unauthorized"}`), float64(7*len(keyedRoutes)); got != want {
		t.Errorf("%v refusals are counted, want %v", got, want)
	}
	if strings.Contains(b.Log()+b.Keyed("GET", "/metrics", "").Body, b.Key) {
		t.Error("the key is in the log or the metrics")
	}
	b.Get("/console").WantProblem(t, 404)
}

func TestKeyedRoutesAreClosedWithoutAKey(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders+`api_key: ""`)
	for _, route := range keyedRoutes {
		b.Do(route[0], route[1], "").WantProblem(t, 403, "api_key")
		b.Do(route[0], route[1], "", "Authorization", "Bearer ").WantProblem(t, 403, "api_key")
	}
}

func TestDevOpensKeyedRoutesOnlyToThisMachine(t *testing.T) {
	t.Parallel()
	b := rig.StartDev(t)
	_, port, _ := strings.Cut(b.Address, ":")
	for _, route := range keyedRoutes {
		method, path := route[0], route[1]
		for _, header := range [][]string{
			{}, {"Origin", b.URL}, {"Host", "[::1]:" + port}, {"Host", "localhost:" + port, "Origin", "http://localhost:" + port},
		} {
			if r := b.Do(method, path, "", header...); r.Status == 401 || r.Status == 403 {
				t.Errorf("%s with %q: %s", path, header, r.Body)
			}
		}
		for _, header := range [][]string{
			{"Origin", "https://other.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"},
			{"Host", "other.example:" + port}, {"Host", "localhost.other.example"}, {"Host", "127.0.0.1.other.example"},
			{"Host", "other.example:" + port, "Origin", "http://other.example:" + port},
		} {
			b.Do(method, path, rig.Insert("k", "1"), header...).WantProblem(t, 403, "dev")
		}
	}
	if id := b.Publish("orders", rig.Insert("k", "1")); id != 1 {
		t.Errorf("a refused request stored something: the next id is %d", id)
	}
}

func TestTLSServesRoutesAndSockets(t *testing.T) {
	t.Parallel()
	cert := rig.NewCertificate(t)
	b := rig.NewBridge(t, "", rig.Orders+"tls: {cert_file: cert.pem, key_file: key.pem}\nbase_path: /realtime")
	b.WriteFile("cert.pem", "\ufeff"+strings.ReplaceAll(cert.CertPEM, "\n", "\r\n"))
	b.WriteFile("key.pem", cert.KeyPEM)
	b.TLS = cert.Trust
	b.Start()

	s := b.Dial("topic=orders")
	s.Expect("subscribed")
	s.ExpectEvents(b.Publish("orders", rig.Insert("k", textOf(200_000))))

	plain := *b
	plain.URL = "http://" + b.Address + "/realtime"
	if r, err := plain.Try("GET", "/head", ""); err == nil && r.Status != 400 {
		t.Errorf("plain HTTP got %d %s", r.Status, r.Body)
	}
	b.Signal(syscall.SIGTERM)
	s.ExpectClose(1012)
}

func TestMetricsTellWhatHappened(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	const subject = "a-private-subject"
	s := b.Dial("topic=orders:" + subject + ",orders:other")
	s.Expect("subscribed", "subscribed")
	b.Publish("orders."+subject, "not JSON")
	b.Publish("orders.unwatched", rig.Insert("k", "1"))
	s.ExpectEvents(b.Publish("orders."+subject, rig.Insert("k", "1")))
	b.Dial("topic=missing").ExpectClose(4404)
	b.Dial("topic=orders&since=99").Expect("subscribed")

	for series, want := range map[string]float64{
		"jetbridge_ready": 1, "jetbridge_position": 3, "jetbridge_connections": 2, "jetbridge_subscriptions": 3,
		"jetbridge_events_in_total": 2, "jetbridge_events_out_total": 1, "jetbridge_rejected_total": 1,
		"jetbridge_delivery_lag_seconds_count": 1, "jetbridge_catching_up": 0,
		`jetbridge_truncated_total{cause="ahead"}`: 1, `jetbridge_truncated_total{cause="removed"}`: 0,
		`jetbridge_refusals_total{reason="unknown_topic"}`: 1, `jetbridge_refusals_total{reason="forbidden"}`: 0,
	} {
		b.WaitMetric(series, want)
	}
	if strings.Contains(b.Keyed("GET", "/metrics", "").Body, subject) {
		t.Error("a metric holds a subject")
	}
}
