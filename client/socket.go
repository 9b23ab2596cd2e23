package client

import (
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

const (
	pingEvery = 5 * time.Second
	// maxSilence is how long a socket may send nothing before it counts as lost.
	maxSilence = 3 * pingEvery
	// maxFrameBytes is above the largest limits.max_event_bytes.
	maxFrameBytes = 32 << 20
)

// dial opens a socket in the Kiosk framing, which is closed when ctx ends.
func (c *Client) dial(ctx context.Context, r request, t *token) (*websocket.Conn, error) {
	header, err := t.header()
	if err != nil {
		return nil, err
	}
	address := c.addressOf(r)
	address.Scheme = strings.Replace(address.Scheme, "http", "ws", 1)
	conn, res, err := c.dialer(ctx).DialContext(ctx, address.String(), header)
	switch {
	case err == nil:
		conn.SetReadLimit(maxFrameBytes)
		return conn, nil
	case res != nil:
		return nil, refusalIn(res)
	}
	return nil, interruption{err}
}

// dialer reaches the bridge as the client's HTTP transport does.
func (c *Client) dialer(lifetime context.Context) *websocket.Dialer {
	d := &websocket.Dialer{
		Proxy: http.ProxyFromEnvironment, Jar: c.opts.HTTPClient.Jar,
		HandshakeTimeout: maxSilence, Subprotocols: []string{"actioncable-v1-json"}, EnableCompression: true,
	}
	dial := new(net.Dialer).DialContext
	if t, ok := c.opts.HTTPClient.Transport.(*http.Transport); ok {
		t = t.Clone()
		if d.Proxy, d.TLSClientConfig = t.Proxy, t.TLSClientConfig; d.TLSClientConfig != nil {
			d.TLSClientConfig.NextProtos = nil // A WebSocket needs HTTP/1.1.
		}
		if t.DialContext != nil {
			dial = t.DialContext
		}
	}
	d.NetDialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(lifetime, func() { conn.Close() })
		return watchedConn{conn}, nil
	}
	return d
}

// watchedConn gives each read its own deadline, so neither a slow caller nor a large frame is taken for a silent bridge.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(maxSilence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
