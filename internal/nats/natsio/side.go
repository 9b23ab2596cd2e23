package natsio

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// sideIdle is how long an unused side connection stays open, and how long a failure to open one is remembered.
const sideIdle = 10 * time.Second

// sideConn is a second connection for slow reads. A server answers a Direct Get before it
// reads anything else from that client, so a slow one would hold up publishes, live events
// and every short read. It is open only while it is used.
type sideConn struct {
	mu       sync.Mutex
	conn     *nats.Conn
	idle     *time.Timer // closes conn
	failedAt time.Time
}

// conn returns the connection for a read.
func (s *Stream) conn(slow bool) *nats.Conn {
	if slow {
		return s.side.beside(s.js.Conn())
	}
	return s.js.Conn()
}

// beside returns a connection to the server that main is connected to, so that both see the
// same side of a partition. If there is none, as at an account's connection limit, it returns main.
func (s *sideConn) beside(main *nats.Conn) *nats.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	server, url := main.ConnectedServerId(), main.ConnectedUrl()
	if server == "" || url == "" || time.Since(s.failedAt) < sideIdle {
		return main
	}
	if s.conn != nil && s.conn.ConnectedServerId() == server && s.idle.Reset(sideIdle) {
		return s.conn
	}
	s.conn.Close()
	conn, err := sideOptions(main.Opts, url).Connect()
	if err != nil || conn.ConnectedServerId() != server { // A load balancer may choose another server.
		conn.Close()
		s.conn, s.failedAt = nil, time.Now()
		return main
	}
	s.conn, s.idle = conn, time.AfterFunc(sideIdle, conn.Close)
	return conn
}

// sideOptions keep the credentials and the dialer, and leave out the handlers that report on the main connection.
func sideOptions(o nats.Options, url string) nats.Options {
	o.Name += " (slow reads)"
	o.Url, o.Servers = "", []string{url}
	o.AllowReconnect, o.RetryOnFailedConnect = false, false
	o.ConnectedCB, o.DisconnectedErrCB, o.DiscoveredServersCB, o.LameDuckModeHandler = nil, nil, nil, nil
	o.ClosedCB, o.DisconnectedCB = nil, nil //nolint:staticcheck // deprecated, but a program may have set it
	return o
}
