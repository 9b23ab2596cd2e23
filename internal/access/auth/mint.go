package auth

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Claims are what [Mint] puts in a token.
type Claims struct {
	Identity string
	Roles    []string
	// Grants are each topic or topic:subject.
	Grants []string
	TTL    time.Duration
	// Extra, unless empty, is a JSON object of further claims.
	Extra string
}

// Mint signs a token for a Gate with the same options. It does not check the token against
// opts.Require and opts.Refuse.
func Mint(opts JWTOptions, c Claims) (string, error) {
	switch {
	case opts.Secret == "":
		return "", errors.New("minting a token needs auth.jwt.secret")
	case opts.RequireDPoP:
		return "", errors.New("auth.jwt.require_dpop is on, so the bridge would refuse a token that is bound to no key")
	case c.TTL < time.Second:
		return "", errors.New("the token's lifetime must be at least 1s")
	}
	if err := cmp.Or(checkSecret("auth.jwt.secret", opts.Secret), access.CheckIdentity(c.Identity), checkGrants(c.Grants)); err != nil {
		return "", err
	}
	payload, err := c.encode(opts)
	if err != nil {
		return "", err
	}
	header := jws.NewHeaders()
	if err := header.Set(jws.TypeKey, "JWT"); err != nil {
		return "", err
	}
	signed, err := jws.Sign(payload, jws.WithKey(jwa.HS256(), []byte(opts.Secret), jws.WithProtectedHeaders(header)))
	return string(signed), err
}

// encode puts each claim where the options say that it is read.
func (c Claims) encode(opts JWTOptions) (jsontext.Value, error) {
	payload := jsontext.Value("{}")
	if c.Extra != "" {
		if payload = jsontext.Value(c.Extra); payload.Kind() != '{' || !payload.IsValid() {
			return nil, errors.New(`the further claims must be a JSON object, such as {"org_id":"acme"}`)
		}
	}
	var roles any = c.Roles
	if len(c.Roles) == 1 {
		roles = c.Roles[0]
	}
	now, pointers := time.Now(), opts.Claims.withDefaults()
	for _, claim := range []struct {
		pointer string
		value   any
		given   bool
	}{
		{pointers.Identity, c.Identity, true}, {pointers.Roles, roles, len(c.Roles) > 0}, {pointers.Grants, c.Grants, len(c.Grants) > 0},
		{"/iss", opts.Issuer, opts.Issuer != ""}, {pointers.Audience, opts.Audience, opts.Audience != ""},
		{"/iat", now.Unix(), true}, {"/exp", now.Add(c.TTL).Unix(), true},
	} {
		if !claim.given {
			continue
		}
		var err error
		if payload, err = insert(payload, slices.Collect(jsontext.Pointer(claim.pointer).Tokens()), claim.value); err != nil {
			return nil, fmt.Errorf("cannot set the claim %s: %w", claim.pointer, err)
		}
	}
	return payload, nil
}

// insert returns the JSON object with the value added at the path. It creates the objects on the way.
func insert(object jsontext.Value, path []string, value any) (jsontext.Value, error) {
	fields := map[string]jsontext.Value{}
	if object != nil && (len(path) == 0 || object.Kind() != '{' || json.Unmarshal(object, &fields) != nil) {
		return nil, errors.New("another claim is in its place")
	}
	if len(path) == 0 {
		return json.Marshal(value)
	}
	var err error
	if fields[path[0]], err = insert(fields[path[0]], path[1:], value); err != nil {
		return nil, err
	}
	return json.Marshal(fields, json.Deterministic(true))
}

func checkGrants(grants []string) error {
	for _, grant := range grants {
		topic, subj, narrowed := strings.Cut(grant, ":")
		err := subject.CheckTopic(topic)
		if err == nil && narrowed {
			err = subject.CheckPattern(subj)
		}
		if err != nil {
			return fmt.Errorf("the grant %.60q is not topic or topic:subject: %w", grant, err)
		}
	}
	return nil
}
