//go:build !unix

package server

import (
	"log/slog"
	"net"
)

// reserveDescriptors has nothing to do where sockets and files share no limit.
func reserveDescriptors(ln net.Listener, _ *slog.Logger) net.Listener { return ln }
