package server

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsent caps what the kernel queues for a socket whose client does not read. At the default
// of 4 MiB each, a thousand such sockets use up the machine's TCP memory and stall the
// healthy ones. Bytes in flight do not count, so a distant reader is not slowed.
const maxUnsent = 256 << 10

// These are Go's defaults for keep-alive probes, which it would set with four system calls for each connection.
const keepAliveSeconds, keepAliveProbes = 15, 9

// listenConfig sets the options of all connections on the listener, from which they inherit them.
func listenConfig() net.ListenConfig {
	// A negative KeepAlive stops Go from setting its own on each connection.
	return net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, listener syscall.RawConn) error {
		return listener.Control(func(fd uintptr) {
			// A sandbox that lacks an option works as well without it.
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, keepAliveSeconds)
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, keepAliveSeconds)
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_KEEPCNT, keepAliveProbes)
		})
	}}
}
