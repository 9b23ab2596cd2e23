package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

// underLoad starts a bridge with a NATS of its own, as in the manual's pod. When the
// test ends, it checks the bridge's peak memory.
func underLoad(t *testing.T, settings string) *rig.Bridge {
	t.Helper()
	suite.Memory.Require(t)
	b := rig.NewBridge(t, rig.StartNATS(t).URL, settings)
	b.WithoutRace()
	b.Start()
	t.Cleanup(func() {
		peak := peakMemory(t, b)
		if t.Logf("peak memory: %d MiB", peak); peak >= 300 {
			t.Errorf("the bridge took %d MiB, want under 300", peak)
		}
	})
	return b
}

func atOnce(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

// manyTopics is a query of about size bytes, with distinct subjects of orders.
func manyTopics(size int) string {
	query := []byte("topic=orders")
	for i := 0; len(query) < size; i++ {
		query = fmt.Appendf(query, ",orders:%x", i)
	}
	return string(query)
}

// readToEnd reads until the socket closes or falls silent, and returns the last thing that it said.
func readToEnd(s *rig.Socket, silence time.Duration) (last string) {
	for {
		_ = s.Conn.SetReadDeadline(time.Now().Add(silence))
		_, frame, err := s.Conn.ReadMessage()
		if err != nil {
			return last
		}
		last = string(frame)
	}
}

// sendRaw writes text on a new connection, from any goroutine, and leaves that open.
func sendRaw(t *testing.T, b *rig.Bridge, text string) net.Conn {
	conn := orPanic(net.Dial("tcp", b.Address))
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(rig.Patience))
	_, _ = io.WriteString(conn, text) // A refusal may cut it short.
	return conn
}

// answerOn reads an HTTP answer, or returns the zero one if none comes in time.
func answerOn(conn net.Conn, patience time.Duration) rig.Response {
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return rig.Response{}
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return rig.Response{Status: res.StatusCode, Header: res.Header, Body: string(body)}
}

func TestMemoryUnderLongURLs(t *testing.T) {
	b, query := underLoad(t, rig.Orders), manyTopics(160_000)
	atOnce(10, func(int) {
		s := orPanic(b.TryDial(query, subprotocol, rig.Kiosk))
		if last := readToEnd(s, 3*time.Second); !strings.Contains(last, "limits.max_subscriptions") {
			t.Errorf("the last frame is %.200s", last)
		}
	})
}

func TestMemoryUnderUnfinishedHeaders(t *testing.T) {
	var lines strings.Builder
	for i := 0; lines.Len() < 160_000; i++ {
		fmt.Fprintf(&lines, "%x:\r\n", i)
	}
	for name, c := range map[string]struct {
		header      string
		connections int
		status      int // 0 while the server waits for the rest
	}{
		"over the limit": {"X: " + strings.Repeat("x", 1_000_000), 500, http.StatusRequestHeaderFieldsTooLarge},
		"one line":       {"X: " + strings.Repeat("x", 160_000), 500, 0},
		"many lines":     {lines.String(), 50, 0},
	} {
		t.Run(name, func(t *testing.T) {
			b, start := underLoad(t, rig.Orders), "GET /events HTTP/1.1\r\nHost: a\r\n"+c.header
			var asExpected atomic.Int64
			atOnce(c.connections, func(int) {
				if answerOn(sendRaw(t, b, start), 2*time.Second).Status == c.status {
					asExpected.Add(1)
				}
			})
			if n := int(asExpected.Load()); n < c.connections*9/10 {
				t.Errorf("%d of %d got the status %d", n, c.connections, c.status)
			}
			subscribedTo(b, "orders", "Cookie", "c="+strings.Repeat("x", 120<<10))
		})
	}
}

func TestMemoryUnderIdleConnectionsWithLongURLs(t *testing.T) {
	b := underLoad(t, rig.Orders)
	request := "GET /healthz?" + strings.Repeat("x", 160_000) + " HTTP/1.1\r\nHost: a\r\n\r\n"
	for range 2000 {
		if answer := answerOn(sendRaw(t, b, request), rig.Patience); answer.Status != http.StatusOK {
			t.Fatalf("got %d %s", answer.Status, answer.Body)
		}
	}
}

func TestMemoryUnderLongIdentifiers(t *testing.T) {
	b, padding := underLoad(t, rig.Orders), strings.Repeat("x", 16_000)
	lasts := make([]string, 10)
	atOnce(10, func(n int) {
		s := orPanic(b.TryDial("", subprotocol, rig.Kiosk))
		var sending sync.WaitGroup
		defer sending.Wait()
		sending.Go(func() {
			for i := range 1000 {
				identifier := fmt.Sprintf(`{"channel":"KioskEvents","topic":"orders","n":%d,"x":"%s"}`, i, padding)
				if s.Conn.WriteMessage(websocket.TextMessage, []byte(rig.Command("subscribe", identifier))) != nil {
					return
				}
			}
		})
		lasts[n] = readToEnd(s, 3*time.Second)
	})
	if !strings.Contains(strings.Join(lasts, ""), "limits.max_client_bytes") {
		t.Error("no socket was told of the limit")
	}
	subscribedTo(b, "orders")
}

func TestMemoryUnderLargeArrays(t *testing.T) {
	b := underLoad(t, rig.Orders)
	array := "[" + strings.Repeat(changeOf(8000)+",", 999) + changeOf(8000) + "]"
	var stored atomic.Int64
	atOnce(40, func(int) {
		switch r, err := b.Try("POST", "/publish/orders", array, asBearer(b.Key)...); {
		case r.Status == http.StatusOK:
			stored.Add(1000)
		case !strings.Contains(r.Body, "the limit of 16 MiB"): // which a request meets after waiting for 20 s
			t.Errorf("got %d %.200s (%v)", r.Status, r.Body, err)
		}
	})
	if stored.Load() < 10_000 {
		t.Errorf("only %d messages were stored, too few to fill the cache", stored.Load())
	}
	b.WaitMetric("jetbridge_position", float64(stored.Load()))
}

func TestMemoryUnderLargeCookies(t *testing.T) {
	app := startCookieApp(t)
	b := underLoad(t, accessSettings(app.setting()))
	cookie := "c=" + strings.Repeat("x", 120<<10)
	for round, identity := range []string{"ann", "bob", "cy"} {
		cookie := cookie + identity
		app.change(func() { app.sessions[cookie] = members{"identity": identity} })
		for wave := range 2 {
			atOnce(500, func(int) {
				f, err := orPanic(b.TryDial("topic=news", "Cookie", cookie)).Read(rig.Patience)
				mustFit := round+wave == 0
				if f.Type != "subscribed" && (mustFit || !strings.Contains(f.Reason, "limits.max_client_bytes")) {
					t.Errorf("got %.200s (%v)", f.Raw, err)
				}
			})
		}
	}
	subscribedTo(b, "news", app.signIn(members{"identity": "dee"})...)
}

func TestMemoryUnderStalledReadersOfLargeEvents(t *testing.T) {
	b := underLoad(t, rig.Orders)
	for range 800 {
		stalledReader(t, b, "")
	}
	for range 4 {
		b.Publish("orders", changeOf(512<<10))
	}
	s := b.Dial("topic=orders&since=0")
	s.Expect("subscribed")
	s.ExpectEvents(1, 2, 3, 4)
	b.WaitMetric("jetbridge_catching_up", 800)
}

func TestMemoryUnderUnfinishedIdentifierLists(t *testing.T) {
	b := underLoad(t, rig.Orders)
	start := "POST /events HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 1100000\r\n\r\n[" + strings.Repeat(textOf(1000)+",", 1000)
	answers := make([]string, 400)
	atOnce(len(answers), func(i int) { answers[i] = answerOn(sendRaw(t, b, start), 2*time.Second).Body })
	if !strings.Contains(strings.Join(answers, ""), "limits.max_client_bytes") {
		t.Error("no request was told of the limit")
	}
}

func TestALongURLCostsTheAppNoQuestions(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	b := rig.NewBridge(t, "", accessSettings(app.setting()))
	b.Start()
	s := b.DialKiosk(manyTopics(40_000), app.signIn(members{"identity": "ann"})...)
	if last := readToEnd(s, 2*time.Second); !strings.Contains(last, "invalid_request") || !strings.Contains(last, "limits.max_subscriptions") {
		t.Errorf("the last frame is %.200s", last)
	}
	if calls := b.Metric("jetbridge_callback_seconds_count"); calls != 1 {
		t.Errorf("the app was asked %v times, want only once, for the cookie", calls)
	}
}

func TestPongTimeout(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders+"limits: {pong_timeout: 1s}")
	s := b.DialKiosk("")
	s.Conn.SetPingHandler(func(string) error { return nil })
	if f := s.Expect("welcome", "disconnect"); !f.Reconnect {
		t.Errorf("got %s", f.Raw)
	}
	s.ExpectClose(1013, "limits.pong_timeout")
	b.WaitMetric("jetbridge_pong_timeouts_total", 1)
}

func TestLargeCookiesWorkOverTLS(t *testing.T) {
	t.Parallel()
	cert := rig.NewCertificate(t)
	b := rig.NewBridge(t, "", rig.Orders+"tls: {cert_file: cert.pem, key_file: key.pem}")
	b.WriteFile("cert.pem", cert.CertPEM)
	b.WriteFile("key.pem", cert.KeyPEM)
	b.TLS = cert.Trust
	b.Start()
	cookie := "c=" + strings.Repeat("x", 120<<10)
	subscribedTo(b, "orders", "Cookie", cookie)

	client := http.Client{Transport: &http.Transport{TLSClientConfig: cert.Trust.Clone(), ForceAttemptHTTP2: true}}
	defer client.CloseIdleConnections()
	for range 70 {
		req := orPanic(http.NewRequestWithContext(t.Context(), "GET", b.URL+"/events?topic=orders", nil))
		req.Header = http.Header{"Cookie": {cookie}, "Accept": {"text/event-stream"}}
		res := orPanic(client.Do(req))
		t.Cleanup(func() { res.Body.Close() })
		if res.StatusCode != http.StatusOK || res.ProtoMajor != 2 {
			t.Fatalf("got %s over %s", res.Status, res.Proto)
		}
	}
	b.WaitMetric("jetbridge_connections", 71)
}

func TestAnIdleSocketHasNoGoroutine(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere each socket waits in a read")
	}
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	before := b.Metric("go_goroutines")
	sockets := make([]*rig.Socket, 200)
	for i := range sockets {
		sockets[i] = b.DialKiosk("")
		sockets[i].Expect("welcome")
	}
	for _, topic := range []string{`"topic":"orders"`, `"topic":"orders","subject":"7"`} {
		rig.Eventually(t, "the goroutines to end", func() bool { return b.Metric("go_goroutines") < before+100 })
		for _, s := range sockets {
			s.Subscribe(topic)
		}
		for _, s := range sockets {
			s.Expect("subscribed", "confirm_subscription")
		}
	}
	for _, s := range sockets {
		s.Close()
	}
	b.WaitMetric("jetbridge_connections", 0)
}
