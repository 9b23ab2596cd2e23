package config

import (
	"cmp"
	"fmt"
	"time"

	"github.com/jetbridge/jetbridge/internal/access/auth"
	"github.com/jetbridge/jetbridge/internal/catalog"
)

func (l *loader) checkAuth() {
	a := &l.cfg.Auth
	for i, origin := range a.AllowedOrigins {
		var ok bool
		a.AllowedOrigins[i], ok = auth.ParseAllowedOrigin(origin)
		l.require(ok, "auth.allowed_origins", "must list origins such as https://app.example, with no path, or https://*.app.example; number %d is not one", i+1)
	}
	l.require(a.RecheckEvery > 0 && a.RecheckEvery <= 30*time.Second, "auth.recheck_every", "must be above zero and at most 30s")

	l.require(a.Callback.URL == "" || isHTTP(a.Callback.URL), "auth.callback.url", "must be an address such as http://127.0.0.1:3000/realtime/auth")
	l.require(a.Callback.URL != "" || !l.has("auth.callback.timeout"), "auth.callback.timeout", "needs auth.callback.url")
	l.require(a.Callback.Timeout > 0, "auth.callback.timeout", "must be above zero")
	l.require(a.Callback.URL != "" || !l.has("auth.callback.concurrency"), "auth.callback.concurrency", "needs auth.callback.url")
	l.require(a.Callback.Concurrency > 0 && a.Callback.Concurrency <= 10_000, "auth.callback.concurrency", "must be from 1 to 10000")
	l.checkJWT()
}

const needsJWTKey = "needs one of auth.jwt.secret, auth.jwt.public_key_file and auth.jwt.jwks_url"

func (l *loader) checkJWT() {
	j := l.cfg.Auth.JWT
	source := ""
	for _, s := range []struct{ key, value string }{
		{"auth.jwt.secret", j.Secret}, {"auth.jwt.public_key_file", j.PublicKeyFile}, {"auth.jwt.jwks_url", j.JWKSURL},
	} {
		if s.value != "" {
			l.require(source == "", s.key, "does not go with %s; keep one source of keys", source)
			source = s.key
		}
	}
	l.require(source != "" || j.Issuer == "", "auth.jwt.issuer", needsJWTKey)
	l.require(source != "" || j.Audience == "", "auth.jwt.audience", needsJWTKey)
	l.require(source != "" || !j.RequireDPoP, "auth.jwt.require_dpop", needsJWTKey)

	if j.Secret != "" {
		err := auth.CheckSecret(j.Secret)
		l.require(err == nil, "auth.jwt.secret", "%v", err)
	}
	if j.PreviousSecrets != nil {
		for i, secret := range *j.PreviousSecrets {
			err := auth.CheckSecret(secret)
			l.require(j.Secret != "", "auth.jwt.previous_secrets", "needs auth.jwt.secret")
			l.require(err == nil, "auth.jwt.previous_secrets", "has a bad secret; number %d %v", i+1, err)
		}
	}
	l.checkClaims(source != "")
	l.requireFile("auth.jwt.public_key_file", j.PublicKeyFile)
	if j.JWKSURL != "" {
		l.require(isHTTP(j.JWKSURL), "auth.jwt.jwks_url", "must be an address such as https://login.example/.well-known/jwks.json")
		l.require(j.Issuer != "" && j.Audience != "", "auth.jwt.jwks_url",
			"needs auth.jwt.issuer and auth.jwt.audience, as a provider signs tokens for other apps too")
	}
}

func (l *loader) checkTopics() {
	a := l.cfg.Auth
	onlyAnonymous := a.Anonymous && cmp.Or(a.JWT.Secret, a.JWT.PublicKeyFile, a.JWT.JWKSURL, a.Callback.URL) == ""
	declared := map[string]bool{}
	for i := range l.cfg.Topics {
		t, key := &l.cfg.Topics[i], fmt.Sprintf("topics[%d]", i)
		l.require(t.Name != "", key, "needs a name")
		l.require(!declared[t.Name], key+".name", "declares %s a second time; keep one", t.Name)
		declared[t.Name] = true

		l.checkTopic(t, key)
		if onlyAnonymous && t.Presence {
			l.warn(key, "(%s) has presence, but anonymous callers only watch; add auth.jwt or auth.callback", t.Name)
		}
		if onlyAnonymous && t.Reach != "published" {
			l.warn(key, "(%s) has no possible reader: its reach is %s, and all callers are anonymous; set reach: published, or add auth.jwt or auth.callback", t.Name, t.Reach)
		}
	}
}

func (l *loader) checkTopic(t *Topic, key string) {
	t.Reach = cmp.Or(t.Reach, "principal")
	declared := catalog.Topic{
		Name: t.Name, NATSSubject: t.NATSSubject, Reach: catalog.Reach(t.Reach), OwnedBySubject: t.Owner == "subject", Roles: t.Roles,
		Types: t.Types, PayloadSchema: t.PayloadSchema, State: t.State, Presence: t.Presence, Lenient: t.Lenient, Wildcards: t.Wildcards,
	}
	if t.Reach == "principal" {
		t.Owner = cmp.Or(t.Owner, "header")
		l.require(t.Owner == "header" || t.Owner == "subject", key+".owner", "must be header or subject")
	} else {
		l.require(t.Owner == "", key+".owner", "goes only with reach: principal; remove one of them")
	}
	l.require(!t.Presence || t.Table == nil, key+".presence", "does not go with table, as the bridge writes the topic's messages; remove one of them")
	for field, problem := range declared.Problems {
		l.require(false, key+"."+field, "%s", problem)
	}
}
