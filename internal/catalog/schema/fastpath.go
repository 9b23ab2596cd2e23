package schema

import (
	stdjson "encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kaptinlin/jsonschema"
)

// fastPath accepts valid values without the library, which builds a report even for those.
// It knows only the common keywords, and it never rejects: whatever it does not accept goes
// to the library. A property test checks that the library accepts all that fastPath accepts.
// A fastPath is read-only, so all goroutines share it.
type fastPath struct {
	root      *jsonschema.Schema
	supported map[*jsonschema.Schema]bool // true if a subschema itself sets only fastFields
	patterns  map[string]*regexp.Regexp
}

// fastFields are the fields of a schema that fastPath applies, and then those that do not
// affect validation. A subschema with any other field set is left to the library.
var fastFields = strings.Fields(`Boolean Ref ResolvedRef AllOf AnyOf Type Enum Const
	Properties PatternProperties AdditionalProperties Required Items MinItems MaxItems
	MinLength MaxLength Pattern Format Minimum Maximum ExclusiveMinimum ExclusiveMaximum
	ID Schema Anchor Defs Comment Title Description Default Deprecated ReadOnly WriteOnly Examples`)

// newFastPath keeps t, so the caller must not use t again. For a recursive schema the result accepts
// nothing, because only validation by the library counts steps to limit the work.
func newFastPath(t *tree) *fastPath {
	f := &fastPath{root: t.root, supported: map[*jsonschema.Schema]bool{}, patterns: map[string]*regexp.Regexp{}}
	if len(t.recursiveRefs()) > 0 {
		return f
	}
	for _, n := range t.nodes {
		f.supported[n.Schema] = true
		for field, value := range reflect.ValueOf(*n.Schema).Fields() {
			if field.IsExported() && !value.IsZero() && !slices.Contains(fastFields, field.Name) {
				f.supported[n.Schema] = false
			}
		}
		if n.Pattern != nil {
			f.patterns[*n.Pattern] = regexp.MustCompile(*n.Pattern) // translatePatterns has compiled it
		}
		for pattern := range orEmpty(n.PatternProperties) {
			f.patterns[pattern] = regexp.MustCompile(pattern)
		}
	}
	return f
}

func orEmpty(m *jsonschema.SchemaMap) jsonschema.SchemaMap {
	if m == nil {
		return nil
	}
	return *m
}

// accepts reports that value is valid under s. False means invalid or not known.
func (f *fastPath) accepts(s *jsonschema.Schema, value any) bool {
	accepts := func(s *jsonschema.Schema) bool { return f.accepts(s, value) }
	switch {
	case s == nil: // an absent keyword
		return true
	case s.Boolean != nil:
		return *s.Boolean
	case !f.supported[s],
		!accepts(s.ResolvedRef),
		s.AnyOf != nil && !slices.ContainsFunc(s.AnyOf, accepts),
		slices.ContainsFunc(s.AllOf, func(part *jsonschema.Schema) bool { return !accepts(part) }),
		s.Enum != nil && !slices.ContainsFunc(s.Enum, func(member any) bool { return sameScalar(value, member) }),
		s.Const != nil && !sameScalar(value, s.Const.Value):
		return false
	}
	allows := func(name string) bool { return s.Type == nil || slices.Contains(s.Type, name) }
	switch value := value.(type) {
	case map[string]any:
		return allows("object") && f.acceptsObject(s, value)
	case []any:
		return allows("array") && inRange(len(value), s.MinItems, s.MaxItems) &&
			!slices.ContainsFunc(value, func(item any) bool { return !f.accepts(s.Items, item) })
	case string:
		return allows("string") && inRange(utf8.RuneCountInString(value), s.MinLength, s.MaxLength) &&
			(s.Pattern == nil || f.patterns[*s.Pattern].MatchString(value)) &&
			(s.Format == nil || formatCheck(*s.Format)(value))
	case stdjson.Number:
		return (allows("number") || allows("integer") && !strings.ContainsAny(string(value), ".eE")) && inBounds(s, value)
	case bool:
		return allows("boolean")
	default:
		return allows("null")
	}
}

func (f *fastPath) acceptsObject(s *jsonschema.Schema, object map[string]any) bool {
	for _, name := range s.Required {
		if _, ok := object[name]; !ok {
			return false
		}
	}
	for name, value := range object {
		property, listed := orEmpty(s.Properties)[name]
		if !f.accepts(property, value) {
			return false
		}
		for pattern, property := range orEmpty(s.PatternProperties) {
			if f.patterns[pattern].MatchString(name) {
				if listed = true; !f.accepts(property, value) {
					return false
				}
			}
		}
		if !listed && !f.accepts(s.AdditionalProperties, value) {
			return false
		}
	}
	return true
}

// sameScalar reports whether a and b are the same string, boolean or null, or a number
// that is written in the same way.
func sameScalar(a, b any) bool {
	switch a.(type) {
	case map[string]any, []any:
		return false
	}
	return a == b
}

func inRange(n int, low, high *float64) bool {
	return (low == nil || float64(n) >= *low) && (high == nil || float64(n) <= *high)
}

func inBounds(s *jsonschema.Schema, number stdjson.Number) bool {
	if s.Minimum == nil && s.Maximum == nil && s.ExclusiveMinimum == nil && s.ExclusiveMaximum == nil {
		return true
	}
	n := jsonschema.NewRat(string(number))
	return (s.Minimum == nil || n.Cmp(s.Minimum.Rat) >= 0) && (s.ExclusiveMinimum == nil || n.Cmp(s.ExclusiveMinimum.Rat) > 0) &&
		(s.Maximum == nil || n.Cmp(s.Maximum.Rat) <= 0) && (s.ExclusiveMaximum == nil || n.Cmp(s.ExclusiveMaximum.Rat) < 0)
}
