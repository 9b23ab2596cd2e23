package headers

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"
)

const handshakeTimeout = 10 * time.Second

// secureConn is a conn over TLS. Lines can be counted only in the decrypted bytes, so
// net/http does not see the *tls.Conn, and leaves the handshake to ConnectionState.
type secureConn struct {
	*conn
	// handedOver is set once the HTTP/2 server has the connection. To the first server it is then closed.
	handedOver atomic.Bool
}

// ConnectionState is called by net/http once, before it reads. After a failed handshake, every read fails.
func (c *secureConn) ConnectionState() tls.ConnectionState {
	secure := c.Conn.(*tls.Conn)
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			_, _ = io.WriteString(plain.Conn, "HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n")
		}
		c.server.http1.ErrorLog.Printf("http: TLS handshake error from %s: %v", c.RemoteAddr(), err)
		c.Close() // or net/http would answer the failed read
	}
	state := secure.ConnectionState()
	if state.HandshakeComplete && state.NegotiatedProtocol == "h2" {
		c.handedOver.Store(true)
		c.server.negotiated.give(secure)
	}
	return state
}

func (c *secureConn) Read(b []byte) (int, error) {
	if c.handedOver.Load() {
		return 0, io.EOF
	}
	return c.conn.Read(b)
}

func (c *secureConn) SetReadDeadline(t time.Time) error {
	if c.handedOver.Load() {
		return net.ErrClosed
	}
	return c.conn.SetReadDeadline(t)
}

func (c *secureConn) SetWriteDeadline(t time.Time) error {
	if c.handedOver.Load() {
		return net.ErrClosed
	}
	return c.conn.SetWriteDeadline(t)
}

func (c *secureConn) Close() error {
	if c.handedOver.Load() {
		return nil
	}
	return c.conn.Close()
}
