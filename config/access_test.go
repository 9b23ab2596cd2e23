package config

import (
	"strings"
	"testing"
)

const (
	aSecret = "a-secret-of-exactly-32-bytes-..."
	aKey    = "a-key-of-16-byte"
	withJWT = "auth: {jwt: {secret: " + aSecret + "}}\n"
)

func TestKeysClaimsAndOriginsLoad(t *testing.T) {
	c := mustLoad(t, `auth: {jwt: {secret: `+aSecret+`}, allowed_origins: ["HTTPS://*.App.example:443/"]}
topics: [{name: issues, reach: consented, grant_from_claims: "{/org_id}"}]`,
		`JETBRIDGE_API_KEYS=[{name: prometheus, key: `+aKey+`, may: [Metrics, inspect]}]`,
		"JETBRIDGE_AUTH_JWT_PREVIOUS_SECRETS="+aSecret+",1", "JETBRIDGE_AUTH_JWT_CLAIMS_ROLES=/cognito:groups")
	jwt := c.Auth.JWT
	if k := c.APIKeys[0]; k.Key != aKey || strings.Join(k.May, " ") != "metrics inspect" || jwt.PreviousSecrets[0] != aSecret+",1" ||
		jwt.Claims != (Claims{Roles: "/cognito:groups"}) || c.Auth.AllowedOrigins[0] != "https://*.app.example" || c.Topics[0].GrantFromClaims[0] != "{/org_id}" {
		t.Errorf("got %+v", c)
	}
}

func TestBadKeysAndClaimsNameTheSettingAndNoSecret(t *testing.T) {
	const key = "{name: a, key: " + aKey + ", may: [read]}"
	for settings, want := range map[string]string{
		"api_keys: [{key: " + aKey + ", may: [read]}]":                                   "api_keys[0] needs a name",
		"api_keys: [{name: a, may: [read]}]":                                             "api_keys[0] needs a key",
		"api_keys: [{name: a, key: short, may: [read]}]":                                 "api_keys[0].key must be at least 16",
		"api_keys: [{name: a, key: " + aKey + "}]":                                       "api_keys[0] needs may",
		"api_keys: [{name: a, key: " + aKey + ", may: [read, admin]}]":                   "number 2 is none",
		"api_keys: [" + key + ", " + key + "]":                                           "api_keys[1].key is the same",
		"api_key: " + aKey + "\napi_keys: [" + key + "]":                                 "api_keys[0].key is the same",
		"auth: {jwt: {previous_secrets: [" + aSecret + "]}}":                             "previous_secrets needs auth.jwt.secret",
		"auth: {jwt: {secret: " + aSecret + ", previous_secrets: [short]}}":              "number 1 must be at least 32",
		"auth: {jwt: {claims: {roles: /roles}}}":                                         "claims.roles needs one of",
		"auth: {jwt: {secret: " + aSecret + ", claims: {roles: a.roles}}}":               "claims.roles must be a JSON Pointer",
		"auth: {jwt: {secret: " + aSecret + ", claims: {audience: /azp}}}":               "needs auth.jwt.audience",
		"auth: {allowed_origins: ['https://*.example']}":                                 "number 1 is not one",
		"auth: {callback: {concurrency: 64}}":                                            "needs auth.callback.url",
		"auth: {callback: {url: 'http://app', concurrency: 0}}":                          "must be from 1",
		"topics: [{name: a, reach: consented, grant_from_claims: ['{/o}']}]":             "grant_from_claims needs one of",
		withJWT + "topics: [{name: a, reach: consented, grant_from_claims: ['{/o}.>']}]": "wildcards: true",
		withJWT + "topics: [{name: a, grant_from_claims: ['{/o}']}]":                     "only with reach: consented",
		withJWT + "topics: [{name: a, reach: consented, grant_from_claims: ['{o}']}]":    "JSON Pointer",
	} {
		_, err := loadText(t, settings)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line ") || strings.Contains(err.Error(), aKey) || strings.Contains(err.Error(), aSecret) {
			t.Errorf("%s: want %q, got %v", settings, want, err)
		}
	}
}

// A placeholder can be long enough to pass for a secret, and anyone who guesses it could sign tokens.
func TestAPreviousSecretThatNamesAVariableIsRefused(t *testing.T) {
	const placeholder = "${THE_PREVIOUS_SECRET_FOR_SIGNING_TOKENS}"
	for _, value := range []string{"'" + placeholder + "'", "[" + aSecret + ", '" + placeholder + "']"} {
		_, err := loadText(t, "auth: {jwt: {secret: "+aSecret+", previous_secrets: "+value+"}}")
		wantError(t, err, "line 1", "auth.jwt.previous_secrets names a variable")
	}
}
