// Package natstest runs a real JetStream server inside a test.
package natstest

import (
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// patience is generous, as tests share their machine.
const patience = 60 * time.Second

// Server is a JetStream server that is stopped when its test ends.
type Server struct {
	t    testing.TB
	dir  string
	port int
	tune []func(*server.Options)

	mu      sync.Mutex
	running *server.Server
}

// Start runs a server on a free loopback port and a temporary directory. Each tune
// function may change the options, at every start.
func Start(t testing.TB, tune ...func(*server.Options)) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir(), port: server.RANDOM_PORT, tune: tune}
	t.Cleanup(s.Stop)
	s.port = s.start().Port
	return s
}

func (s *Server) start() *net.TCPAddr {
	s.t.Helper()
	opts := &server.Options{
		Host: "127.0.0.1", Port: s.port,
		JetStream: true, StoreDir: s.dir,
		NoSigs: true, NoLog: true,
	}
	for _, tune := range s.tune {
		tune(opts)
	}
	ns, err := server.NewServer(opts)
	if err != nil {
		s.t.Fatalf("configure nats-server: %v", err)
	}
	s.mu.Lock()
	s.running = ns
	s.mu.Unlock()
	ns.Start()
	if !ns.ReadyForConnections(patience) {
		s.t.Fatalf("nats-server did not start on port %d", s.port)
	}
	return ns.Addr().(*net.TCPAddr)
}

// URL is the server's address. It stays the same across restarts.
func (s *Server) URL() string { return "nats://127.0.0.1:" + strconv.Itoa(s.port) }

// Dir is the server's store directory.
func (s *Server) Dir() string { return s.dir }

// Connect returns a connection that reconnects quickly and for ever, and is closed
// when t ends.
func (s *Server) Connect(t testing.TB, opts ...nats.Option) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(s.URL(), append([]nats.Option{
		nats.Timeout(patience),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(20 * time.Millisecond),
		nats.ReconnectJitter(0, 0),
	}, opts...)...)
	if err != nil {
		t.Fatalf("connect to nats-server: %v", err)
	}
	t.Cleanup(nc.Close)
	return nc
}

// Stop shuts the server down, if it runs, and waits for it.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		s.running.Shutdown()
		s.running.WaitForShutdown()
		s.running = nil
	}
}

// Restart stops the server, if it runs, and starts it on the same port and directory.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.start()
}
