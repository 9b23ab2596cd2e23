package ws

import (
	"bufio"
	"net"
	"net/http"
	"time"
)

// libraryConn is the connection as the WebSocket library has it: after the handshake
// it can only read. The library answers a malformed frame by itself, which could land
// inside one of our frames, move the write deadline, or hold up a shared writer.
type libraryConn struct {
	net.Conn
	// frames is the library's buffer for reading.
	frames   *bufio.Reader
	upgraded bool // the handshake has been answered
	// sawProtocolError is set when the library has tried to write after the handshake. Only the reading goroutine uses it.
	sawProtocolError bool
}

func (c *libraryConn) Write(b []byte) (int, error) {
	if c.upgraded {
		c.sawProtocolError = true
		return len(b), nil
	}
	// This is the handshake's answer. It shares a packet with the first frames, without
	// which the benchmark's reconnect storm takes 1.19 times the CPU.
	taken := writeMore(c.Conn, b)
	if taken == len(b) {
		return taken, nil
	}
	_ = c.Conn.SetWriteDeadline(time.Now().Add(handshakeTimeout))
	defer c.Conn.SetWriteDeadline(time.Time{}) //nolint:errcheck // the next write reports a closed connection
	n, err := c.Conn.Write(b[taken:])
	return taken + n, err
}

func (*libraryConn) SetWriteDeadline(time.Time) error { return nil }

const (
	// handshakeTimeout bounds the write of the handshake's answer.
	handshakeTimeout = 10 * time.Second
	// readBuffer is the smallest buffer that the library accepts from a hijacker. Clients say little.
	readBuffer = 257
	// answerBuffer has room for a typical answer to the handshake. net/http's own 4 KiB buffer
	// is newly allocated, so writing to it would often cost a page fault.
	answerBuffer = 192
)

// hijacker hands the library a libraryConn, also through middleware that wraps the writer.
type hijacker struct{ http.ResponseWriter }

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	library := &libraryConn{Conn: conn, frames: buffers.Reader}
	if buffers.Reader.Buffered() == 0 { // Otherwise the library refuses the handshake.
		library.frames = bufio.NewReaderSize(conn, readBuffer)
	}
	return library, bufio.NewReadWriter(library.frames, bufio.NewWriterSize(conn, answerBuffer)), nil
}
