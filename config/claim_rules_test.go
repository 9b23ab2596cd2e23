package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func loadJWT(t *testing.T, members string, environ ...string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "jetbridge.yaml")
	if err := os.WriteFile(path, []byte("auth: {jwt: {"+members+"}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	return load(path, environ)
}

const fromProvider = "jwks_url: https://id.test/keys, issuer: id, audience: bridge, "

func TestClaimRulesComeFromTheFileOrTheEnvironment(t *testing.T) {
	cfg, err := loadJWT(t, fromProvider+`require: {/aal: aal2, /a/b: ["x,y", 007, True]}, refuse: {/replaced: x}`, "JETBRIDGE_AUTH_JWT_REFUSE={/sts: pending}")
	if err != nil {
		t.Fatal(err)
	}
	got := []map[string][]string{cfg.Auth.JWT.Require, cfg.Auth.JWT.Refuse}
	if want := []map[string][]string{{"/aal": {"aal2"}, "/a/b": {"x,y", "007", "True"}}, {"/sts": {"pending"}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestTokenRulesThatWouldNotProtectAreRefused(t *testing.T) {
	for members, want := range map[string]string{
		fromProvider + "refuse: {sts: pending}":                       `auth.jwt.refuse has the key "sts", which must be a JSON Pointer`,
		fromProvider + "refuse: {/sts: }":                             "auth.jwt.refuse must give each key a value",
		fromProvider + "refuse: {/sts: {a: b}}":                       "auth.jwt.refuse must give each key a value",
		fromProvider + "refuse: {/sts: []}":                           "auth.jwt.refuse must give each key",
		fromProvider + `refuse: {/sts: "${STS}"}`:                     "auth.jwt.refuse names a variable",
		fromProvider + "require: aal2":                                "auth.jwt.require must give each key a value",
		fromProvider + "claims: {roles: /user_metadata/roles}":        "auth.jwt.claims.roles points into user_metadata, which users can edit",
		"require: {/aal: aal2}":                                       "auth.jwt.require needs one of",
		"jwks_url: http://id.test/keys, issuer: id, audience: bridge": "auth.jwt.jwks_url must start with https://",
	} {
		if _, err := loadJWT(t, members); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 1") {
			t.Errorf("%s: want %q, got %v", members, want, err)
		}
	}
}
