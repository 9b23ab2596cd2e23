package schema

import (
	"encoding/json"
	"testing"

	"pgregory.net/rapid"
)

var (
	someName   = rapid.SampledFrom([]string{"a", "b", "ab"})
	someScalar = rapid.SampledFrom([]any{
		nil, true, false, "", "a", "é😀", "1", "2026-03-01", "2026-03-01T10:00:00Z",
		json.Number("0"), json.Number("-0"), json.Number("1"), json.Number("1.0"), json.Number("1.5"), json.Number("2"), json.Number("2e-1"),
	})
)

func someValue(depth int) *rapid.Generator[any] {
	if depth == 0 {
		return someScalar
	}
	inner := someValue(depth - 1)
	return rapid.OneOf(someScalar, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(someName, inner, 0, 3).AsAny())
}

// someSchema draws from the keywords of the fast path, and from some that it must leave to the library.
func someSchema(depth int) *rapid.Generator[any] {
	if depth == 0 {
		return rapid.SampledFrom([]any{true, false, object{}, object{"type": "string"}, object{"type": "integer"}, object{"$ref": "#/$defs/a"}})
	}
	inner, small := someSchema(depth-1), rapid.IntRange(0, 2).AsAny()
	list, named := rapid.SliceOfN(inner, 1, 2).AsAny(), rapid.MapOfN(someName, inner, 1, 2).AsAny()
	types := rapid.SampledFrom([]string{"object", "array", "string", "number", "integer", "boolean", "null"})
	var keywords []*rapid.Generator[object]
	add := func(value *rapid.Generator[any], names ...string) {
		for _, name := range names {
			keywords = append(keywords, rapid.Map(value, func(v any) object { return object{name: v} }))
		}
	}
	add(inner, "items", "additionalProperties", "not", "contains", "propertyNames", "unevaluatedProperties")
	add(list, "allOf", "anyOf", "oneOf", "prefixItems")
	add(named, "properties", "patternProperties", "dependentSchemas")
	add(small, "minItems", "maxItems", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minProperties")
	add(rapid.OneOf(types.AsAny(), rapid.SliceOfN(types, 1, 3).AsAny()), "type")
	add(someValue(1), "const", "default")
	add(rapid.SliceOfN(someValue(1), 1, 4).AsAny(), "enum")
	add(rapid.SliceOfN(someName, 0, 2).AsAny(), "required")
	add(rapid.SampledFrom([]any{"^a", `\u00e9`, `^\d+$`}), "pattern")
	add(rapid.SampledFrom([]any{"date", "date-time", "int64"}), "format")
	add(rapid.SampledFrom([]any{"#/$defs/a"}), "$ref")
	return rapid.Custom(func(t *rapid.T) any {
		schema := object{}
		// Permutation favours no keyword, where OneOf would favour the first ones.
		for _, keyword := range rapid.Permutation(keywords).Draw(t, "keywords")[:rapid.IntRange(1, 3).Draw(t, "count")] {
			schema = with(schema, keyword.Draw(t, "keyword"))
		}
		return schema
	})
}

func TestFastPathAcceptsOnlyWhatTheLibraryDoes(t *testing.T) {
	t.Parallel()
	schemas, values := rapid.OneOf(someSchema(1), someSchema(2)), rapid.SliceOfN(someValue(2), 40, 40)
	drafts := rapid.SampledFrom([]string{"https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#"})
	var valid, fast int
	rapid.Check(t, func(t *rapid.T) {
		var instances []any
		for _, value := range values.Draw(t, "values") {
			instance, err := decode(jsonOf(t, value), "")
			if err != nil {
				t.Fatal(err)
			}
			instances = append(instances, instance)
		}
		for range 10 {
			doc := jsonOf(t, with(schemas.Draw(t, "schema").(object), object{
				"$schema": drafts.Draw(t, "draft"), "$defs": object{"a": object{"type": []string{"string", "null", "object"}}},
			}))
			v, err := loadSchema(doc, Options{})
			if err != nil {
				t.Fatalf("%s: %v", doc, err)
			}
			library := <-v.idle
			for _, instance := range instances {
				want, got := library.schema.Validate(instance).IsValid(), v.fast.accepts(v.fast.root, instance)
				if got && !want {
					t.Fatalf("%s: only the fast path accepts %s", doc, jsonOf(t, instance))
				}
				if want {
					valid++
				}
				if got {
					fast++
				}
			}
		}
	})
	if fast*4 < valid {
		t.Errorf("the fast path took only %d of %d valid values", fast, valid)
	}
}

// generated has the shape that pydantic gives to a model with a nested model, an enum and an optional date.
const (
	generated = `{"title":"Order","type":"object","required":["id","status","lines"],"additionalProperties":false,
		"$defs":{"Status":{"title":"Status","type":"string","enum":["new","paid"]},
			"Line":{"title":"Line","type":"object","required":["sku","qty"],"properties":{
				"sku":{"title":"Sku","type":"string","pattern":"^[A-Z]+$","maxLength":20},"qty":{"title":"Qty","type":"integer","minimum":1}}}},
		"properties":{"id":{"title":"Id","type":"string","format":"uuid"},"status":{"$ref":"#/$defs/Status"},
			"paid_at":{"title":"Paid At","default":null,"anyOf":[{"type":"string","format":"date-time"},{"type":"null"}]},
			"lines":{"title":"Lines","type":"array","items":{"$ref":"#/$defs/Line"}}}}`
	generatedValue = `{"id":"00000000-0000-0000-0000-000000000000","status":"paid","paid_at":"2026-03-01T10:00:00Z",` +
		`"lines":[{"sku":"TEA","qty":2},{"sku":"CAKE","qty":1}]}`
)

func TestFastPathCoversAGeneratedSchema(t *testing.T) {
	fast := mustCompile(t, nil, generated).payload.fast
	if instance, err := decode([]byte(generatedValue), ""); err != nil || !fast.accepts(fast.root, instance) {
		t.Errorf("the value was left to the library: %v", err)
	}
}
