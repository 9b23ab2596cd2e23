package auth

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// ClaimRules maps JSON Pointers to values. A value is a string's content, or the
// JSON text of a number or a boolean.
type ClaimRules map[string][]string

// checkRules applies auth.jwt.require and auth.jwt.refuse. A refusal quotes no value.
func (t *tokens) checkRules(set claimSet) error {
	for _, pointer := range slices.Sorted(maps.Keys(t.Require)) {
		if !set.at(pointer).holdsAny(t.Require[pointer]) {
			return unauthorized("the token's %.40s does not have a value that auth.jwt.require lists", claimName(pointer))
		}
	}
	for _, pointer := range slices.Sorted(maps.Keys(t.Refuse)) {
		switch c := set.at(pointer); {
		case c.repeated:
			return unauthorized("the token's %.40s appears twice", claimName(pointer))
		case c.holdsAny(t.Refuse[pointer]):
			return unauthorized("the token's %.40s has a value that auth.jwt.refuse lists", claimName(pointer))
		}
	}
	return nil
}

// holdsAny reports whether the claim, or one of its elements if it is an array, is among the values.
func (c claim) holdsAny(values []string) bool {
	return slices.ContainsFunc(c.elements(), func(element claim) bool { return slices.ContainsFunc(values, element.equals) })
}

func (c claim) equals(value string) bool {
	switch c.kind() {
	case '"':
		s, ok := c.asString()
		return ok && s == value
	case 't', 'f':
		return strings.EqualFold(string(c.text), value) // YAML also has True and TRUE.
	case '0':
		// 2 equals 2.0. Larger integers than a float can tell apart must have the same digits.
		got, _ := strconv.ParseFloat(string(c.text), 64)
		want, err := strconv.ParseFloat(value, 64)
		return string(c.text) == value || err == nil && got == want && math.Abs(got) < 1<<53
	}
	return false
}
