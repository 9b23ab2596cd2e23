package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

// textOf is a JSON string of n bytes, quotes included.
func textOf(n int) string { return `"` + strings.Repeat("x", n-2) + `"` }

// stalledReader subscribes with a small receive buffer, so that it holds up the bridge's writes early.
func stalledReader(t *testing.T, b *rig.Bridge, query string) *rig.Socket {
	t.Helper()
	s := b.Dial("topic=orders&" + query)
	if err := s.Conn.NetConn().(*net.TCPConn).SetReadBuffer(128 << 10); err != nil {
		t.Fatal(err)
	}
	s.Expect("subscribed")
	return s
}

// skimEvents reads the events from one id to another, checking only their ids,
// as the schema check of so many bytes would make the test the slow reader.
func skimEvents(s *rig.Socket, from, through uint64) error {
	start := make([]byte, 32)
	for id := from; id <= through; id++ {
		if err := s.Conn.SetReadDeadline(time.Now().Add(rig.Patience)); err != nil {
			return err
		}
		_, frame, err := s.Conn.NextReader()
		if err == nil {
			_, err = io.ReadFull(frame, start)
		}
		if err != nil || !bytes.HasPrefix(start, fmt.Appendf(nil, `{"id":%d,`, id)) {
			return fmt.Errorf("want event %d, got %s... (%v)", id, start, err) //nolint:errorlint // it may be nil
		}
	}
	return nil
}

// peakMemory is the most that the process has had resident, in MiB.
func peakMemory(t *testing.T, b *rig.Bridge) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.PID()))
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		t.Skipf("this system does not tell a process's peak memory (%v)", err)
	}
	kib, _ := strconv.Atoi(string(match[1]))
	return kib >> 10
}

func TestAStalledReaderGetsEverythingAndDelaysNobody(t *testing.T) {
	t.Parallel()
	b := rig.NewBridge(t, rig.StartNATS(t).URL, rig.Orders+"limits: {cache_bytes: 1MiB, write_timeout: 10m}")
	b.Start()
	stalled, healthy := stalledReader(t, b, ""), b.Dial("topic=orders")
	healthy.Expect("subscribed")

	// Each event must reach the healthy reader before the next is published, so any
	// wait for the stalled one would be a wait for ever.
	const events = 300
	body := rig.Insert("k", textOf(100_000))
	for range events {
		id := b.Publish("orders", body)
		if err := skimEvents(healthy, id, id); err != nil {
			t.Fatal(err)
		}
	}
	if n := b.Metric("jetbridge_catching_up"); n != 1 {
		t.Errorf("%v readers are catching up, want the stalled one", n)
	}
	if n := b.Metric("jetbridge_cache_bytes"); n == 0 || n > 1<<20 {
		t.Errorf("the cache holds %v bytes, want some and at most limits.cache_bytes", n)
	}

	if err := skimEvents(stalled, 1, events); err != nil {
		t.Fatal(err)
	}
	if b.Metric("jetbridge_log_reads_total") == 0 {
		t.Error("the stalled reader never fell back to the stream")
	}
	stalled.ExpectEvents(b.Publish("orders", body))
	b.WaitMetric("jetbridge_catching_up", 0)
}

func TestSocketsThatNeverReadLeaveMemoryBounded(t *testing.T) {
	suite.Long.Require(t)
	b := rig.NewBridge(t, rig.StartNATS(t).URL, rig.Orders+"limits: {write_timeout: 1h}\nstream: {max_bytes: 256MiB}")
	b.WithoutRace()
	b.Start()
	const sockets, rounds, perRound, cacheMiB = 1000, 1000, 100, 64
	for range sockets {
		stalledReader(t, b, "")
	}
	healthy := b.Dial("topic=orders")
	healthy.Expect("subscribed")

	body := rig.Insert("k", textOf(10_000))
	began, lags := time.Now(), []time.Duration{}
	for range rounds {
		last := b.Producer().PublishMany("orders", body, perRound)
		acked := time.Now()
		if err := skimEvents(healthy, last-perRound+1, last); err != nil {
			t.Fatal(err)
		}
		lags = append(lags, time.Since(acked).Round(time.Millisecond))
	}
	if n := b.Metric("jetbridge_connections"); n != sockets+1 {
		t.Errorf("%v sockets are left of %d", n, sockets+1)
	}
	peak := peakMemory(t, b)
	// In the first round the other sockets still take bytes, so it is the slowest by far.
	first := lags[0]
	slices.Sort(lags)
	t.Logf("%d MB in %v; peak memory %d MiB; the healthy reader's lag: first round %v, median %v, p99 %v, worst %v",
		rounds*perRound*len(body)/1e6, time.Since(began).Round(time.Second), peak, first, lags[rounds/2], lags[rounds*99/100], lags[rounds-1])
	if p99 := lags[rounds*99/100]; p99 > time.Second {
		t.Errorf("the healthy reader was %v behind in a hundredth of the rounds", p99)
	}
	if bound := 2*cacheMiB + 150; peak > bound {
		t.Errorf("peak memory is %d MiB, over %d", peak, bound)
	}
}

func TestSlowHeadersAndBodiesTimeOut(t *testing.T) {
	suite.Long.Require(t)
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	socket := b.Dial("topic=orders")
	socket.Expect("subscribed")

	// trickle sends the start of a request and then a byte a second, and returns the answer.
	trickle := func(start string, limit time.Duration) string {
		conn, err := net.Dial("tcp", b.Address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		began := time.Now()
		go func() {
			for _, err := io.WriteString(conn, start); err == nil; _, err = io.WriteString(conn, "x") {
				time.Sleep(time.Second)
			}
		}()
		_ = conn.SetReadDeadline(began.Add(limit + 20*time.Second))
		answer, err := io.ReadAll(conn)
		if took := time.Since(began); os.IsTimeout(err) || took < limit-time.Second {
			t.Errorf("the connection lasted %v (%v), want %v", took, err, limit)
		}
		return string(answer)
	}
	trickle("GET /healthz HTTP/1.1\r\nHost: bridge\r\nX-Slow: ", 10*time.Second)
	answer := trickle("POST /publish/orders HTTP/1.1\r\nHost: bridge\r\nContent-Length: 1000\r\nAuthorization: Bearer "+b.Key+"\r\n\r\n", 30*time.Second)
	if !strings.HasPrefix(answer, "HTTP/1.1 408") {
		t.Errorf("a slow body got %q", answer)
	}
	// The socket has been idle for longer than either limit.
	socket.ExpectEvents(b.Publish("orders", rig.Insert("k", "1")))
}
