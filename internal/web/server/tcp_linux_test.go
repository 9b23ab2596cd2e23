package server

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// accepted returns the server's end of a connection whose client does nothing.
func accepted(t *testing.T) *net.TCPConn {
	t.Helper()
	ln, err := Listen("127.0.0.1:0", "listen", nil, discard)
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	client, err := net.Dial("tcp", ln.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	conn, err := ln.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	bare, ok := conn.(*net.TCPConn)
	if !ok {
		t.Fatalf("a %T loses the socket's fast way of writing", conn)
	}
	return bare
}

func TestAConnectionInheritsKeepAliveProbes(t *testing.T) {
	fd := int(descriptor(accepted(t)))
	for _, option := range []struct{ level, name, want int }{
		{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
		{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 15},
		{unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15},
		{unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 9},
	} {
		if got, err := unix.GetsockoptInt(fd, option.level, option.name); got != option.want {
			t.Errorf("%+v: got %d (%v)", option, got, err)
		}
	}
}

func TestTheKernelQueuesLittleForASocketThatDoesNotRead(t *testing.T) {
	conn := accepted(t)
	content := make([]byte, 16<<20)
	_ = conn.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
	if taken, _ := conn.Write(content); taken > 1<<20 {
		t.Errorf("the kernel took %d KiB", taken>>10)
	}
}
