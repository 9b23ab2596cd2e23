package ws

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// chooseProtocol returns the subprotocol that the handshake selects, or "" for none.
func chooseProtocol(r *http.Request) string {
	offered := strings.Join(r.Header["Sec-Websocket-Protocol"], ",")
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

// identify checks the handshake's origin, and asks Options.Authenticate who sent it.
func (s *socket) identify(r *http.Request) (_ bridge.Caller, err error) {
	defer s.handler.bridge.Guard().Recover("Authenticate or CheckOrigin", &err)
	if !s.handler.opts.CheckOrigin(r) {
		return bridge.Caller{}, refusal.New(refusal.BadOrigin, "this origin is not allowed")
	}
	return wire.Authenticate(s.handler.bridge, r.WithContext(requestContext{s.ctx, r.Context()}), s.handler.opts.Authenticate)
}

// handshakeRefusal returns what a client that was not admitted is told. Kiosk's listener sends
// the same Authorization header whenever it is told to reconnect. So in the Kiosk framing, an expired
// token in that header is refused as unauthorized, which tells the client not to reconnect.
func (s *socket) handshakeRefusal(r *http.Request, err error) *refusal.Error {
	why := refusal.From(err)
	scheme, _, _ := strings.Cut(strings.ToLower(r.Header.Get("Authorization")), " ")
	if s.kiosk && why.Code == refusal.Expired && (scheme == "bearer" || scheme == "dpop") {
		return refusal.New(refusal.Unauthorized, "%s", why.Reason)
	}
	return why
}

// tokenText matches what an Authorization header can carry.
var tokenText = regexp.MustCompile(`^[ -~]+$`)

// authenticate carries out the command that replaces the socket's token.
func (c *commands) authenticate(cmd pendingCommand) error {
	s := c.socket
	if s.handler.opts.Reauthenticate == nil {
		return refusal.New(refusal.Invalid, "this bridge cannot replace a socket's token; open a new socket")
	}
	// The protocol has no message that rejects this command, so over the rate limit it waits instead.
	if cmd.overRate {
		if err := c.limiter.Wait(s.ctx); err != nil {
			return err
		}
	}
	caller, err := s.reauthenticate(cmd.token)
	if err != nil {
		return err
	}
	return s.session.ReplaceCaller(s.ctx, caller)
}

func (s *socket) reauthenticate(token string) (_ bridge.Caller, err error) {
	defer s.handler.bridge.Guard().Recover("Reauthenticate", &err)
	return s.handler.opts.Reauthenticate(s.ctx, s.session.Caller(), token)
}
