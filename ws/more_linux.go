package ws

import (
	"net"
	"syscall"
)

// writeMore has the kernel hold b for the next write, or send it alone after about
// 200 ms. It returns how much of b was taken, and leaves an error for a plain write to meet.
func writeMore(conn net.Conn, b []byte) (taken int) {
	tcp, bare := conn.(*net.TCPConn)
	if !bare {
		return 0
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Write(func(fd uintptr) bool {
			taken, _ = syscall.SendmsgN(int(fd), b, nil, nil, syscall.MSG_MORE|syscall.MSG_NOSIGNAL)
			return true
		})
	}
	return taken
}
