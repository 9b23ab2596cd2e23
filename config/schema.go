package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// maxSchemaBytes bounds a schema, which YAML aliases can make far larger than its file.
const maxSchemaBytes = 8 << 20

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// types reads the schema of each entity type.
func (d decoder) types(target *map[string][]byte, key string, n *yaml.Node) error {
	if n.Kind != yaml.MappingNode {
		return d.errorf(key, noTypes)
	}
	*target = map[string][]byte{}
	for name, value := range members(n) {
		key := join(key, name.Value)
		d.cfg.given[key] = d.at(name)
		doc, err := d.schema(key, value)
		if err != nil {
			return err
		}
		(*target)[name.Value] = doc
	}
	return nil
}

// schema reads a JSON Schema that is given as a YAML mapping, as JSON text, or as the name of a file.
//
// When a change to an entity is rejected, the state stores a hash of the result (see Catalog.Fingerprint), and
// validates that message again if the hash changes. So the result's form is fixed: compact,
// with the members in the order in which they were written, and with every digit of a number.
func (d decoder) schema(key string, n *yaml.Node) (doc []byte, err error) {
	where := "inline"
	switch {
	case n.Kind != yaml.ScalarNode || jsonLiteral(n) != "":
		doc, err = toJSON(n)
	case strings.HasPrefix(strings.TrimSpace(n.Value), "{"):
		doc, err = compactJSON("its text", n.Value)
	default:
		where = "in " + d.path(n.Value)
		doc, err = readSchema(d.path(n.Value))
	}
	if err != nil {
		return nil, d.errorf(key, "has no usable schema: %w", err)
	}
	if kind := jsontext.Value(doc).Kind(); kind != '{' && kind != 't' && kind != 'f' { // true and false are schemas too.
		return nil, d.errorf(key, "has no schema %s; a schema is an object, and {} accepts anything", where)
	}
	return doc, nil
}

func readSchema(path string) ([]byte, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	if doc, err := compactJSON(path, text); err == nil {
		return doc, nil
	}
	n, err := parse(path, text)
	if err != nil {
		return nil, err
	}
	return toJSON(n)
}

func toJSON(n *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	err := encode(jsontext.NewEncoder(&out), n)
	return bytes.TrimSpace(out.Bytes()), err
}

func encode(enc *jsontext.Encoder, n *yaml.Node) error {
	if enc.OutputOffset() > maxSchemaBytes {
		return errors.New("it is larger than 8 MiB")
	}
	if n.Kind == yaml.ScalarNode {
		if literal := jsonLiteral(n); literal != "" {
			return enc.WriteValue(jsontext.Value(literal))
		}
		return enc.WriteToken(jsontext.String(n.Value))
	}
	begin, end := jsontext.BeginArray, jsontext.EndArray
	if n.Kind == yaml.MappingNode {
		begin, end = jsontext.BeginObject, jsontext.EndObject
	}
	err := enc.WriteToken(begin)
	for i := 0; err == nil && i < len(n.Content); i++ {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			err = enc.WriteToken(jsontext.String(n.Content[i].Value)) // A key is a string, even if it looks like a number.
		} else {
			err = encode(enc, n.Content[i])
		}
	}
	if err != nil {
		return err
	}
	return enc.WriteToken(end)
}

// jsonLiteral returns a null, number or boolean as JSON, and "" for any other scalar.
func jsonLiteral(n *yaml.Node) string {
	if isNull(n) {
		return "null"
	}
	if n.Style == 0 && jsonNumber.MatchString(n.Value) { // Style 0 is plain: no quotes and no tag.
		return n.Value
	}
	var value any
	if n.Tag == "!!str" || notANumber(n) || n.Decode(&value) != nil {
		return ""
	}
	if literal := fmt.Sprint(value); n.Tag == "!!bool" || jsonNumber.MatchString(literal) {
		return literal
	}
	return ""
}

// notANumber is true for text that only the YAML library takes for a number: a float with no point, such as the
// postal code 08901, or a base prefix in upper case, as in 0X1F. A B in 0x1B is only a digit.
func notANumber(n *yaml.Node) bool {
	return n.Tag == "!!float" && !strings.Contains(n.Value, ".") || strings.ContainsAny(n.Value, "XOB") && !strings.Contains(n.Value, "0x")
}
