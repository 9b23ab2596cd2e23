package schema

import (
	_ "embed"
	"maps"
	"regexp"
	"slices"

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

// stateDocument returns the State Protocol's schema as it applies to one topic.
func stateDocument(types map[string]*validator, lenient bool) ([]byte, error) {
	var doc object
	if err := json.Unmarshal(stateSchema, &doc); err != nil {
		return nil, err
	}
	if lenient {
		allowLenient(doc)
	}
	if len(types) > 0 {
		if err := splitByType(doc, types); err != nil {
			return nil, err
		}
	}
	return json.Marshal(doc, json.Deterministic(true))
}

// child returns the object at a path in doc.
func child(doc object, path ...string) object {
	for _, name := range path {
		doc = doc[name].(object)
	}
	return doc
}

// allowLenient adds the operation upsert, and allows further members in "headers". A member that the
// protocol defines keeps its type, in changes and in control messages alike.
func allowLenient(doc object) {
	change := child(doc, "$defs", "change", "properties", "headers")
	control := child(doc, "$defs", "control", "properties", "headers")
	// "writes" matches the headers of the operations that need a value.
	for _, headers := range []object{change, child(doc, "$defs", "writes")} {
		operation := child(headers, "properties", "operation")
		operation["enum"] = append(operation["enum"].([]any), OpUpsert)
	}
	known := maps.Clone(child(change, "properties"))
	maps.Copy(known, child(control, "properties"))
	for forbidden, headers := range map[string]object{"control": change, "operation": control} {
		headers["additionalProperties"], headers["properties"] = true, with(known, object{forbidden: false})
	}
}

// with returns a copy of o that also has the given members.
func with(o, members object) object {
	o = maps.Clone(o)
	maps.Copy(o, members)
	return o
}

// unchecked accepts every value. It stands for the value of a delete, which is not
// validated. Written as true or {}, it would make a type generator give up on "value" for
// all changes. json-schema-to-typescript infers a string and a number from the two defaults. Their
// intersection is empty, so the generated type of "value" is that of the entity's schema alone.
var unchecked = object{
	"$comment": "Accepts any value, as a delete may have. The defaults only make TypeScript generators leave this case out.",
	"allOf":    []any{object{"default": ""}, object{"default": 0}},
}

// notInDefName matches what is left out of a name under $defs, so that no tool has to unescape a $ref.
var notInDefName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// splitByType replaces the schema of a change by one for each entity type. Code generators
// turn that into a union by "type". They would ignore rules under "if" and "then".
func splitByType(doc object, types map[string]*validator) error {
	defs := child(doc, "$defs")
	change, control := child(defs, "change"), child(defs, "control")
	delete(defs, "change")
	var alternatives []any
	for _, name := range slices.Sorted(maps.Keys(types)) {
		prefix := notInDefName.ReplaceAllString(name, "_")
		valueDef, changeDef := unusedName(defs, prefix+"Value"), unusedName(defs, prefix+"Change")
		value, err := embedAt(types[name].source, jsontext.Pointer("/$defs/"+valueDef))
		if err != nil {
			return err
		}
		valueRef := object{"$ref": "#/$defs/" + valueDef}
		defs[valueDef], defs[changeDef] = value, with(change, object{
			"properties": with(child(change, "properties"), object{
				"type":  object{"const": name},
				"value": with(child(change, "properties", "value"), object{"anyOf": []any{object{"$ref": "#/$defs/unchecked"}, valueRef}}),
			}),
			"then": with(child(change, "then"), object{"properties": object{"value": valueRef}}),
		})
		alternatives = append(alternatives, object{"$ref": "#/$defs/" + changeDef})
	}
	defs["unchecked"] = unchecked
	// A control message has no "type" anyway. Saying so lets typed code read "type" on any message.
	child(control, "properties")["type"] = false
	doc["oneOf"] = append(alternatives, object{"$ref": "#/$defs/control"})
	return nil
}
