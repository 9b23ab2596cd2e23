package schema

import "github.com/kaptinlin/jsonschema"

// The library tries every alternative of a oneOf to its end. Against a schema that
// refers to itself, the work can thus multiply with each level of a small message,
// while the messages behind it wait. This file spares that work, or else bounds it.

// skipByTag lets an alternative fail on its const and enum members alone, which
// makes a tagged union, the usual schema for a tree, cost the same at every level.
func (t *tree) skipByTag() {
	for _, n := range t.nodes {
		for _, alternatives := range [][]*jsonschema.Schema{n.AnyOf, n.OneOf} {
			for i, a := range alternatives {
				if tags := tagsOf(a); len(tags) > 0 {
					test := &jsonschema.Schema{Properties: &tags}
					alternatives[i] = &jsonschema.Schema{If: test, Then: a, Else: test}
				}
			}
		}
	}
}

func tagsOf(alternative *jsonschema.Schema) jsonschema.SchemaMap {
	tags := jsonschema.SchemaMap{}
	for _, s := range []*jsonschema.Schema{alternative, alternative.ResolvedRef} {
		if s == nil || s.Properties == nil || onlyRef(s) {
			continue
		}
		for name, member := range *s.Properties {
			if (member.Const != nil || member.Enum != nil) && !onlyRef(member) {
				tags[name] = &jsonschema.Schema{Const: member.Const, Enum: member.Enum}
			}
		}
	}
	return tags
}

// meterLoops calls step with the value, each time that a check has followed a $ref
// that closes a loop. A format is the only hook that the library has.
func (t *tree) meterLoops(step func(any) bool) {
	const format = "jetbridge-step"
	t.compiler.RegisterFormat(format, step)
	for _, n := range t.loops() {
		n.ResolvedRef = (&jsonschema.Schema{ResolvedRef: n.ResolvedRef, Format: new(format)}).SetCompiler(t.compiler)
	}
}

// loops returns at least one $ref from every loop, each once.
func (t *tree) loops() (closing []node) {
	places := map[*jsonschema.Schema]node{}
	var refs []node
	for _, n := range t.nodes {
		if places[n.Schema] = n; n.ResolvedRef != nil {
			refs = append(refs, n)
		}
	}
	open, closes := map[*jsonschema.Schema]bool{}, map[node]bool{}
	var visit func(*jsonschema.Schema)
	visit = func(s *jsonschema.Schema) {
		open[s] = true
		for _, ref := range refs {
			if !places[s].at.Contains(ref.at) {
				continue
			}
			if isOpen, seen := open[ref.ResolvedRef]; !seen {
				visit(ref.ResolvedRef)
			} else if isOpen && !closes[ref] {
				closes[ref], closing = true, append(closing, ref)
			}
		}
		open[s] = false
	}
	visit(t.root)
	return closing
}

// A check may take spareSteps, and stepsPerWeight more for the size of its message.
// Steps are counted, not time, as every bridge must reach the same verdict.
const (
	spareSteps     = 20_000
	stepsPerWeight = 3
	// weightPerStep makes a step dearer for a large value, as all of it was looked at again.
	weightPerStep = 16
)

// weight is about what one look at a value costs: the library copies each string that it meets.
func weight(value any) int {
	total := 1
	switch value := value.(type) {
	case string:
		total += len(value) / 128
	case []any:
		for _, item := range value {
			total += weight(item)
		}
	case map[string]any:
		for name, member := range value {
			total += len(name)/128 + weight(member)
		}
	}
	return total
}
