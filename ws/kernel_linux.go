package ws

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// send writes as much of b as the kernel takes at once. b must not be empty. With more, the
// kernel holds the bytes for the next write, or sends them alone after about 200 ms.
//
// The call cannot block, so the scheduler is not told of it. Otherwise it would hand the
// processor to another thread during each large write.
func send(fd uintptr, b []byte, more bool) (taken int) {
	flags := unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	if more {
		flags |= unix.MSG_MORE
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), uintptr(flags), 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}
