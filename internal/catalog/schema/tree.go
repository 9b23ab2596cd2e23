package schema

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"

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
	at       jsontext.Pointer // its place in the tree, with the keywords of draft 2020-12
	resource *resource        // what "#" refers to from here
}

// resource is the root of a tree, or a subschema with an $id.
type resource struct {
	root      *jsonschema.Schema
	at        jsontext.Pointer              // root's place in the tree
	uri       string                        // absolute; a tree with no $id has the stand-in file:///
	addedDefs map[string]*jsonschema.Schema // what [tree.addDef] has compiled, by URI fragment
}

// resolve makes an $id or a $ref absolute, and drops an empty fragment.
func (r *resource) resolve(id string) string {
	base, baseErr := url.Parse(r.uri)
	ref, err := url.Parse(id)
	if baseErr != nil || err != nil {
		return id
	}
	return base.ResolveReference(ref).String()
}

func parse(source []byte) (*tree, error) {
	// Each schema gets its own compiler, so that two schemas may have the same $id.
	t := &tree{compiler: jsonschema.NewCompiler().SetPreserveExtra(true)}
	clear(t.compiler.Loaders) // so that no $ref loads a URL
	var err error
	// For draft 2019-09 the library accepts the keywords of every draft.
	if t.root, err = t.compile(source, jsonschema.Draft201909); err != nil {
		return nil, err
	}
	t.add(t.root, "", &resource{root: t.root, uri: "file:///", addedDefs: map[string]*jsonschema.Schema{}})
	for i := 0; i < len(t.nodes); i++ { // resolving a reference may add nodes
		if err := t.resolveRef(t.nodes[i]); err != nil {
			return nil, err
		}
	}
	for _, n := range t.nodes {
		n.Extra = nil // unknown keywords were kept only as targets of references
	}
	return t, nil
}

// compile compiles a schema under the draft that its $schema names, or else under defaultDraft.
func (t *tree) compile(source []byte, defaultDraft jsonschema.Dialect) (*jsonschema.Schema, error) {
	// Unlike Compile, CompileBatch does not refuse patterns before they can be translated.
	compiled, err := t.compiler.SetDefaultDialect(defaultDraft).CompileBatch(map[string][]byte{"": source})
	switch {
	case errors.Is(err, jsonschema.ErrUnsupportedRatType):
		return nil, errors.New("the schema is broken: exclusiveMinimum and exclusiveMaximum are numbers, unless $schema names draft 4")
	case err != nil:
		return nil, fmt.Errorf("the schema is broken: %s", oneLine(cmp.Or(errors.Unwrap(err), err).Error()))
	}
	return compiled[""], nil
}

// add appends s and all its subschemas to the nodes.
func (t *tree) add(s *jsonschema.Schema, at jsontext.Pointer, r *resource) {
	if s == nil {
		return
	}
	if s.ID != "" && s.ID[0] != '#' && !ignoresRefSiblings(s) {
		r = &resource{root: s, at: at, uri: r.resolve(s.ID), addedDefs: map[string]*jsonschema.Schema{}}
	}
	t.nodes = append(t.nodes, node{s, at, r})
	if s.Enum != nil && len(s.Enum) == 0 {
		// An empty enum allows no value, but the library would allow all.
		s.Enum, s.AllOf = nil, append(s.AllOf, &jsonschema.Schema{Boolean: new(false)})
	}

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
		for name, child := range orEmpty(named) {
			children[at.AppendToken(keyword).AppendToken(name)] = child
		}
	}
	for _, p := range slices.Sorted(maps.Keys(children)) {
		t.add(children[p], p, r)
	}
}

// embedAt rewrites a schema so that it can stand at the given place in a document of draft
// 2020-12. Few validators accept a document that mixes drafts, and two schemas may share
// an $id. So every reference becomes a pointer from the document's root.
func embedAt(source []byte, to jsontext.Pointer) (_ jsontext.Value, err error) {
	defer recoverCompile(&err)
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
		if len(s.PrefixItems) > 0 && s.Items != nil && s.Items.Boolean != nil && !*s.Items.Boolean && !t.isReferenced(s.Items) {
			// Replace "items": false by maxItems, which means the same here. Otherwise, generators
			// that do not know prefixItems would give every item TypeScript's type never.
			if length := float64(len(s.PrefixItems)); s.MaxItems == nil || *s.MaxItems > length {
				s.MaxItems = &length
			}
			s.Items = nil
		}
		// The library leaves out a keyword whose schema is {}, even "not".
		if text, err := s.MarshalJSON(); err == nil && string(text) == "{}" {
			s.Boolean = new(true)
		}
		// json-schema-to-typescript fails on a $ref to true or false.
		if s.Boolean != nil && (s == t.root || t.isReferenced(s)) {
			*s = jsonschema.Schema{AllOf: []*jsonschema.Schema{{Boolean: s.Boolean}}}
		}
	}
	return t.root.MarshalJSON()
}

func (t *tree) isReferenced(s *jsonschema.Schema) bool {
	return slices.ContainsFunc(t.nodes, func(n node) bool { return n.ResolvedRef == s })
}
