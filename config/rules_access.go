package config

import (
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/access/auth"
)

func (l *loader) checkAuth() {
	a := &l.cfg.Auth
	a.AllowedOrigins = slices.Clone(a.AllowedOrigins)
	for i, origin := range a.AllowedOrigins {
		var ok bool
		a.AllowedOrigins[i], ok = auth.ParseAllowedOrigin(origin)
		l.require(ok, "auth.allowed_origins", "must list origins such as https://app.example, with no path, or https://*.app.example; number %d is not one", i+1)
	}
	l.require(a.RecheckEvery > 0 && a.RecheckEvery <= 30*time.Second, "auth.recheck_every", "must be above zero and at most 30s")

	l.require(a.Callback.URL == "" || isHTTP(a.Callback.URL), "auth.callback.url", "must be an address such as http://127.0.0.1:3000/realtime/auth")
	l.require(a.Callback.URL != "" || !l.isGiven("auth.callback.timeout"), "auth.callback.timeout", "needs auth.callback.url")
	l.require(a.Callback.Timeout > 0, "auth.callback.timeout", "must be above zero")
	l.require(a.Callback.URL != "" || !l.isGiven("auth.callback.concurrency"), "auth.callback.concurrency", "needs auth.callback.url")
	l.require(a.Callback.Concurrency > 0 && a.Callback.Concurrency <= 10_000, "auth.callback.concurrency", "must be from 1 to 10000")
	l.checkJWT()
}

const needsJWTKey = "needs one of auth.jwt.secret, auth.jwt.public_key_file and auth.jwt.jwks_url"

func (l *loader) checkJWT() {
	j := l.cfg.Auth.JWT
	keySetting := ""
	for _, s := range []struct{ key, value string }{
		{"auth.jwt.secret", j.Secret}, {"auth.jwt.public_key_file", j.PublicKeyFile}, {"auth.jwt.jwks_url", j.JWKSURL},
	} {
		if s.value != "" {
			l.require(keySetting == "", s.key, "does not go with %s; keep one source of keys", keySetting)
			keySetting = s.key
		}
	}
	l.require(keySetting != "" || j.Issuer == "", "auth.jwt.issuer", needsJWTKey)
	l.require(keySetting != "" || j.Audience == "", "auth.jwt.audience", needsJWTKey)
	l.require(keySetting != "" || !j.RequireDPoP, "auth.jwt.require_dpop", needsJWTKey)

	if j.Secret != "" {
		err := auth.CheckSecret(j.Secret)
		l.require(err == nil, "auth.jwt.secret", "%v", err)
	}
	for i, secret := range j.PreviousSecrets {
		err := auth.CheckSecret(secret)
		l.require(j.Secret != "", "auth.jwt.previous_secrets", "needs auth.jwt.secret")
		l.require(err == nil, "auth.jwt.previous_secrets", "has a bad secret; number %d %v", i+1, err)
	}
	l.checkClaims(keySetting != "")
	l.checkClaimRules("auth.jwt.require", j.Require, keySetting != "")
	l.checkClaimRules("auth.jwt.refuse", j.Refuse, keySetting != "")
	l.requireFile("auth.jwt.public_key_file", j.PublicKeyFile)
	if j.JWKSURL != "" {
		err := auth.CheckJWKSURL(j.JWKSURL)
		l.require(err == nil, "auth.jwt.jwks_url", "%v", err)
		l.require(j.Issuer != "" && j.Audience != "", "auth.jwt.jwks_url",
			"needs auth.jwt.issuer and auth.jwt.audience, as a provider signs tokens for other apps too")
	}
}
