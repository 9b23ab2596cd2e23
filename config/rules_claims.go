package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/jetbridge/jetbridge/internal/access/auth"
)

// Claims are JSON Pointers to the claims of a token. An empty one stands for its
// default. In the order of the fields, those are /sub, /role, /grants and /aud.
type Claims struct {
	Identity string `setting:"identity"`
	Roles    string `setting:"roles"`
	Grants   string `setting:"grants"`
	Audience string `setting:"audience"`
}

func (l *loader) checkClaims(hasJWTKey bool) {
	j := l.cfg.Auth.JWT
	for _, s := range []struct{ name, pointer string }{
		{"identity", j.Claims.Identity}, {"roles", j.Claims.Roles}, {"grants", j.Claims.Grants}, {"audience", j.Claims.Audience},
	} {
		if key := "auth.jwt.claims." + s.name; s.pointer != "" {
			err := auth.CheckPointer(s.pointer)
			l.require(hasJWTKey, key, needsJWTKey)
			l.require(err == nil, key, "%v", err)
		}
	}
	l.require(j.Claims.Audience == "" || j.Audience != "", "auth.jwt.claims.audience", "needs auth.jwt.audience, the value that this claim must have")

	for i, t := range l.cfg.Topics {
		key := fmt.Sprintf("topics[%d].grant_from_claims", i)
		for n, text := range t.GrantFromClaims {
			l.require(hasJWTKey, key, needsJWTKey)
			l.require(t.Reach == "consented", key, "goes only with reach: consented; set that, or remove it")
			template, err := auth.ParseGrantTemplate(t.Name, text)
			l.require(err == nil, key, "has a bad template; number %d %v", n+1, err)
			l.require(t.Wildcards || !template.IsPattern(), key, "has a pattern, which grants nothing unless the topic has wildcards: true")
		}
	}
}

func (l *loader) checkClaimRules(key string, rules map[string][]string, hasJWTKey bool) {
	for _, pointer := range slices.Sorted(maps.Keys(rules)) {
		err := auth.CheckPointer(pointer)
		l.require(hasJWTKey, key, needsJWTKey)
		l.require(err == nil, key, "has the key %.40q, which %v", pointer, err)
		l.require(len(rules[pointer]) > 0, key, "needs a value, or a list of values, for %.40q", pointer)
	}
}
