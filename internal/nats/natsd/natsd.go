// Package natsd runs nats-server inside the process, on a locked data directory.
package natsd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// Options describe the embedded server.
type Options struct {
	// Listen is the host:port for producers. Port 0 takes a free one.
	Listen string
	// DataDir is created if it is missing.
	DataDir string
	// Fsync is the time between syncs to disk. Zero syncs every write.
	Fsync time.Duration
	// MaxPayload raises the server's limit on a message's size, which is at least 1 MiB.
	MaxPayload int
	// Dev lets every client do everything, and refuses a data directory that was used without it.
	Dev bool
	// Token, unless empty, lets a client do everything.
	Token string
	// Subjects are the only ones that a client with no credential can publish to. Such a client can
	// read nothing but its own acknowledgements.
	Subjects []string
	Logger   *slog.Logger
}

// Server is a running nats-server with JetStream. It is safe for concurrent use.
type Server struct {
	ns   *server.Server
	log  *logger
	addr string
	lock *flock.Flock
	// token is that of the process's own connections.
	token string
}

const (
	dirAdvice  = "set nats.embedded.data_dir (for dev, --data-dir)"
	portAdvice = "set nats.embedded.listen (for dev, --nats-listen)"
)

// Start returns once the server has recovered its streams and accepts connections.
// It installs no signal handlers.
func Start(opts Options) (*Server, error) {
	addr, err := net.ResolveTCPAddr("tcp", opts.Listen)
	if err != nil {
		return nil, fmt.Errorf("embedded NATS cannot listen: %w; %s to a host:port", err, portAdvice)
	}
	lock, err := lockDir(opts.DataDir)
	if err != nil {
		return nil, err
	}
	if err := claimDir(opts.DataDir, opts.Dev); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	token := rand.Text()
	ns, err := newServer(opts, addr, token)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("configure embedded NATS: %w", err), lock.Unlock())
	}
	log := &logger{log: opts.Logger.With("component", "nats")}
	ns.SetLogger(log, false, false)

	// Start does its work before it returns, and reports failure only to the logger.
	ns.Start()
	s := &Server{ns: ns, log: log, lock: lock, token: token}
	if err := log.endStartup(); err != nil {
		s.Close()
		if op, ok := errors.AsType[*net.OpError](err); ok {
			return nil, fmt.Errorf("embedded NATS cannot listen on %s: %w; %s to another address", opts.Listen, op.Err, portAdvice)
		}
		return nil, fmt.Errorf("embedded NATS cannot start on %s: %w", opts.DataDir, err)
	}
	s.addr = ns.Addr().String()
	return s, nil
}

func newServer(opts Options, addr *net.TCPAddr, ownToken string) (*server.Server, error) {
	o := serverOptions(opts, addr)
	if opts.Dev {
		return server.NewServer(o)
	}
	g := &gate{tokens: []string{ownToken}, subjects: opts.Subjects, logger: opts.Logger, refusalLogs: rate.Sometimes{Interval: 10 * time.Second}}
	if opts.Token != "" {
		g.tokens = append(g.tokens, opts.Token)
	}
	o.CustomClientAuthentication = g
	ns, err := server.NewServer(o)
	if err != nil {
		return nil, err
	}
	return ns, g.open(ns)
}

func serverOptions(opts Options, addr *net.TCPAddr) *server.Options {
	o := &server.Options{
		ServerName:   "jetbridge",
		Port:         addr.Port,
		JetStream:    true,
		StoreDir:     opts.DataDir,
		SyncAlways:   opts.Fsync == 0,
		SyncInterval: opts.Fsync,
		MaxPayload:   int32(max(opts.MaxPayload, server.MAX_PAYLOAD_SIZE)),
		NoSigs:       true,
		// Events have many subjects and few subscribers, so the server's cache of subject matches would mostly miss and be trimmed.
		NoSublistCache: true,
	}
	if addr.IP != nil {
		o.Host = addr.IP.String()
	}
	if addr.Port == 0 {
		o.Port = server.RANDOM_PORT // to nats-server, 0 means 4222
	}
	return o
}

// Addr is the host:port that the server listens on, with the real port.
func (s *Server) Addr() string { return s.addr }

// InProcess makes a connection reach the server without the network, and lets it do everything:
//
//	nats.Connect("", s.InProcess())
func (s *Server) InProcess() nats.Option {
	return func(o *nats.Options) error {
		o.InProcessServer, o.Token = s.ns, s.token
		return nil
	}
}

// Watch returns nil when ctx ends, or an error once JetStream has failed, as it does
// on a full disk. The server then fails writes until it is restarted with more room.
func (s *Server) Watch(ctx context.Context) error {
	// A stream that is being created or deleted looks broken for a moment.
	const maxFailures = 3
	for failures := 0; wait.Sleep(ctx, time.Second) == nil; {
		cause := s.ns.Healthz(nil).Error
		if s.log.full.Load() {
			cause = "its store has filled its share of the disk"
		}
		if cause == "" {
			failures = 0
		} else if failures++; failures == maxFailures {
			return fmt.Errorf("embedded NATS can no longer store events: %s; see that the data directory is writable and has free space, then restart", cause)
		}
	}
	return nil
}

// Close stops the server, which flushes its files, and then frees the directory.
func (s *Server) Close() {
	s.ns.Shutdown()
	s.ns.WaitForShutdown()
	_ = s.lock.Unlock() // the system releases the lock when the process exits
}
