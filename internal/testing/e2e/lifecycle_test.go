package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	const sockets = 300
	closedAt := make(chan time.Time, sockets)
	for range sockets {
		s := b.Dial("topic=orders:quiet")
		s.Expect("subscribed")
		go func() {
			if f, err := s.Read(rig.Patience); f.Code != 1012 {
				t.Errorf("want close 1012, got %s (%v)", f.Raw, err)
			}
			s.Close()
			closedAt <- time.Now()
		}()
	}
	kiosk := b.DialKiosk("topic=orders:quiet")
	kiosk.Expect("welcome", "subscribed", "confirm_subscription")

	// A publish is under way, and holds the process for as long as the test needs it.
	body := rig.Insert("k", "1")
	conn, err := net.Dial("tcp", b.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST /publish/orders HTTP/1.1\r\nHost: bridge\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", b.Key, len(body))
	answers := bufio.NewReader(conn)
	if r, err := http.ReadResponse(answers, nil); err != nil || r.StatusCode != 100 {
		t.Fatalf("want 100, got %v (%v)", r, err)
	}

	began := time.Now()
	b.Signal(syscall.SIGTERM)
	b.WaitStatus("/readyz", 503).WantProblem(t, 503, "draining")
	times := []time.Time{<-closedAt} // The bridge is unready a moment before it turns sockets away.
	b.Dial("topic=orders").ExpectClose(1012)
	if f := kiosk.Expect("disconnect"); f.Reason != "server_restart" || !f.Reconnect {
		t.Errorf("got %s", f.Raw)
	}
	kiosk.ExpectClose(1012)
	for len(times) < sockets {
		times = append(times, <-closedAt)
	}
	if last := slices.MaxFunc(times, time.Time.Compare).Sub(began); last < 500*time.Millisecond {
		t.Errorf("all %d sockets were sent away within %v", sockets, last)
	}

	fmt.Fprint(conn, body)
	if r, err := http.ReadResponse(answers, nil); err != nil || r.StatusCode != 200 {
		t.Errorf("the publish under way got %v (%v)", r, err)
	}
	if code, took := b.Wait(), time.Since(began); code != 0 || took > 10*time.Second {
		t.Errorf("exit code %d after %v", code, took)
	}
	b.Start()
	replayFromStart(t, b).ExpectEvents(1)
}

func TestSIGTERMEndsInTimeWhenNobodyCooperates(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	b := rig.StartBridge(t, server.URL, rig.Orders)
	stalledReader(t, b, "")
	b.Producer().PublishMany("orders", changeOf(200_000), 50)
	b.WaitMetric("jetbridge_position", 50)
	conn, err := net.Dial("tcp", b.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST /publish/orders HTTP/1.1\r\nHost: bridge\r\nAuthorization: Bearer %s\r\nContent-Length: 9\r\n\r\n", b.Key)
	server.Pause()

	began := time.Now()
	code := b.Stop()
	took := time.Since(began)
	t.Logf("exit after %v", took.Round(time.Millisecond))
	if code != 0 || took > 10*time.Second {
		t.Errorf("exit code %d after %v", code, took)
	}
}

func TestAPortInUseNamesWhatMovesIt(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	address := taken.Addr().String()

	serve := rig.NewBridge(t, "", rig.Orders)
	serve.Env = append(serve.Env, "JETBRIDGE_LISTEN="+address)
	for knob, p := range map[string]*rig.Process{
		"JETBRIDGE_LISTEN": serve.Process,
		"--listen":         rig.NewProcess(t, rig.Binary(t), "dev", "--data-dir", "data", "--listen", address, "--nats-listen", "127.0.0.1:0"),
		"--nats-listen":    rig.NewProcess(t, rig.Binary(t), "dev", "--data-dir", "data", "--listen", "127.0.0.1:0", "--nats-listen", address),
	} {
		p.Launch()
		if code, said := p.Wait(), p.Log(); code != 1 || strings.Count(said, "\n") != 1 || !strings.Contains(said, knob) || !strings.Contains(said, address) {
			t.Errorf("want exit code 1 and a line with %s, got %d and: %s", knob, code, said)
		}
	}
}

func TestRunningOutOfFileDescriptorsRecovers(t *testing.T) {
	t.Parallel()
	const descriptors = 128
	b := rig.NewBridge(t, "", rig.Orders+"nats: {embedded: {fsync: 1m}}")
	underUlimit(t, b, fmt.Sprint("-n ", descriptors))
	b.Start()
	s := b.Dial("topic=orders")
	s.Expect("subscribed")
	producer := b.Producer()

	var crowd []io.Closer
	for range descriptors + 20 {
		conn, err := net.Dial("tcp", b.Address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		crowd = append(crowd, conn)
	}
	b.WaitLog("too many open files")

	// The crowd has left some for the embedded server, which needs new files for so many events.
	if open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.PID())); err == nil && len(open) > descriptors-10 {
		t.Errorf("%d of %d descriptors are taken", len(open), descriptors)
	}
	const events = 50
	for id := uint64(1); id <= events; id++ {
		producer.Publish("orders", changeOf(400_000))
		if err := skimEvents(s, id, id); err != nil {
			t.Fatal(err)
		}
	}

	for _, conn := range crowd {
		conn.Close()
	}
	b.WaitReady()
	late := b.Dial("topic=orders")
	late.Expect("subscribed")
	id := b.Publish("orders", rig.Insert("k", "1"))
	late.ExpectEvents(id)
	s.ExpectEvents(id)
}
