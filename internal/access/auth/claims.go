package auth

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ClaimPointers are JSON Pointers to the claims that providers name differently.
// An empty one takes its default: /sub, /role, /grants and /aud.
type ClaimPointers struct {
	Identity, Roles, Grants, Audience string
}

func (p ClaimPointers) withDefaults() ClaimPointers {
	return ClaimPointers{
		Identity: cmp.Or(p.Identity, "/sub"), Roles: cmp.Or(p.Roles, "/role"),
		Grants: cmp.Or(p.Grants, "/grants"), Audience: cmp.Or(p.Audience, "/aud"),
	}
}

// CheckPointer reports why text is not a JSON Pointer to a claim that can be trusted.
func CheckPointer(text string) error {
	if text == "" || !jsontext.Pointer(text).IsValid() {
		return errors.New("must be a JSON Pointer such as /realm_access/roles; inside a name, write / as ~1 and ~ as ~0")
	}
	// Supabase and Auth0 use the first name, and Clerk the second.
	for name := range jsontext.Pointer(text).Tokens() {
		if name == "user_metadata" || name == "unsafe_metadata" {
			return fmt.Errorf("points into %s, which users can edit; use a claim that only your server sets, such as app_metadata", name)
		}
	}
	return nil
}

// claimSet is a JSON object whose values are not decoded until they are needed. So
// a claim that the bridge does not read cannot fail, whatever it holds.
type claimSet map[string]claim

// claim is one JSON value. The zero claim is absent.
type claim struct {
	text jsontext.Value
	// repeated is set if the object has the name twice. The claim then has no type.
	repeated bool
}

// UnmarshalJSON implements [json.Unmarshaler]. It runs again for a repeated name.
func (c *claim) UnmarshalJSON(text []byte) error {
	c.text, c.repeated = jsontext.Value(text).Clone(), c.text != nil
	return nil
}

// lenient lets decoding accept repeated names, and invalid Unicode such as text that was cut inside an emoji.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func parseClaimSet(text []byte) (set claimSet, ok bool) {
	ok = json.Unmarshal(text, &set, lenient) == nil && set != nil
	return set, ok
}

// at returns the claim that a JSON Pointer names. Whatever is inside a repeated claim is repeated too.
func (s claimSet) at(pointer string) claim {
	var c claim
	for name := range jsontext.Pointer(pointer).Tokens() {
		switch c.kind() {
		case '{':
			s, _ = parseClaimSet(c.text)
		case '[':
			s = claimSet{}
			for i, element := range c.elements() {
				s[strconv.Itoa(i)] = element
			}
		}
		if c, s = s[name], nil; c.repeated {
			break
		}
	}
	return c
}

func (c claim) kind() jsontext.Kind {
	if c.repeated {
		return jsontext.KindInvalid
	}
	return c.text.Kind()
}

// absent reports whether the claim is missing or null.
func (c claim) absent() bool { return c.text == nil || c.kind() == 'n' }

// asString decodes strictly. Replacing bad UTF-8 would make different names equal.
func (c claim) asString() (s string, ok bool) {
	ok = c.kind() == '"' && json.Unmarshal(c.text, &s) == nil
	return s, ok
}

// elements returns the elements of an array, or else the claim itself.
func (c claim) elements() (list []claim) {
	if c.kind() != '[' || json.Unmarshal(c.text, &list, lenient) != nil {
		return []claim{c}
	}
	return list
}

// asStrings returns a string, or the strings in an array. It skips any other value.
func (c claim) asStrings() (list []string) {
	for _, element := range c.elements() {
		if s, ok := element.asString(); ok {
			list = append(list, s)
		}
	}
	return list
}

// decode reads the claim at the pointer into v, unless it is absent.
func (s claimSet) decode(pointer string, v any) error {
	switch c := s.at(pointer); {
	case c.repeated:
		return fmt.Errorf("%.40q appears twice", claimName(pointer))
	case !c.absent() && json.Unmarshal(c.text, v) != nil:
		return fmt.Errorf("%.40q has the wrong JSON type", claimName(pointer))
	}
	return nil
}

// claimName is how a refusal names the claim at a pointer.
func claimName(pointer string) string { return strings.TrimPrefix(pointer, "/") }

// numericDate is seconds since 1970, or 0 if absent.
type numericDate float64

func (d numericDate) time() time.Time {
	// A date is capped at a century from now, so that a timer's arithmetic cannot overflow.
	const century = 100 * 365 * 24 * 3600
	return time.UnixMilli(int64(1000 * max(0, min(float64(d), float64(time.Now().Unix()+century)))))
}

// describeJSONError names the field at fault but not its value, which the library's
// own message may quote.
func describeJSONError(err error) string {
	if e, ok := errors.AsType[*json.SemanticError](err); ok && e.JSONPointer != "" {
		return fmt.Sprintf("%.40q has the wrong JSON type", claimName(string(e.JSONPointer)))
	}
	return "it is not a JSON object"
}
