package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// publishUntilFailure sends the ids that are acknowledged, and closes the channel at the first failure.
func publishUntilFailure(p *rig.Producer, limit int, body func(int) string) <-chan uint64 {
	acked := make(chan uint64, limit)
	go func() {
		defer close(acked)
		for i := range limit {
			ack, err := p.JS.Publish(context.Background(), fmt.Sprintf("orders.%d", i%7), []byte(body(i)))
			if err != nil {
				return
			}
			acked <- ack.Sequence
		}
	}()
	return acked
}

func TestAcknowledgedEventsReplayByteForByteAfterAKill(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	s := b.Dial("topic=orders")
	s.Expect("subscribed")
	body := func(i int) string { return rig.Insert(fmt.Sprint(i), `{"z":10.50,"a":"\u00e9<é>"}`) }
	producer := rig.Connect(t, b.NATSURL)
	acked := publishUntilFailure(producer, 100_000, body)

	var live []rig.Frame
	for len(live) < 200 {
		live = append(live, s.Expect("event"))
	}
	b.Kill() // while the producer is at work
	producer.Conn.Close()
	var last uint64
	for last = range acked {
	}

	b.Start()
	replay := replayFromStart(t, b)
	wantSameBytes(t, replay, live)
	for id := uint64(len(live)) + 1; id <= last; id++ {
		if f := replay.ExpectEvents(id)[0]; string(f.Data) != body(int(id-1)) {
			t.Fatalf("event %d came back as %s", id, f.Raw)
		}
	}
	if next := b.Publish("orders", body(0)); next <= max(last, 200) {
		t.Errorf("id %d was used again; %d had been acknowledged", next, last)
	}
}

func TestASecondProcessOnTheDataDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	first := rig.StartBridge(t, "", rig.Orders)
	second := rig.NewBridge(t, "", rig.Orders)
	second.Dir = first.Dir
	second.Launch()
	if code := second.Wait(); code != 1 || !strings.Contains(second.Log(), "in use by another jetbridge") || strings.Count(second.Log(), "\n") != 1 {
		t.Fatalf("exit code %d, and it said: %s", code, second.Log())
	}
	id := first.Publish("orders", rig.Insert("k", "1"))
	replayFromStart(t, first).ExpectEvents(id)
}

// underUlimit makes the bridge's runs subject to a shell's ulimit, until lift is called.
func underUlimit(t *testing.T, b *rig.Bridge, limit string) (lift func()) {
	if runtime.GOOS == "windows" {
		t.Skip("this test needs ulimit, which Windows lacks")
	}
	args := b.Args
	b.Args = append([]string{"sh", "-c", "ulimit " + limit + ` && exec "$@"`, "sh"}, args...)
	return func() { b.Args = args }
}

// startOnSmallDisk leaves the bridge about 2 MiB to write in, until makeRoom is called.
func startOnSmallDisk(t *testing.T, b *rig.Bridge, fullAtStart bool) (makeRoom func()) {
	dir := filepath.Join(b.Dir, "jetbridge-data")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := rig.Output(exec.Command("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", dir)); err != nil {
		t.Log("no tmpfs can be mounted here, so a limit on file size stands in for the full disk")
		lift := underUlimit(t, b, "-f 4096")
		b.Start()
		return lift
	}
	t.Cleanup(func() {
		b.Kill()
		if _, err := rig.Output(exec.Command("umount", dir)); err != nil {
			t.Errorf("umount: %v", err)
		}
	})
	if !fullAtStart {
		b.Start()
	}
	ballast := b.WriteFile("jetbridge-data/ballast", strings.Repeat("x", 6<<20))
	if fullAtStart {
		b.Start()
	}
	return func() {
		if err := os.Remove(ballast); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAFullDiskIsSaidClearlyAndLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	// NATS stops short of the space that it saw at its start, so only in the second case does a write fail.
	t.Run("filled by events", func(t *testing.T) { testFullDisk(t, true) })
	t.Run("filled by another program", func(t *testing.T) { testFullDisk(t, false) })
}

func testFullDisk(t *testing.T, fullAtStart bool) {
	t.Parallel()
	b := rig.NewBridge(t, "", rig.Orders+"stream: {max_bytes: 0}")
	makeRoom := startOnSmallDisk(t, b, fullAtStart)
	body := func(i int) string { return rig.Insert(fmt.Sprint(i), textOf(50_000)) }
	producer := rig.Connect(t, b.NATSURL)
	began := time.Now()
	acked := publishUntilFailure(producer, 400, body)

	b.WaitLog("has free space, then restart")
	b.WaitStatus("/readyz", 503).WantProblem(t, 503, "disk space")
	if r := b.Get("/healthz"); r.Status != 200 {
		t.Errorf("/healthz answers %d", r.Status)
	}
	producer.Conn.Close()
	var ids []uint64
	for id := range acked {
		ids = append(ids, id)
	}
	t.Logf("%d events were acknowledged; unready after %v", len(ids), time.Since(began).Round(time.Millisecond))
	if len(ids) < 10 || len(ids) == 400 {
		t.Fatalf("%d of 400 were acknowledged, so the disk did not fill on the way", len(ids))
	}

	if code := b.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	makeRoom()
	b.Start()
	for i, f := range replayFromStart(t, b).ExpectEvents(ids...) {
		if string(f.Data) != body(i) {
			t.Fatalf("event %d came back changed", f.ID)
		}
	}
	if next := b.Publish("orders", body(0)); next <= ids[len(ids)-1] {
		t.Errorf("id %d was used again", next)
	}
}
