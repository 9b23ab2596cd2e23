package rig

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"sync"
	"testing"
)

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

// Spawn starts a command at a moment when it can inherit no port. Tests start every command through it.
func Spawn(cmd *exec.Cmd) error {
	forking.Lock()
	defer forking.Unlock()
	return cmd.Start()
}

// Output runs a command through [Spawn]. An error has what it wrote to standard error.
func Output(cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := Spawn(cmd); err != nil {
		return nil, err
	}
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, &stderr)
	}
	return stdout.Bytes(), nil
}
