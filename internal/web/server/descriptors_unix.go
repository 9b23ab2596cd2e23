//go:build unix

package server

import (
	"log/slog"
	"net"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

// maxReserve is how many file descriptors are kept from clients, unless a quarter of the process's limit is fewer.
const maxReserve = 256

// reserveDescriptors keeps clients from using up the process's file descriptors. The
// embedded NATS server stops storing for good if it once cannot open a file. Reconnecting
// to NATS and calling the app need descriptors too.
func reserveDescriptors(ln net.Listener, logger *slog.Logger) net.Listener {
	return &reservingListener{Listener: ln, logger: logger, warn: rate.Sometimes{Interval: 10 * time.Second}}
}

// reservingListener does not wrap the connections that it accepts, as package ws writes fastest to a *net.TCPConn.
type reservingListener struct {
	net.Listener
	logger *slog.Logger
	warn   rate.Sometimes
}

func (l *reservingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		var limit syscall.Rlimit
		// A new descriptor is the lowest that is free, so all below it are in use.
		if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil || descriptor(conn) < limit.Cur-min(maxReserve, limit.Cur/4) {
			return conn, nil
		}
		conn.Close()
		l.warn.Do(func() {
			l.logger.Error("too many open files: turning new connections away; raise the limit with ulimit -n or LimitNOFILE", "limit", limit.Cur)
		})
	}
}

func descriptor(conn net.Conn) (number uint64) {
	// Both fail only for a connection that is closed.
	if raw, err := conn.(*net.TCPConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { number = uint64(fd) })
	}
	return number
}
