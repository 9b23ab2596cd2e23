package server

import "syscall"

// tcpNotSentLowat is TCP_NOTSENT_LOWAT, which package syscall lacks.
const tcpNotSentLowat = 25

// boundUnsent caps what the kernel queues for a socket that does not read; accepted
// sockets inherit it. At the default of 4 MiB each, a thousand such sockets use up
// the machine's TCP memory and stall the healthy ones. Bytes in flight do not count,
// so a distant reader is not slowed.
func boundUnsent(_, _ string, listener syscall.RawConn) error {
	return listener.Control(func(fd uintptr) {
		// A sandbox that lacks the option works as well without it.
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpNotSentLowat, 256<<10)
	})
}
