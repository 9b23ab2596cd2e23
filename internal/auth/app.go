package auth

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/port"
)

// App returns the callback as the access rule uses it, or nil if there is none.
func (g *Gate) App() access.App {
	if g.callback == nil {
		return nil
	}
	return g.callback
}

// Confirm implements [access.App].
func (c *callback) Confirm(ctx context.Context, caller access.Caller) (access.Caller, error) {
	was := caller.Credential.(*access.Credential)
	l := login{was.Cookie, was.Authorization}
	who, asked, err := c.connect(ctx, l)
	switch {
	case err != nil:
		return caller, err
	case who == nil:
		return caller, errNotSignedIn
	}
	return who.caller(l, was.Presented, asked), nil
}

// Allow implements [access.App]. The holder of a token may come from any origin, so
// its credential has no cookie to pass on.
func (c *callback) Allow(ctx context.Context, caller access.Caller, f port.Filter) (bool, error) {
	cred := caller.Credential.(*access.Credential)
	return c.subscribe(ctx, login{cred.Cookie, cred.Authorization}, caller.Identity, f)
}

func (u *user) caller(l login, presented, asked time.Time) access.Caller {
	return access.Caller{Identity: u.Identity, Role: u.Role, Credential: &access.Credential{
		Grants: u.Grants, Presented: presented, Asked: asked, Cookie: l.cookie, Authorization: l.authorization,
	}}
}
