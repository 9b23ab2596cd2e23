//go:build unix

package ws

import (
	"net"
	"syscall"
)

const hasDirectWrites = true

// directConn writes what the kernel takes at once, and never waits. That lets a
// few goroutines, and their buffers, serve every socket that keeps up.
type directConn struct {
	raw syscall.RawConn // nil if the connection is not a bare socket
	// try sends pending, and sets written. It is made once, so that a write allocates no closure.
	try     func(fd uintptr) bool
	pending []byte
	written int
	more    bool // the kernel may hold the bytes for the next write
}

func (d *directConn) init(conn net.Conn) {
	switch conn.(type) {
	case *net.TCPConn, *net.UnixConn: // a wrapper might mean to see or change the bytes
		d.raw, _ = conn.(syscall.Conn).SyscallConn()
	}
	d.try = func(fd uintptr) bool {
		d.written = send(fd, d.pending, d.more)
		return true // False would make raw.Write wait and call again.
	}
}

func (d *directConn) usable() bool { return d.raw != nil }

// write returns how much of b the kernel took. It ignores errors, as the blocking write of the rest reports them.
func (d *directConn) write(b []byte) int {
	if d.raw == nil || len(b) == 0 {
		return 0
	}
	d.pending, d.written = b, 0
	_ = d.raw.Write(d.try)
	d.pending = nil
	return d.written
}

// writeMore is like write, for bytes that should share a packet with the next write.
func writeMore(conn net.Conn, b []byte) int {
	d := directConn{more: true}
	d.init(conn)
	return d.write(b)
}
