//go:build !linux

package ws

import "net"

// kernelBacklog knows of no backlog here, so only a blocked write shows a slow reader.
func kernelBacklog(net.Conn) (acked uint32, waiting bool) { return 0, false }
