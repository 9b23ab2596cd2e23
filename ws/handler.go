// Package ws serves a bridge's events over WebSocket.
package ws

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
)

// Options configure a [Handler]. A zero limit takes its default.
type Options struct {
	// Authenticate says who is calling, and is required. It returns the zero Caller
	// to admit an anonymous reader, and [bridge.ErrUnauthorized] or
	// [bridge.ErrExpired] to refuse. Any other error tells the client to try again.
	Authenticate func(*http.Request) (bridge.Caller, error)
	// CheckOrigin reports whether the request's Origin is acceptable. By default it
	// must be absent or name the request's Host, as a foreign page could otherwise
	// read with its visitor's cookies.
	CheckOrigin func(*http.Request) bool

	// MaxFrameBytes bounds a message from a client. The default is 16 KiB.
	MaxFrameBytes int
	// MaxCommandsPerSecond bounds a socket's commands, after a burst as large as
	// the bridge's MaxSubscriptions. The default is 100.
	MaxCommandsPerSecond int
	// WriteTimeout closes a socket that takes no bytes for so long. The default is 30 s.
	WriteTimeout time.Duration
}

// Handler is the WebSocket endpoint. Mount it at any path.
type Handler struct{}

// New returns a handler for the events of b.
func New(b *bridge.Bridge, opts Options) (*Handler, error) { return nil, errors.ErrUnsupported }

// ServeHTTP upgrades the request and returns; the socket lives on.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {}

// Shutdown sends every socket away as restarting, new ones too, and waits until
// all are closed. It spreads many sockets over up to 3 s, so that they do not
// come back at once. When ctx ends it cuts the rest. [http.Server.Shutdown] does
// not know upgraded sockets, so call both.
func (h *Handler) Shutdown(ctx context.Context) error { return errors.ErrUnsupported }
