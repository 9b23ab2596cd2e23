//go:build !linux

package ws

import "net"

func writeMore(net.Conn, []byte) int { return 0 }
