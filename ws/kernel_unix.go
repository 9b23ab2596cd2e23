//go:build unix && !linux

package ws

import "syscall"

// send gives the kernel what it takes of b at once.
func send(fd uintptr, b []byte, _ bool) (taken int) {
	n, _ := syscall.Write(int(fd), b)
	return max(n, 0)
}
