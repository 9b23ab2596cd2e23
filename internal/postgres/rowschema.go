package postgres

import (
	"bytes"

	"github.com/go-json-experiment/json"
)

// RowSchemas has, for each topic, the JSON Schema of its table's rows under their entity type.
type RowSchemas map[string]map[string][]byte

type jsonSchema map[string]any

// rowSchema describes the value of an event, with its members in the order of the settings.
func (t *table) rowSchema(settings *Table) []byte {
	properties := make([][]byte, len(settings.Columns))
	for i, name := range settings.Columns {
		c := t.column(name)
		properties[i] = append(append(jsonText(name), ':'), jsonText(c.schema(c.Kind, !c.NotNull))...)
	}
	return bytes.Join([][]byte{
		[]byte(`{"type":"object","properties":{`), bytes.Join(properties, []byte(",")),
		[]byte(`},"required":`), jsonText(settings.Columns), []byte(`,"additionalProperties":false}`),
	}, nil)
}

func jsonText(v any) []byte {
	text, _ := json.Marshal(v, json.Deterministic(true)) // Every caller passes strings, lists and maps of them.
	return text
}

// schema describes what to_jsonb makes of a column, or of one of its elements.
func (c *column) schema(kind string, nullable bool) jsonSchema {
	typed := func(name string) jsonSchema {
		if nullable {
			return jsonSchema{"type": []string{name, "null"}}
		}
		return jsonSchema{"type": name}
	}
	switch kind {
	case "", "json", "jsonb": // An extension's type may have a cast to any JSON.
		return jsonSchema{}
	case "bool":
		return typed("boolean")
	case "int2", "int4", "int8":
		return typed("integer")
	case "float4", "float8", "numeric":
		return jsonSchema{"anyOf": []jsonSchema{typed("number"), {"enum": []string{"NaN", "Infinity", "-Infinity"}}}}
	case "composite":
		return typed("object")
	case "enum":
		labels := make([]any, 0, len(c.Labels)+1)
		for _, label := range c.Labels {
			labels = append(labels, label)
		}
		if nullable {
			labels = append(labels, nil)
		}
		return jsonSchema{"enum": labels}
	case "array":
		// Postgres has no way to forbid a null element.
		s := typed("array")
		if c.Dimensions <= 1 {
			s["items"] = c.schema(c.Element, true)
		}
		return s
	}
	return typed("string")
}
