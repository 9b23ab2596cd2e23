// Package ws serves a bridge's events over WebSocket, in two framings: plain JSON
// messages for a bare `new WebSocket(url)`, and Kiosk's Action Cable for clients
// that offer the subprotocol actioncable-v1-json.
package ws

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// Options configure a [Handler]. A zero limit takes its default.
type Options struct {
	// Authenticate says who is calling, and is required. It returns the zero Caller
	// to admit an anonymous reader, and [bridge.ErrUnauthorized] or
	// [bridge.ErrExpired] to refuse. Any other error tells the client to try again.
	Authenticate func(*http.Request) (bridge.Caller, error)
	// Reauthenticate, if set, lets a client replace its token without reconnecting.
	// It returns the caller for the new token, and refuses as Authenticate does. The
	// socket is closed unless the identity is that of the current caller.
	Reauthenticate func(ctx context.Context, current bridge.Caller, token string) (bridge.Caller, error)
	// CheckOrigin reports whether the request's Origin is acceptable. By default it
	// must be absent or name the request's Host, as a foreign page could otherwise
	// read with its visitor's cookies.
	CheckOrigin func(*http.Request) bool

	// MaxFrameBytes bounds a message from a client. The default is 16 KiB.
	MaxFrameBytes int
	// MaxCommandsPerSecond bounds a socket's commands, after a burst as large as
	// the bridge's MaxSubscriptions. An unsubscribe counts, but is carried out even
	// above the limit. A request for a commit does not count. The default is 100.
	MaxCommandsPerSecond int
	// WriteTimeout closes a socket that takes no bytes for so long. The default is 30 s.
	WriteTimeout time.Duration
	// PongTimeout closes a socket whose client leaves a WebSocket ping unanswered for
	// so long, unless the client is still reading what was sent before. The default is 2 minutes.
	PongTimeout time.Duration
}

// Defaults has the value that each limit takes if it is zero.
var Defaults = Options{MaxFrameBytes: 16 << 10, MaxCommandsPerSecond: 100, WriteTimeout: 30 * time.Second, PongTimeout: 2 * time.Minute}

const (
	kioskProtocol = "actioncable-v1-json"
	plainProtocol = "jetbridge"
)

// Handler is the WebSocket endpoint. Mount it at any path. It is safe for concurrent use.
type Handler struct {
	bridge   *bridge.Bridge
	opts     Options
	upgrader websocket.Upgrader
	writers  writers
	poller   poller
	sockets  *wire.Connections[*socket]
}

// New returns a handler for the events of b.
func New(b *bridge.Bridge, opts Options) (*Handler, error) {
	switch {
	case b == nil:
		return nil, errors.New("a handler needs a bridge")
	case opts.Authenticate == nil:
		return nil, errors.New("a handler needs Authenticate; return the zero Caller from it to admit anonymous readers")
	case opts.MaxFrameBytes < 0 || opts.MaxCommandsPerSecond < 0 || opts.WriteTimeout < 0 || opts.PongTimeout < 0:
		return nil, errors.New("a limit cannot be negative")
	}
	opts.MaxFrameBytes = cmp.Or(opts.MaxFrameBytes, Defaults.MaxFrameBytes)
	opts.MaxCommandsPerSecond = cmp.Or(opts.MaxCommandsPerSecond, Defaults.MaxCommandsPerSecond)
	opts.WriteTimeout = cmp.Or(opts.WriteTimeout, Defaults.WriteTimeout)
	opts.PongTimeout = cmp.Or(opts.PongTimeout, Defaults.PongTimeout)
	if opts.CheckOrigin == nil {
		opts.CheckOrigin = sameOrigin
	}
	return &Handler{
		bridge: b, opts: opts,
		sockets: wire.NewConnections[*socket](),
		upgrader: websocket.Upgrader{
			// The library's writer is not used, so an idle socket has no buffer for it.
			WriteBufferPool: &sync.Pool{},
			// A browser cannot read an HTTP refusal, so a bad origin gets a close code.
			CheckOrigin: func(*http.Request) bool { return true },
			Error:       refuseHandshake,
		},
	}, nil
}

func sameOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	u, err := url.Parse(origin)
	return origin == "" || err == nil && strings.EqualFold(u.Host, r.Host)
}

// ServeHTTP upgrades the request, and returns once the subscriptions in its URL
// have begun. The socket lives on.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	requestedAt := time.Now()
	protocol := chooseProtocol(r)
	var header http.Header
	if protocol != "" {
		header = http.Header{"Sec-Websocket-Protocol": {protocol}}
	}
	upgrader := h.upgrader
	upgrader.EnableCompression = h.bridge.Catalog().Compression() && offersDeflate(r)
	conn, err := upgrader.Upgrade(hijacker{w}, r, header)
	if err != nil {
		return // the upgrader has answered
	}
	newSocket(h, conn, protocol == kioskProtocol, upgrader.EnableCompression).open(r, requestedAt)
}

// Shutdown closes every socket with [bridge.ErrRestarting], new ones too, and waits until
// all are closed. It spreads the closes over up to 3 s, so that the clients do not
// reconnect at once. When ctx ends it closes the rest without waiting for their clients.
// [http.Server.Shutdown] does not know upgraded sockets, so call both.
func (h *Handler) Shutdown(ctx context.Context) error {
	drained := h.sockets.Drain(ctx, func(s *socket) { s.end(bridge.ErrRestarting) })
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		for _, s := range h.sockets.All() {
			s.cut()
		}
		<-drained
		return ctx.Err()
	}
}
