package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// setting is a field of the Config, which may be a whole section.
// Its struct tag holds its name and then any options:
//
//	path      a file name, which is made absolute
//	size      a number of bytes, which may have a unit
//	word      a keyword, in any case
//	verbatim  a secret, whose surrounding whitespace is kept
//	always    a duration for which "always" means zero
//	clock     an id for which "clock" means zero
//
// A struct is a section, and a slice of structs is a list of sections. A pointer stays
// nil unless its key is given.
type setting struct {
	// key is the whole path, such as "stream.max_age" or "topics[0].name". name is its last part.
	key, name string
	options   []string
	value     reflect.Value
}

func (s setting) hasOption(option string) bool { return slices.Contains(s.options, option) }

// fieldsOf returns the settings and sections directly within the section at key.
func fieldsOf(section reflect.Value, key string) []setting {
	var fields []setting
	for field, value := range section.Fields() {
		if tag := strings.Split(field.Tag.Get("setting"), ","); tag[0] != "" {
			fields = append(fields, setting{join(key, tag[0]), tag[0], tag[1:], value})
		}
	}
	return fields
}

func join(section, name string) string { return strings.TrimPrefix(section+"."+name, ".") }

// decoder copies YAML nodes into the Config. source names the file or variable that they came from,
// and file names in them are relative to dir.
type decoder struct {
	*loader
	source, dir string
}

func (d decoder) at(n *yaml.Node) place { return place{d.source, n.Line} }

func (d decoder) root(n *yaml.Node) error {
	if n.Kind != yaml.MappingNode && !isNull(n) {
		return d.at(n).errorf("the settings must be keys with values, such as listen: 127.0.0.1:8080")
	}
	return d.section(reflect.ValueOf(d.cfg).Elem(), "", n)
}

func (d decoder) section(v reflect.Value, key string, n *yaml.Node) error {
	fields := fieldsOf(v, key)
	for name, value := range members(n) {
		i := slices.IndexFunc(fields, func(f setting) bool { return f.name == name.Value })
		if i < 0 {
			return unknownKey(d.at(name), key, name.Value, fields)
		}
		if err := d.set(fields[i], d.at(name), value); err != nil {
			return err
		}
	}
	return nil
}

// A typo can turn a secret into a YAML key, so an error repeats only a key made of plain words.
var plainKey = regexp.MustCompile(`^[\pL_. -]{1,32}$`)

func unknownKey(at place, section, name string, fields []setting) error {
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	if lower := strings.ToLower(name); slices.Contains(names, lower) {
		return at.errorf("unknown key %s; keys are in lower case, so write %s", join(section, name), lower)
	}
	known := strings.Join(names, ", ")
	if !plainKey.MatchString(name) {
		return at.errorf("unknown key; put a space after each colon; the keys here are %s", known)
	}
	return at.errorf("unknown key %s; check its spelling and indentation; the keys here are %s", join(section, name), known)
}

// set decodes n into a setting, and records where its key was written. An empty
// value keeps the default.
func (d decoder) set(s setting, at place, n *yaml.Node) (err error) {
	v, key := s.value, s.key
	if isNull(n) {
		return nil
	}
	d.cfg.given[key] = at
	switch target := v.Addr().Interface().(type) {
	case *[]string:
		return d.stringList(target, s, n)
	case *map[string][]byte:
		return d.types(target, key, n)
	case *[]byte:
		*target, err = d.schema(key, n)
		return err
	case *map[string][]string:
		return d.valuesByKey(target, key, n)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(newValue(v.Type().Elem()))
		s.value = v.Elem()
		return d.set(s, at, n)
	case reflect.Slice:
		return d.sections(v, key, n)
	case reflect.Struct:
		if n.Kind != yaml.MappingNode {
			return d.errorf(key, "must hold keys with values, such as %s: ...", fieldsOf(v, key)[0].name)
		}
		return d.section(v, key, n)
	}
	if n.Kind != yaml.ScalarNode {
		return d.errorf(key, "must be one value, not a list or keys; quote a value that starts with [ or {")
	}
	if isVariableReference(n.Value) {
		return d.errorf(key, notExpanded)
	}
	if err := setScalar(v, s, n.Value); err != nil {
		return d.errorf(key, "%w", err)
	}
	if s.hasOption("path") {
		return d.makeAbsolute(v, key)
	}
	return nil
}

const (
	notExpanded = "names a variable, but none is expanded; write the value, or set it in the environment"
	notAList    = "must be a list of plain values, such as [a, b], with none empty"
	noTypes     = "must give each entity type its schema, such as {order: order.json}; leave it out to allow any type"
)

// isVariableReference reports whether text is "${NAME}", whose writer expects it to be expanded.
func isVariableReference(text string) bool {
	return strings.HasPrefix(text, "${") && strings.HasSuffix(text, "}")
}

// makeAbsolute rewrites the path in v, unless it is empty.
func (d decoder) makeAbsolute(v reflect.Value, key string) error {
	if v.String() == "" {
		return nil
	}
	path, err := filepath.Abs(d.path(v.String()))
	if err != nil {
		return d.errorf(key, "cannot be found: %w", err)
	}
	v.SetString(path)
	return nil
}

func (d decoder) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.dir, name)
}

// defaulter is an optional section, or an item of a list, whose defaults are not all zero.
type defaulter interface{ setDefaults() }

// newValue returns a pointer to a new value of type t that holds its defaults.
func newValue(t reflect.Type) reflect.Value {
	v := reflect.New(t)
	if section, ok := v.Interface().(defaulter); ok {
		section.setDefaults()
	}
	return v
}

// sections reads a list of sections, such as the topics.
func (d decoder) sections(v reflect.Value, key string, n *yaml.Node) error {
	shape := "must be a list in which each item starts with - " + fieldsOf(reflect.Zero(v.Type().Elem()), key)[0].name + ": ..."
	if n.Kind != yaml.SequenceNode {
		return d.errorf(key, "%s", shape)
	}
	// A list in the environment replaces the whole list in the file.
	maps.DeleteFunc(d.cfg.given, func(old string, _ place) bool { return strings.HasPrefix(old, key+"[") })
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		if item.Kind != yaml.MappingNode {
			return d.at(item).errorf("%s %s", key, shape)
		}
		v.Index(i).Set(newValue(v.Type().Elem()).Elem())
		if err := d.set(setting{key: fmt.Sprintf("%s[%d]", key, i), value: v.Index(i)}, d.at(item), item); err != nil {
			return err
		}
	}
	return nil
}

// stringList reads a YAML list or one string. It splits that at its commas, unless the setting is verbatim.
func (d decoder) stringList(target *[]string, s setting, n *yaml.Node) error {
	values, ok := plainValues(n)
	if !s.hasOption("verbatim") { // A secret may hold a comma.
		if n.Kind == yaml.ScalarNode {
			values = strings.Split(n.Value, ",")
		}
		for i, value := range values {
			values[i] = strings.TrimSpace(value)
		}
	}
	if !ok {
		return d.errorf(s.key, notAList)
	}
	*target = values
	return nil
}

// valuesByKey reads keys that each have one value or a list of values.
func (d decoder) valuesByKey(target *map[string][]string, key string, n *yaml.Node) error {
	const shape = "must give each key a value or a list of values, such as {a: x, b: [y, z]}"
	if n.Kind != yaml.MappingNode {
		return d.errorf(key, shape)
	}
	*target = map[string][]string{}
	for name, value := range members(n) {
		values, ok := plainValues(value)
		if !ok || len(values) == 0 {
			return d.at(name).errorf("%s %s", key, shape)
		}
		if slices.ContainsFunc(values, isVariableReference) {
			return d.at(name).errorf("%s %s", key, notExpanded)
		}
		(*target)[name.Value] = values
	}
	return nil
}

// plainValues returns the text of a scalar, or of each scalar in a list.
func plainValues(n *yaml.Node) (values []string, ok bool) {
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	for _, item := range items {
		if item.Kind != yaml.ScalarNode || isNull(item) {
			return nil, false
		}
		values = append(values, item.Value)
	}
	return values, true
}
