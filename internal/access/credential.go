package access

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Credential is what the sidecar keeps of a login. It holds no token text, and does not change.
type Credential struct {
	// Roles are the caller's roles in addition to [Caller.Role].
	Roles []string
	// Grants are each "topic", "topic:subject" or "topic:pattern".
	Grants []string
	// Unfilled lists the missing or unusable claims that kept a template of grant_from_claims from making a grant.
	Unfilled []UnfilledClaim
	// Info is what presence shows.
	Info Info
	// Operator is true for an API key with the right to read. It may read every event of every topic.
	Operator bool
	// Presented is when the token arrived, or when the app was first asked about the login.
	Presented time.Time

	// IsToken is true for a JWT, which needs no confirmation by the app.
	IsToken bool
	// IssuedAt is a token's iat in seconds, or 0 if it has none.
	IssuedAt int64
	// Signer is nil unless the token's key can be withdrawn while the bridge runs.
	Signer Signer

	// AskedAt is when the app was asked for the answer that gave these roles and grants.
	AskedAt time.Time
	// Login is what the app is asked about. It is nil for a JWT.
	Login *Login
}

// Signer is the key that signed a token.
type Signer interface {
	// Confirm refuses the token if its key is no longer published. The answer may be as old as maxAge.
	Confirm(ctx context.Context, maxAge time.Duration) error
}

// UnfilledClaim is a claim that a topic's grant_from_claims names, and that a token could not supply.
type UnfilledClaim struct {
	Topic, Pointer string
	// Present is true if the token has the claim, but none of its values can be part of a subject.
	Present bool
}

// explainUnfilled says which claims the templates of a topic lacked, if any. It quotes no value.
func (c *Credential) explainUnfilled(topic string) string {
	var causes []string
	for _, claim := range c.Unfilled {
		switch {
		case claim.Topic != topic:
		case claim.Present:
			causes = append(causes, "the token's claim "+claim.Pointer+", which grant_from_claims needs, has no value that is one token of a subject")
		default:
			causes = append(causes, "the token lacks the claim "+claim.Pointer+", which grant_from_claims needs")
		}
	}
	return strings.Join(causes, "; ")
}

// Login is what the app needs of a request to know its user.
type Login struct {
	Cookie, Authorization       string
	Host, Origin, RemoteAddress string
}

// noCredential is used for anonymous callers, and for those that an embedding Go program authenticated.
var noCredential Credential

func (c Caller) credential() *Credential {
	if cred, ok := c.Credential.(*Credential); ok {
		return cred
	}
	return &noCredential
}

func (c Caller) hasRole(role string) bool {
	return c.Role == role || slices.Contains(c.credential().Roles, role)
}

// grantsOn ranges over the credential's own grants of a topic. "topic:", with an empty subject, grants nothing.
func (c *Credential) grantsOn(t *catalog.Topic) iter.Seq[subject.Filter] {
	return func(yield func(subject.Filter) bool) {
		for _, grant := range c.Grants {
			topic, subject, hasSubject := strings.Cut(grant, ":")
			if topic == t.Name && (!hasSubject || subject != "") && !yield(t.Filter(subject)) {
				return
			}
		}
	}
}

// carries reports whether one of the credential's own grants covers a filter of a topic.
func (c *Credential) carries(t *catalog.Topic, f subject.Filter) bool {
	for grant := range c.grantsOn(t) {
		if grant.Covers(f) {
			return true
		}
	}
	return false
}

// newerThan reports whether the credential's grants date from after the revocation.
func (c *Credential) newerThan(r Revocation) bool {
	if !c.IsToken {
		// Both times are this process's, so no other clock can make a stale answer pass.
		return c.AskedAt.After(r.Learned)
	}
	// A token that reached this bridge before the revocation is older, whatever its issuer's clock said.
	return c.IssuedAt > r.At.Unix() && (c.Presented.After(r.At) || c.Presented.After(r.Learned))
}

// lifts reports whether the credential undoes all the revocations. It must be newer
// than each, and grant again what that one took away.
func (c *Credential) lifts(t *catalog.Topic, revoked []Revocation) bool {
	if len(revoked) == 0 {
		return true
	}
	if slices.ContainsFunc(revoked, func(r Revocation) bool { return !c.newerThan(r) }) {
		return false
	}
	// There can be thousands of grants and of revocations, too many to compare in pairs.
	var carried subject.Set
	for grant := range c.grantsOn(t) {
		carried.Add(grant)
	}
	return !slices.ContainsFunc(revoked, func(r Revocation) bool { return !carried.Covers(r.Filter) })
}

// CheckRevoked refuses a caller whose credential is void because the whole identity was revoked.
func CheckRevoked(store Store, c Caller) error {
	cred := c.credential()
	_, revoked := lookup(store, c.Identity, subject.Filter{})
	for _, r := range revoked {
		switch {
		case !cred.IsToken:
			if !cred.Presented.After(r.Learned) {
				return refusal.New(refusal.Revoked, "this identity's access was revoked")
			}
		case cred.IssuedAt == 0:
			return refusal.New(refusal.Revoked, "this identity's tokens were revoked, and a token without iat never counts as newer")
		case !cred.newerThan(r):
			return refusal.New(refusal.Revoked, "the token was revoked; only one issued in a later second is accepted")
		}
	}
	return nil
}

func lookup(store Store, identity string, f subject.Filter) (granted []subject.Filter, revoked []Revocation) {
	if store == nil {
		return nil, nil
	}
	return store.Lookup(identity, f)
}
