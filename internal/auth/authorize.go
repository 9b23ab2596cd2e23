package auth

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/port"
)

// credential is what a socket keeps of its login, so it holds no token text.
type credential struct {
	grants []string
	// opened is when the token was presented, or the callback first asked.
	opened time.Time
	// issued is a token's iat in seconds, or 0 if it has none.
	issued int64
	// session is nil for a token.
	session *session
}

// session is a login that the callback judges.
type session struct {
	login
	// asked is when the callback was asked for the credential's grants.
	asked time.Time
	// unconfirmed holds until the Confirm that follows Authenticate at once, and
	// for which the answer in hand will do.
	unconfirmed atomic.Bool
}

// carries reports whether the credential itself grants the subject, or the
// whole topic if subject is empty.
func (c *credential) carries(topic, subject string) bool {
	return slices.ContainsFunc(c.grants, func(grant string) bool {
		t, s, narrowed := strings.Cut(grant, ":")
		return t == topic && (!narrowed || s != "" && s == subject)
	})
}

// newer reports whether the credential's grants date from after the revocation.
func (c *credential) newer(r Revocation) bool {
	if c.session != nil {
		// Both times are this process's, so no other clock can make a stale answer pass.
		return c.session.asked.After(r.Learned)
	}
	// A token that was here before the revocation is older, whatever its issuer's clock said.
	return c.issued > r.At.Unix() && (c.opened.After(r.At) || c.opened.After(r.Learned))
}

// lifts reports whether the credential undoes all the revocations.
func (c *credential) lifts(topic string, revoked []Revocation) bool {
	return !slices.ContainsFunc(revoked, func(r Revocation) bool {
		return !c.newer(r) || !c.carries(topic, r.Subject)
	})
}

// checkRevoked refuses a credential that a revocation of the whole identity voids.
func (g *Gate) checkRevoked(identity string, c *credential) error {
	_, revoked := g.store.Standing(identity, "", "")
	for _, r := range revoked {
		switch {
		case c.session != nil:
			if !c.opened.After(r.Learned) {
				return port.Refuse(port.Revoked, "this identity's access was revoked")
			}
		case c.issued == 0:
			return port.Refuse(port.Revoked, "this identity's tokens were revoked, and a token without iat never counts as newer")
		case !c.newer(r):
			return port.Refuse(port.Revoked, "the token was revoked; only one issued in a later second is accepted")
		}
	}
	return nil
}

// Confirm implements [bridge.Authorizer].
func (g *Gate) Confirm(ctx context.Context, c bridge.Caller) (bridge.Caller, error) {
	cred, ok := c.Credential.(*credential)
	if !ok {
		return bridge.Caller{}, errNoCredential
	}
	if err := g.checkRevoked(c.Identity, cred); err != nil {
		return bridge.Caller{}, err
	}
	if cred.session == nil || cred.session.unconfirmed.Swap(false) {
		return c, nil
	}
	who, asked, err := g.callback.connect(ctx, cred.session.login)
	switch {
	case err != nil:
		return bridge.Caller{}, err
	case who == nil:
		return bridge.Caller{}, errNotSignedIn
	case who.Identity != c.Identity:
		return bridge.Caller{}, unauthorized("the session now belongs to another identity")
	}
	c.Role = who.Role
	c.Credential = &credential{grants: who.Grants, opened: cred.opened, session: &session{login: cred.session.login, asked: asked}}
	return c, nil
}

// Allow implements [bridge.Authorizer]. Where the caller needs to know why not,
// the error is a Forbidden refusal.
func (g *Gate) Allow(ctx context.Context, c bridge.Caller, topic, subject string) (bool, error) {
	cred, ok := c.Credential.(*credential)
	if !ok {
		return false, nil
	}
	granted, revoked := g.store.Standing(c.Identity, topic, subject)
	if (granted || cred.carries(topic, subject)) && cred.lifts(topic, revoked) {
		return true, nil
	}
	if g.callback != nil {
		// A token's holder comes from any origin, so their cookies are never passed on.
		var l login
		if cred.session != nil {
			l = cred.session.login
		}
		allow, asked, err := g.callback.subscribe(ctx, l, c.Identity, topic, subject)
		if err != nil {
			return false, err
		}
		_, revoked = g.store.Standing(c.Identity, topic, subject)
		if allow && !slices.ContainsFunc(revoked, func(r Revocation) bool { return !asked.After(r.Learned) }) {
			return true, nil
		}
	}
	if len(revoked) > 0 && cred.session == nil && cred.issued == 0 && cred.carries(topic, subject) {
		return false, port.Refuse(port.Forbidden, "the grant was revoked, and a token without iat never counts as newer")
	}
	return false, nil
}

// Spares reports whether the revocations of a topic's subject (or, with no topic,
// of the identity) leave the caller alone, as one that arrives late may. It does
// not block.
func (g *Gate) Spares(c bridge.Caller, topic, subject string) bool {
	cred, ok := c.Credential.(*credential)
	if !ok {
		return false
	}
	if topic == "" {
		return g.checkRevoked(c.Identity, cred) == nil
	}
	_, revoked := g.store.Standing(c.Identity, topic, subject)
	return cred.lifts(topic, revoked)
}
