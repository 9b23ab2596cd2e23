//go:build !linux

package ws

import "net"

// unsentInKernel reports nothing on this system, so only a blocked write shows a slow client.
func unsentInKernel(net.Conn) (acked uint32, waiting bool) { return 0, false }
