//go:build !unix

package ws

import "net"

const hasDirectWrites = false

// directConn writes nothing on a system without non-blocking writes, so each write
// has a goroutine of its own.
type directConn struct{}

func (*directConn) init(net.Conn)    {}
func (*directConn) usable() bool     { return false }
func (*directConn) write([]byte) int { return 0 }

func writeMore(net.Conn, []byte) int { return 0 }
