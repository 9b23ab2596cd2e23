//go:build unix && !linux

package ws

import "syscall"

// send writes as much of b as the kernel takes at once.
func send(fd uintptr, b []byte, _ bool) (taken int) {
	n, _ := syscall.Write(int(fd), b)
	return max(n, 0)
}
