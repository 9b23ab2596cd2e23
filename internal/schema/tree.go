package schema

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/kaptinlin/jsonschema"
)

// tree is a compiled schema in which every reference is a ResolvedRef to one of
// its own nodes.
type tree struct {
	compiler *jsonschema.Compiler
	root     *jsonschema.Schema
	nodes    []node // parents before their children
}

// node is one subschema of a tree.
type node struct {
	*jsonschema.Schema
	at       jsontext.Pointer   // its place in the schema, with the keywords of draft 2020-12
	resource *jsonschema.Schema // the schema that "#" refers to from here
}

func parse(source []byte) (*tree, error) {
	// Each schema gets its own compiler, so that two schemas may have the same $id. The
	// default draft is 2019-09, for which the library accepts the keywords of every draft.
	c := jsonschema.NewCompiler().SetDefaultDialect(jsonschema.Draft201909)
	clear(c.Loaders)
	root, err := c.Compile(source)
	if err != nil {
		return nil, compileError(err)
	}
	t := &tree{compiler: c, root: root}
	t.add(root, "", root)
	for _, n := range t.nodes {
		if err := t.resolveRef(n); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *tree) add(s *jsonschema.Schema, at jsontext.Pointer, resource *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.ID != "" && s.ID[0] != '#' && !ignoresRefSiblings(s) {
		resource = s
	}
	t.nodes = append(t.nodes, node{s, at, resource})

	single := map[string]*jsonschema.Schema{
		"not": s.Not, "if": s.If, "then": s.Then, "else": s.Else, "items": s.Items, "contains": s.Contains,
		"additionalProperties": s.AdditionalProperties, "propertyNames": s.PropertyNames, "contentSchema": s.ContentSchema,
		"unevaluatedItems": s.UnevaluatedItems, "unevaluatedProperties": s.UnevaluatedProperties,
	}
	children := map[jsontext.Pointer]*jsonschema.Schema{}
	for keyword, child := range single {
		children[at.AppendToken(keyword)] = child
	}
	for keyword, list := range map[string][]*jsonschema.Schema{
		"allOf": s.AllOf, "anyOf": s.AnyOf, "oneOf": s.OneOf, "prefixItems": s.PrefixItems,
	} {
		for i, child := range list {
			children[at.AppendToken(keyword).AppendToken(strconv.Itoa(i))] = child
		}
	}
	for keyword, named := range map[string]*jsonschema.SchemaMap{
		"properties": s.Properties, "patternProperties": s.PatternProperties,
		"$defs": (*jsonschema.SchemaMap)(&s.Defs), "dependentSchemas": (*jsonschema.SchemaMap)(&s.DependentSchemas),
	} {
		if named != nil {
			for name, child := range *named {
				children[at.AppendToken(keyword).AppendToken(name)] = child
			}
		}
	}
	for _, p := range slices.Sorted(maps.Keys(children)) {
		t.add(children[p], p, resource)
	}
}

// resolveRef sets a node's ResolvedRef. A reference with no target is an error, because the
// library would accept every value there.
func (t *tree) resolveRef(n node) error {
	if n.DynamicRef != "" {
		if n.Ref != "" || t.isAmbiguous(n.ResolvedDynamicRef) {
			return fmt.Errorf("the schema's dynamic reference %s has more than one possible target: use $ref", quote(n.DynamicRef))
		}
		n.Ref, n.ResolvedRef = n.DynamicRef, n.ResolvedDynamicRef
		n.DynamicRef, n.ResolvedDynamicRef = "", nil
	}
	switch {
	case n.Ref == "":
		return nil
	case n.Ref == "#":
		n.ResolvedRef = n.resource
	case strings.HasPrefix(n.Ref, "#/"):
		// The library tries a pointer from the node and each of its parents, so a
		// nested member can shadow the one meant. Only the resource counts.
		const name = "urn:jetbridge:resource"
		n.ResolvedRef, _ = t.compiler.SetSchema(name, n.resource).Schema(name + n.Ref) // nil if there is none
	}
	if n.ResolvedRef == nil {
		return fmt.Errorf("the schema's $ref %s is not within the schema: put its target under $defs, as no file or URL is loaded", quote(n.Ref))
	}
	return nil
}

// isAmbiguous reports whether another node has the same dynamic anchor as target. If no
// other node has, a dynamic reference to target works like a plain $ref.
func (t *tree) isAmbiguous(target *jsonschema.Schema) bool {
	return target != nil && target.DynamicAnchor != "" && slices.ContainsFunc(t.nodes, func(n node) bool {
		return n.Schema != target && n.DynamicAnchor == target.DynamicAnchor
	})
}

// embedAt rewrites a schema so that it can stand at the given place in a document of draft
// 2020-12. Few validators accept a document that mixes drafts, and two schemas may share
// an $id. So every reference becomes a pointer from the document's root.
func embedAt(source []byte, to jsontext.Pointer) (jsontext.Value, error) {
	t, err := parse(source)
	if err != nil {
		return nil, err
	}
	places := make(map[*jsonschema.Schema]jsontext.Pointer, len(t.nodes))
	for _, n := range t.nodes {
		places[n.Schema] = to + n.at
	}
	for _, n := range slices.Backward(t.nodes) {
		s := n.Schema
		if ignoresRefSiblings(s) {
			*s = jsonschema.Schema{ResolvedRef: s.ResolvedRef, Defs: s.Defs, Title: s.Title, Description: s.Description}
		}
		if s.ResolvedRef != nil {
			s.Ref = (&url.URL{Fragment: string(places[s.ResolvedRef])}).String()
		}
		s.ID, s.Schema, s.Anchor, s.DynamicAnchor, s.Vocabulary = "", "", "", "", nil
		// The library leaves out a keyword whose schema is {}, even "not".
		if text, err := s.MarshalJSON(); err == nil && string(text) == "{}" {
			s.Boolean = new(true)
		}
	}
	return t.root.MarshalJSON()
}
