package schema

import "github.com/kaptinlin/jsonschema"

// The library evaluates every alternative of a oneOf or anyOf in full. With a recursive
// schema the work can multiply at each level of a small message, while later messages
// wait. This file avoids that work where it can, and limits it elsewhere.

// checkTagsFirst makes each alternative check its tags (its const and enum properties) first, and
// stop if they do not match. A tagged union, the usual schema for a tree, then costs
// the same at every level.
func (t *tree) checkTagsFirst() {
	for _, n := range t.nodes {
		for _, alternatives := range [][]*jsonschema.Schema{n.AnyOf, n.OneOf} {
			for i, a := range alternatives {
				if tags := tagsOf(a); len(tags) > 0 {
					test := &jsonschema.Schema{Properties: &tags}
					// Else repeats the test, so that the alternative fails with the error of its tags.
					alternatives[i] = &jsonschema.Schema{If: test, Then: a, Else: test}
				}
			}
		}
	}
}

// tagsOf returns the properties of an alternative that have a const or an enum.
func tagsOf(alternative *jsonschema.Schema) jsonschema.SchemaMap {
	tags := jsonschema.SchemaMap{}
	for _, s := range []*jsonschema.Schema{alternative, alternative.ResolvedRef} {
		if s == nil || s.Properties == nil || ignoresRefSiblings(s) {
			continue
		}
		for name, member := range *s.Properties {
			if (member.Const != nil || member.Enum != nil) && !ignoresRefSiblings(member) {
				tags[name] = &jsonschema.Schema{Const: member.Const, Enum: member.Enum}
			}
		}
	}
	return tags
}

// onRecursion makes validation call step with the current value each time that it follows
// a recursive $ref. It does so through a custom format, the library's only hook.
func (t *tree) onRecursion(step func(any) bool) {
	const format = "jetbridge-step"
	t.compiler.RegisterFormat(format, step)
	for _, n := range t.recursiveRefs() {
		n.ResolvedRef = (&jsonschema.Schema{ResolvedRef: n.ResolvedRef, Format: new(format)}).SetCompiler(t.compiler)
	}
}

// recursiveRefs returns at least one $ref from every cycle of references, without repeats.
func (t *tree) recursiveRefs() (closing []node) {
	places := map[*jsonschema.Schema]node{}
	var refs []node
	for _, n := range t.nodes {
		if places[n.Schema] = n; n.ResolvedRef != nil {
			refs = append(refs, n)
		}
	}
	// A depth-first search. onPath has each schema that was visited, and is true until its visit ends.
	// A $ref to a schema on the path closes a cycle.
	onPath, closes := map[*jsonschema.Schema]bool{}, map[node]bool{}
	var visit func(*jsonschema.Schema)
	visit = func(s *jsonschema.Schema) {
		onPath[s] = true
		for _, ref := range refs {
			if !places[s].at.Contains(ref.at) {
				continue
			}
			if isOnPath, seen := onPath[ref.ResolvedRef]; !seen {
				visit(ref.ResolvedRef)
			} else if isOnPath && !closes[ref] {
				closes[ref], closing = true, append(closing, ref)
			}
		}
		onPath[s] = false
	}
	visit(t.root)
	return closing
}

// A validation spends steps each time that it follows a recursive $ref. It may spend baseSteps, plus
// stepsPerSize for each unit that sizeOf counts in the value. The limit is on steps and not on time,
// because every bridge must accept and reject the same messages.
const (
	baseSteps    = 20_000
	stepsPerSize = 3
	// sizePerStep adds to the cost of a step on a large value, because the step reads all of it.
	sizePerStep = 16
)

// sizeOf estimates the cost of reading a value once. Long strings count extra, because
// the library copies each string that it validates.
func sizeOf(value any) int {
	total := 1
	switch value := value.(type) {
	case string:
		total += len(value) / 128
	case []any:
		for _, item := range value {
			total += sizeOf(item)
		}
	case map[string]any:
		for name, member := range value {
			total += len(name)/128 + sizeOf(member)
		}
	}
	return total
}
