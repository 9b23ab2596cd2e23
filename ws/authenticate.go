package ws

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/jetbridge/jetbridge/internal/access"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// chooseProtocol returns the subprotocol that the handshake selects, or "" for none.
func chooseProtocol(r *http.Request) string {
	offered := strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ",")
	for _, known := range []string{kioskProtocol, plainProtocol} {
		for name := range strings.SplitSeq(offered, ",") {
			if strings.TrimSpace(name) == known {
				return known
			}
		}
	}
	// A browser fails the handshake, with no reason, unless one of its offers is
	// selected. Only then is a token sent back, as response headers may be logged.
	for name := range strings.SplitSeq(offered, ",") {
		name = strings.TrimSpace(name)
		if _, isToken := access.TokenInProtocol(name); isToken && r.Header.Get("Origin") != "" {
			return strings.Clone(name) // The socket keeps it.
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
		return refusal.New(refusal.Invalid, "this bridge cannot replace a socket's token; open a new socket")
	}
	// This command has no rejection, so past the rate limit it waits.
	if cmd.overRate {
		if err := c.limiter.Wait(s.ctx); err != nil {
			return err
		}
	}
	caller, err := reauthenticate(s.ctx, s.session.Caller(), cmd.token)
	if err != nil {
		return err
	}
	return s.session.ReplaceCaller(s.ctx, caller)
}
