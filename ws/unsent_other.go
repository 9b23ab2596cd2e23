//go:build !linux

package ws

import "net"

// sendProgress reports nothing on this system, so only a blocked write shows a slow client.
func sendProgress(net.Conn) (acked uint32, hasUnsent bool) { return 0, false }
