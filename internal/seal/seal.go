// Package seal separates encrypting from writing on a TLS connection. A writer can then
// treat it like a bare socket: send many records in one system call, and never wait.
// Without it, the benchmark's burst over TLS takes 1.75 times the CPU.
package seal

import (
	"crypto/tls"
	"errors"
	"net"
	"sync"
)

// maxUnasked bounds what TLS may write by itself between two calls of Append: an alert,
// or answers to the client's key updates.
const maxUnasked = 4 << 10

var errUnasked = errors.New("the client asks for too many TLS key updates")

// NewListener is like [tls.NewListener], but its connections work with [Divert].
func NewListener(ln net.Listener, config *tls.Config) net.Listener {
	return tls.NewListener(listener{ln}, config)
}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &Sealer{Conn: conn}, nil
}

// Sealer is the connection under TLS. It passes writes on to the socket until [Divert] is called.
type Sealer struct {
	net.Conn // the socket

	mu        sync.Mutex
	secure    *tls.Conn // nil unless diverted
	records   []byte    // what TLS has written and Append has not yet returned
	appending bool      // Append is under way, so maxUnasked does not apply
}

// Divert stops conn from writing to its socket. The caller must then write to the socket,
// in order, all that Append returns. It returns nil unless conn came from [NewListener].
func Divert(conn net.Conn) *Sealer {
	secure, ok := conn.(*tls.Conn)
	if !ok {
		return nil
	}
	s, ok := secure.NetConn().(*Sealer)
	if !ok {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secure = secure
	return s
}

// Restore undoes [Divert], so that closing the TLS connection tells the client.
func (s *Sealer) Restore() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secure = nil
}

// Append appends to dst any records that TLS has written by itself since the last call, and then
// the records that carry plain. It is for one goroutine at a time.
func (s *Sealer) Append(dst, plain []byte) ([]byte, error) {
	s.mu.Lock()
	s.records, s.appending = append(dst, s.records...), true
	secure := s.secure
	s.mu.Unlock()

	_, err := secure.Write(plain)

	s.mu.Lock()
	defer s.mu.Unlock()
	dst, s.records, s.appending = s.records, nil, false
	return dst, err
}

// Write is called by TLS with its records. After [Divert], it keeps them for Append instead of sending them.
func (s *Sealer) Write(b []byte) (int, error) {
	s.mu.Lock()
	if s.secure == nil {
		s.mu.Unlock()
		return s.Conn.Write(b)
	}
	defer s.mu.Unlock()
	if !s.appending && len(s.records) > maxUnasked {
		return 0, errUnasked
	}
	s.records = append(s.records, b...)
	return len(b), nil
}
