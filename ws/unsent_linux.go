package ws

import (
	"crypto/tls"
	"net"

	"golang.org/x/sys/unix"
)

// sendProgress returns a count of the bytes that the peer has acknowledged, which wraps
// around, and whether the kernel holds more that the peer has no room for yet.
func sendProgress(conn net.Conn) (acked uint32, hasUnsent bool) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return 0, false
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only for a closed connection.
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				acked, hasUnsent = uint32(info.Bytes_acked), info.Notsent_bytes > 0
			}
		})
	}
	return acked, hasUnsent
}
