//go:build unix

package faults

import (
	"errors"
	"syscall"
)

// narrow keeps the kernel from buffering megabytes for a slow reader, which would hide
// its slowness from the bridge. The sender sizes its own buffer by the segment size.
func narrow(_, _ string, conn syscall.RawConn) (err error) {
	return errors.Join(conn.Control(func(fd uintptr) {
		err = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10),
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1000))
	}), err)
}
