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

// MaxRechecks returns how many of the callback's requests in progress may be rechecks.
// The rest are kept for new clients.
func (g *Gate) MaxRechecks() int {
	if g.callback == nil {
		return 0
	}
	all := g.callback.Concurrency
	return max(1, all/2, all-16)
}

// Confirm implements [access.App].
func (c *callback) Confirm(ctx context.Context, caller access.Caller) (access.Caller, error) {
	was := caller.Credential.(*access.Credential)
	who, asked, err := c.connect(ctx, was.Login)
	switch {
	case err != nil:
		return caller, err
	case who == nil:
		return caller, errNotSignedIn
	}
	return who.caller(was.Login, was.Presented, asked), nil
}

// Allow implements [access.App]. The holder of a token may come from any origin, so
// its credential has no cookie to pass on.
func (c *callback) Allow(ctx context.Context, caller access.Caller, f port.Filter) (bool, error) {
	cred := caller.Credential.(*access.Credential)
	return c.subscribe(ctx, cred.Login, caller.Identity, f)
}

func (u *user) caller(l *access.Login, presented, asked time.Time) access.Caller {
	return access.Caller{Identity: u.Identity, Credential: &access.Credential{
		Roles: u.Roles, Grants: u.Grants, Info: access.NewInfo(u.Info), Presented: presented, Asked: asked, Login: l,
	}}
}
