package access

import (
	"context"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// asksApp reports whether only the app can tell that the caller is still signed in.
func (g *Guard) asksApp(c Caller) bool {
	return c.Identity != "" && g.opts.App != nil && !c.credential().IsToken
}

// Confirm returns the caller as they are now, or refuses one whose credential no longer holds.
func (g *Guard) Confirm(ctx context.Context, c Caller) (Caller, error) {
	if err := CheckRevoked(g.opts.Store, c); err != nil {
		return c, err
	}
	if signer := c.credential().Signer; signer != nil {
		// With half the interval, keys that were fetched for the last recheck are too old for this one.
		if err := signer.Confirm(ctx, g.opts.RecheckEvery/2); err != nil {
			return c, err
		}
	}
	if g.asksApp(c) {
		latest, err := g.appConfirms(ctx, c)
		if err != nil {
			return c, err
		}
		if latest.Identity != c.Identity {
			return c, refusal.New(refusal.Unauthorized, "the credential now belongs to another identity")
		}
		c = latest
	}
	if !c.Expires.IsZero() && !c.Expires.After(time.Now()) {
		return c, ErrExpired
	}
	return c, nil
}

// decide applies the topic's reach, with no I/O. If undecided is true, only askApp can
// tell. Otherwise err is nil if the caller may have the permit.
func (g *Guard) decide(c Caller, p *Permit) (undecided bool, err error) {
	t, cred := p.Topic, c.credential()
	switch {
	case t.Reach == catalog.Published, cred.Operator:
	case c.Identity == "":
		return false, forbid(t, "is not open to anonymous readers")
	case t.OwnedBySubject:
		if p.Filter.Subject != c.Identity {
			return false, forbid(t, "lets each identity read only its own subject")
		}
	case t.Reach == catalog.Role:
		if !slices.ContainsFunc(t.Roles, c.hasRole) {
			return false, forbid(t, "needs another role")
		}
	case t.Reach == catalog.Consented:
		stored, revoked := lookup(g.opts.Store, c.Identity, p.Filter)
		// A stored pattern grants nothing once the topic's wildcards are switched off.
		granted := slices.ContainsFunc(stored, func(f subject.Filter) bool { return t.Wildcards || !f.Pattern })
		switch {
		case (granted || cred.carries(t, p.Filter)) && cred.lifts(t, revoked):
		case g.opts.App != nil:
			return true, nil
		default:
			return false, noGrant(cred, p, revoked)
		}
	}
	// A principal topic with audiences has no case: any identity may read it, and MaySee picks its events.
	return false, nil
}

// askApp asks whether a caller whose grants do not suffice may read a consented topic. The app's yes
// outweighs only the revocations that were known here before it was asked.
func (g *Guard) askApp(ctx context.Context, c Caller, p *Permit) error {
	askedAt := time.Now()
	allowed, err := g.appAllows(ctx, c, p.Filter)
	if err != nil {
		return err
	}
	_, revoked := lookup(g.opts.Store, c.Identity, p.Filter)
	if allowed && !slices.ContainsFunc(revoked, func(r Revocation) bool { return !askedAt.After(r.Learned) }) {
		return nil
	}
	return noGrant(c.credential(), p, revoked)
}

// noGrant returns the refusal of a permit on a consented topic, with the likely cause.
func noGrant(cred *Credential, p *Permit, revoked []Revocation) error {
	if len(revoked) > 0 && cred.IsToken && cred.IssuedAt == 0 && cred.carries(p.Topic, p.Filter) {
		return refusal.New(refusal.Forbidden, "the grant was revoked, and a token without iat never counts as newer")
	}
	why := forbid(p.Topic, "needs a grant that covers this subscription")
	if len(revoked) > 0 {
		why.Detail = "access to " + revoked[0].Filter.Target() + " was revoked"
	} else {
		why.Detail = cred.explainUnfilled(p.Topic.Name)
	}
	return why
}

func forbid(t *catalog.Topic, reason string) *refusal.Error {
	return refusal.New(refusal.Forbidden, "topic %s %s", t.Name, reason)
}
