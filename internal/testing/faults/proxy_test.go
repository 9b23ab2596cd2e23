package faults

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// linkState is what a link does with the connections that cross it.
type linkState int

const (
	healthy linkState = iota
	// frozen passes nothing and closes nothing, as a network that drops packets. What
	// was sent meanwhile arrives when it heals.
	frozen
	// cut closes every connection, and each new one.
	cut
)

// link is a loopback TCP proxy to one address.
type link struct {
	address string

	mu      sync.Mutex
	changed sync.Cond
	state   linkState
	conns   map[net.Conn]struct{}
	// watcher, if set, sees all that crosses the link.
	watcher atomic.Pointer[func([]byte)]
}

func newLink(t *testing.T, target string) *link {
	t.Helper()
	l := &link{address: rig.FreeAddress(t), conns: map[net.Conn]struct{}{}}
	l.changed.L = &l.mu
	ln, err := net.Listen("tcp", l.address)
	if err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	group.Go(func() {
		for {
			near, err := ln.Accept()
			if err != nil {
				return
			}
			group.Go(func() { l.serve(near, target) })
		}
	})
	t.Cleanup(func() {
		ln.Close()
		l.set(cut)
		group.Wait()
	})
	return l
}

func (l *link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	if state == cut {
		for conn := range l.conns {
			conn.Close()
		}
	}
	l.changed.Broadcast()
}

func (l *link) watch(watcher func([]byte)) { l.watcher.Store(&watcher) }

// passes waits while the link is frozen, and reports whether it is healthy then.
func (l *link) passes() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.state == frozen {
		l.changed.Wait()
	}
	return l.state == healthy
}

// track lets a cut close the connection, and returns the function that closes it otherwise.
func (l *link) track(conn net.Conn) func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[conn] = struct{}{}
	if l.state == cut {
		conn.Close()
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, conn)
		conn.Close()
	}
}

func (l *link) serve(near net.Conn, target string) {
	defer l.track(near)()
	if !l.passes() {
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer l.track(far)()
	var back sync.WaitGroup
	back.Go(func() { l.pump(near, far) })
	l.pump(far, near)
	back.Wait()
}

func (l *link) pump(to, from net.Conn) {
	defer to.Close()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if !l.passes() || err != nil {
			return
		}
		if watcher := l.watcher.Load(); watcher != nil {
			(*watcher)(buf[:n])
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

func TestLinkFreezesHealsAndCuts(t *testing.T) {
	t.Parallel()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer ln.Close()
	l := newLink(t, ln.Addr().String())
	near, err := net.Dial("tcp", l.address)
	must(t, err)
	defer near.Close()
	far, err := ln.Accept()
	must(t, err)
	defer far.Close()
	read := func(patience time.Duration) error {
		must(t, far.SetReadDeadline(time.Now().Add(patience)))
		_, err := far.Read(make([]byte, 1))
		return err
	}

	l.set(frozen)
	_, err = near.Write([]byte("x"))
	must(t, err)
	if err := read(100 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a frozen link gave %v, want silence", err)
	}
	l.set(healthy)
	must(t, read(rig.Patience))
	l.set(cut)
	if err := read(rig.Patience); !errors.Is(err, io.EOF) {
		t.Fatalf("a cut link gave %v, want its end", err)
	}
}
