package rig

import (
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Patience is how long the rig waits for anything. It is generous, as tests share their machine.
const Patience = 90 * time.Second

// Eventually waits until the condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// IsLong reports whether JETBRIDGE_LONG asks for the slow tests too.
func IsLong() bool { return os.Getenv("JETBRIDGE_LONG") != "" }

// Long skips the test unless [IsLong].
func Long(t testing.TB) {
	t.Helper()
	if !IsLong() {
		t.Skip("a long test; set JETBRIDGE_LONG=1 to run it")
	}
}

// FreeAddress reserves a loopback host:port until the test ends, through restarts
// of whatever listens there. The port lies below those that the kernel hands out,
// and holding its UDP twin tells other tests, in any process, that it is taken.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 1000 {
		address := "127.0.0.1:" + strconv.Itoa(12000+rand.IntN(20000))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		if !bindable(address) {
			claim.Close()
			continue
		}
		t.Cleanup(func() { claim.Close() })
		return address
	}
	t.Fatal("found no free port")
	return ""
}

// forking keeps a child from being forked while a trial listener is open: it would
// hold the port until its exec.
var forking sync.Mutex

func bindable(address string) bool {
	forking.Lock()
	defer forking.Unlock()
	ln, err := net.Listen("tcp", address)
	return err == nil && ln.Close() == nil
}
