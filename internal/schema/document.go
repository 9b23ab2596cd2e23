package schema

import (
	_ "embed"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// EventSchema is the JSON Schema of what a subscription receives: its root for an
// event, and its $defs for "subscribed" and "unsubscribed".
//
//go:embed event.schema.json
var EventSchema []byte

//go:embed state-protocol.schema.json
var stateSchema []byte

type object = map[string]any

// stateDocument is the State Protocol's schema, narrowed to the types if there are any.
func stateDocument(types map[string]*validator) ([]byte, error) {
	var doc object
	if err := json.Unmarshal(stateSchema, &doc); err != nil {
		return nil, err
	}
	if len(types) > 0 {
		defs := doc["$defs"].(object)
		names := slices.Sorted(maps.Keys(types))
		var rules []any
		for i, name := range names {
			// Numbered, because a type's name may hold what a $ref cannot.
			def := "value" + strconv.Itoa(i+1)
			value, err := embedAt(types[name].source, jsontext.Pointer("/$defs/"+def))
			if err != nil {
				return nil, err
			}
			defs[def] = value
			rules = append(rules, object{
				"if": object{"required": []string{"type"}, "properties": object{
					"type":    object{"const": name},
					"headers": object{"$ref": "#/$defs/writes"},
				}},
				"then": object{"properties": object{"value": object{"$ref": "#/$defs/" + def}}},
			})
		}
		doc["properties"] = object{"type": object{"enum": names}}
		doc["allOf"] = rules
	}
	return json.Marshal(doc, json.Deterministic(true))
}
