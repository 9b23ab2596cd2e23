//go:build !unix

package ws

import "net"

const hasDirectWrites = false

// directWriter takes nothing on a system without non-blocking writes, so each write
// has a goroutine of its own.
type directWriter struct{}

func (*directWriter) init(net.Conn)    {}
func (*directWriter) usable() bool     { return false }
func (*directWriter) write([]byte) int { return 0 }

func writeMore(net.Conn, []byte) int { return 0 }
