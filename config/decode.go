package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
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

func (s setting) has(option string) bool { return slices.Contains(s.options, option) }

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

// decoder copies nodes into the Config. File names in them are relative to dir.
type decoder struct {
	*loader
	dir string
}

func (d decoder) root(n *node) error {
	if n.kind != mapping && n.kind != null {
		return n.at.errorf("the settings must be keys with values, such as listen: 127.0.0.1:8080")
	}
	return d.section(reflect.ValueOf(d.cfg).Elem(), "", n)
}

func (d decoder) section(v reflect.Value, key string, n *node) error {
	fields := fieldsOf(v, key)
	for _, m := range n.members {
		i := slices.IndexFunc(fields, func(f setting) bool { return f.name == m.key })
		if i < 0 {
			return unknownKey(key, m, fields)
		}
		if err := d.set(fields[i], m.at, m.value); err != nil {
			return err
		}
	}
	return nil
}

// A typo can turn a secret into a key, so an error repeats only a key made of plain words.
var plainKey = regexp.MustCompile(`^[\pL_. -]{1,32}$`)

func unknownKey(section string, m member, fields []setting) error {
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	known := strings.Join(names, ", ")
	if !plainKey.MatchString(m.key) {
		return m.at.errorf("unknown key; put a space after each colon; the keys here are %s", known)
	}
	return m.at.errorf("unknown key %s; check its spelling and indentation; the keys here are %s", join(section, m.key), known)
}

// set decodes n into a setting, and records where its key was written. An empty
// value keeps the default.
func (d decoder) set(s setting, at place, n *node) error {
	v, key := s.value, s.key
	if n.kind == null {
		return nil
	}
	d.cfg.given[key] = at
	switch target := v.Addr().Interface().(type) {
	case *[]string:
		return d.stringList(target, s, n)
	case *map[string][]byte:
		return d.types(target, key, n)
	case *[]byte:
		return d.schema(target, key, n)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(newValue(v.Type().Elem()))
		s.value = v.Elem()
		return d.set(s, at, n)
	case reflect.Slice:
		return d.sections(v, key, n)
	case reflect.Struct:
		if n.kind != mapping {
			return d.errorf(key, "must hold keys with values, such as %s: ...", fieldsOf(v, key)[0].name)
		}
		return d.section(v, key, n)
	}
	if n.kind != scalar {
		return d.errorf(key, "must be one value, not a list or keys; quote a value that starts with [ or {")
	}
	if namesVariable(n.text) {
		return d.errorf(key, notExpanded)
	}
	if err := setScalar(v, s, n.text); err != nil {
		return d.errorf(key, "%w", err)
	}
	if s.has("path") {
		return d.resolve(v, key)
	}
	return nil
}

const notExpanded = "names a variable, but none is expanded; write the value, or set it in the environment"

func namesVariable(text string) bool {
	return strings.HasPrefix(text, "${") && strings.HasSuffix(text, "}")
}

// resolve makes a path absolute.
func (d decoder) resolve(v reflect.Value, key string) error {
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
func (d decoder) sections(v reflect.Value, key string, n *node) error {
	shape := "must be a list in which each item starts with - " + fieldsOf(reflect.Zero(v.Type().Elem()), key)[0].name + ": ..."
	if n.kind != list {
		return d.errorf(key, "%s", shape)
	}
	// A list in the environment replaces the whole list in the file.
	maps.DeleteFunc(d.cfg.given, func(old string, _ place) bool { return strings.HasPrefix(old, key+"[") })
	v.Set(reflect.MakeSlice(v.Type(), len(n.items), len(n.items)))
	for i, item := range n.items {
		if item.kind != mapping {
			return item.at.errorf("%s %s", key, shape)
		}
		v.Index(i).Set(newValue(v.Type().Elem()).Elem())
		if err := d.set(setting{key: fmt.Sprintf("%s[%d]", key, i), value: v.Index(i)}, item.at, item); err != nil {
			return err
		}
	}
	return nil
}

// stringList reads a list, or one value with commas.
func (d decoder) stringList(target *[]string, s setting, n *node) error {
	*target = nil
	if n.kind == scalar && s.has("verbatim") {
		*target = []string{n.text} // A secret may hold a comma.
	} else if n.kind == scalar {
		*target = strings.Split(n.text, ",")
	}
	for _, item := range n.items {
		if item.kind != scalar {
			return item.at.errorf("%s must be a list of plain values, such as [a, b]", s.key)
		}
		*target = append(*target, item.text)
	}
	if !s.has("verbatim") {
		for i, item := range *target {
			(*target)[i] = strings.TrimSpace(item)
		}
	} else if slices.ContainsFunc(*target, namesVariable) {
		return d.errorf(s.key, notExpanded)
	}
	if n.kind == mapping || slices.Contains(*target, "") {
		return d.errorf(s.key, "must be a list of plain values, such as [a, b], with none empty")
	}
	return nil
}

func (d decoder) types(target *map[string][]byte, key string, n *node) error {
	if len(n.members) == 0 {
		return d.errorf(key, "must give each entity type its schema, such as {order: order.json}; leave it out to allow any type")
	}
	*target = map[string][]byte{}
	for _, m := range n.members {
		if m.key == "" {
			return m.at.errorf("%s has a type with no name", key)
		}
		var doc []byte
		key := join(key, m.key)
		d.cfg.given[key] = m.at
		if err := d.schema(&doc, key, m.value); err != nil {
			return err
		}
		(*target)[m.key] = doc
	}
	return nil
}

// schema reads a JSON Schema that is inline, as keys or as JSON text, or in a file.
func (d decoder) schema(target *[]byte, key string, n *node) (err error) {
	where := "inline"
	if n.kind == scalar && n.literal == "" {
		if strings.HasPrefix(strings.TrimSpace(n.text), "{") {
			n, err = parseJSON("its text", []byte(n.text))
		} else {
			where = "in " + d.path(n.text)
			n, err = readDocument(d.path(n.text))
		}
		if err != nil {
			return d.errorf(key, "has no usable schema: %w", err)
		}
	}
	if n.kind != mapping && n.literal != "true" && n.literal != "false" {
		return d.errorf(key, "has no schema %s; a schema is an object, and {} accepts anything", where)
	}
	if *target, err = n.json(); err != nil {
		return d.errorf(key, "cannot use its schema %s: %w", where, err)
	}
	return nil
}
