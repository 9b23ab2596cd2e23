package headers

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// linger is how long a refused client may go on sending. Closing at once would
// reset the connection, and lose the client the refusal.
const linger = time.Second

// conn measures each HTTP/1 header while the server reads it.
type conn struct {
	net.Conn
	server             *Server
	measuring, refused atomic.Bool

	// The server's goroutine for the connection owns the rest. Other goroutines call
	// Read only while a handler runs, when nothing is measured.
	state http.ConnState
	size  int
	place place
}

type listener struct {
	net.Listener
	server *Server
}

func (l listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: inner, server: l.server}
	if _, secure := inner.(*tls.Conn); secure {
		return &secureConn{conn: c}, nil
	}
	return c, nil
}

func meterOf(c net.Conn) *conn {
	if secure, ok := c.(*secureConn); ok {
		return secure.conn
	}
	m, _ := c.(*conn)
	return m
}

// Unwrap returns a hijacked connection as the server's listener accepted it.
func Unwrap(c net.Conn) net.Conn {
	if m := meterOf(c); m != nil {
		return m.Conn
	}
	return c
}

func (c *conn) enter(state http.ConnState) {
	c.state = state
	if state == http.StateIdle || state == http.StateClosed {
		c.place.release()
		c.size = 0
	}
	c.measuring.Store(state == http.StateNew || state == http.StateIdle)
}

// Read makes room before it reads more of a header. What it has read last may include
// the start of a body, which therefore never needs room.
func (c *conn) Read(b []byte) (int, error) {
	if !c.measuring.Load() {
		return c.Conn.Read(b)
	}
	if c.refused.Load() || !c.makeRoom() {
		return 0, io.EOF
	}
	n, err := c.Conn.Read(b)
	c.size += n + lineBytes*bytes.Count(b[:n], []byte("\n"))
	return n, err
}

// makeRoom takes the place that the header's size needs, or refuses the request.
func (c *conn) makeRoom() bool {
	switch s := c.server; {
	case c.size > hugeBytes:
		c.refuse(http.StatusRequestHeaderFieldsTooLarge, errTooLarge)
	case c.size > largeBytes && c.place.among != s.huge:
		if !c.place.take(s.huge) {
			c.refuse(http.StatusServiceUnavailable, errNoHugePlace)
		}
	case c.size > ordinaryBytes && c.place.among == nil:
		if !c.place.await(s.large) {
			c.refuse(http.StatusServiceUnavailable, errNoLargePlace)
		}
	}
	return !c.refused.Load()
}

// refuse answers, and ends the connection's writing, so that net/http cannot add an answer of its own.
func (c *conn) refuse(status int, why *refusal.Error) {
	c.refused.Store(true)
	c.server.refused(why.Code)
	body := problem(status, why)
	answer := fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Type: application/problem+json\r\nContent-Length: %d\r\nConnection: close\r\n", status, http.StatusText(status), len(body))
	if status == http.StatusServiceUnavailable {
		answer = append(answer, "Retry-After: 1\r\n"...)
	}
	_ = c.SetWriteDeadline(time.Now().Add(linger))
	_, _ = c.Write(append(append(answer, "\r\n"...), body...))
	_ = c.CloseWrite()
}

// CloseWrite lets net/http end an answer before it closes a connection with unread input.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// Close lingers after a refusal. By then the server has let go of the header.
func (c *conn) Close() error {
	if !c.refused.Load() {
		return c.Conn.Close()
	}
	go func() {
		_ = c.SetReadDeadline(time.Now().Add(linger))
		_, _ = io.Copy(io.Discard, c.Conn)
		c.Conn.Close()
	}()
	return nil
}
