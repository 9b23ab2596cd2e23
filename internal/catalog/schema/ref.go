package schema

import (
	"cmp"
	stdjson "encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/kaptinlin/jsonschema"
)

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
	if n.Ref == "" {
		return nil
	}
	// The library's result is kept only for anchors. It cannot find a relative $id, and it
	// tries a pointer from each of the node's parents, where a nested member can match by accident.
	id, fragment, _ := strings.Cut(n.Ref, "#")
	switch r := t.findResource(n.resource, id); {
	case r == nil: // refused below, unless the library found a target
	case fragment == "":
		n.ResolvedRef = r.root
	case fragment[0] == '/':
		var err error
		if n.ResolvedRef, err = t.followPointer(r, fragment); err != nil {
			return err
		}
	default:
		n.ResolvedRef = cmp.Or(n.ResolvedRef, t.findAnchor(r, fragment))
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

// findResource returns the resource that id names, or nil. id is relative to the resource "from".
// Schema generators may repeat a subschema with its $id, so "from" is preferred to any copy of it.
func (t *tree) findResource(from *resource, id string) *resource {
	uri := from.resolve(id)
	if id == "" || uri == from.uri {
		return from
	}
	for _, n := range t.nodes {
		if n.resource.uri == uri {
			return n.resource
		}
	}
	return nil
}

func (t *tree) findAnchor(r *resource, anchor string) *jsonschema.Schema {
	for _, n := range t.nodes {
		if n.resource == r && n.Anchor == anchor {
			return n.Schema
		}
	}
	return nil
}

// followPointer returns the subschema that a URI fragment points to, or nil.
func (t *tree) followPointer(r *resource, fragment string) (*jsonschema.Schema, error) {
	if target := r.addedDefs[fragment]; target != nil {
		return target, nil
	}
	// The library follows a pointer only within a schema that it knows by a URI.
	const name = "urn:jetbridge:resource"
	t.compiler.SetSchema(name, r.root)
	s, tokens := r.root, strings.Split(fragment, "/")
	for i := 1; i < len(tokens); i++ {
		// s is nil between a keyword such as "properties" and the name that follows it.
		if s != nil {
			if value, path := descend(s.Extra, tokens[i:]); value != nil { // Extra holds the unknown keywords.
				return t.addDef(r, fragment, value, path)
			}
		}
		s, _ = t.compiler.Schema(name + "#" + strings.Join(tokens[:i+1], "/"))
	}
	return s, nil
}

// descend follows the tokens of a URI fragment through decoded JSON. It returns the value,
// or nil if there is none, and the unescaped tokens.
func descend(value any, tokens []string) (any, []string) {
	pointer, _ := url.PathUnescape("/" + strings.Join(tokens, "/"))
	path := slices.Collect(jsontext.Pointer(pointer).Tokens())
	if len(path) == 0 {
		return nil, nil
	}
	for _, name := range path {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[name]
		case []any:
			i, err := strconv.Atoi(name)
			if err != nil || i < 0 || i >= len(parent) {
				return nil, nil
			}
			value = parent[i]
		default:
			return nil, nil
		}
	}
	return value, path
}

// addDef compiles a subschema that stands where the library does not look, such as under
// OpenAPI's "components" or under "definitions" beside "$defs". The result is added to the $defs of r.
func (t *tree) addDef(r *resource, fragment string, value any, path []string) (*jsonschema.Schema, error) {
	source, err := stdjson.Marshal(value)
	if err != nil {
		return nil, err
	}
	if err := checkKeywords(source, strings.Join(path, ".")); err != nil {
		return nil, err
	}
	s, err := t.compile(source, r.root.Dialect())
	if err != nil {
		return nil, err
	}
	if r.root.Defs == nil {
		r.root.Defs = map[string]*jsonschema.Schema{}
	}
	name := unusedName(r.root.Defs, path[len(path)-1])
	r.root.Defs[name], r.addedDefs[fragment] = s, s
	t.add(s, r.at.AppendToken("$defs").AppendToken(name), r)
	return s, nil
}

// unusedName returns name, with a number after it if defs already has that name.
func unusedName[V any](defs map[string]V, name string) string {
	for i, candidate := 2, name; ; i++ {
		if _, taken := defs[candidate]; !taken {
			return candidate
		}
		candidate = name + strconv.Itoa(i)
	}
}
