package ws

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/port"
)

// chooseProtocol returns the subprotocol that the handshake selects, or "" for none.
func chooseProtocol(r *http.Request) string {
	var offered []string
	for name := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		offered = append(offered, strings.TrimSpace(name))
	}
	for _, name := range []string{kioskProtocol, plainProtocol} {
		if slices.Contains(offered, name) {
			return name
		}
	}
	// A browser fails the handshake, with no reason, unless one of its offers is
	// selected. Only then is a token sent back, as response headers may be logged.
	for _, name := range offered {
		if _, isToken := port.TokenInProtocol(name); isToken && r.Header.Get("Origin") != "" {
			return name
		}
	}
	return ""
}

// tokenText matches what an Authorization header can carry.
var tokenText = regexp.MustCompile(`^[ -~]+$`)

// authenticate carries out the command that replaces the socket's token.
func (c *commands) authenticate(cmd pendingCommand) error {
	s := c.socket
	reauthenticate := s.handler.opts.Reauthenticate
	if reauthenticate == nil {
		return port.Refuse(port.Invalid, "this bridge cannot replace a socket's token; open a new socket")
	}
	// This command has no rejection, so past the rate limit it waits.
	if cmd.overRate {
		if err := c.limiter.Wait(s.ctx); err != nil {
			return err
		}
	}
	caller, err := reauthenticate(s.ctx, bridge.Caller(s.session.Caller()), cmd.token)
	if err != nil {
		return err
	}
	return s.session.ReplaceCaller(s.ctx, access.Caller(caller))
}
