package schema

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/kaptinlin/jsonschema"
	"pgregory.net/rapid"
)

// library compiles a schema with none of this package's code, as an oracle.
func library(t fataler, doc []byte) *jsonschema.Schema {
	t.Helper()
	c := jsonschema.NewCompiler().SetAssertFormat(true)
	clear(c.Loaders)
	s, err := c.Compile(doc)
	if err != nil || len(s.UnresolvedReferenceURIs()) > 0 {
		t.Fatalf("%s does not stand alone: %v", doc, err)
	}
	return s
}

type member struct{ name, value string }

func text(members []member) string {
	var parts []string
	for _, m := range members {
		parts = append(parts, `"`+m.name+`":`+m.value)
	}
	return "{" + strings.Join(parts, ",") + "}"
}

var (
	anyName = rapid.SampledFrom([]string{
		"type", "key", "value", "old_value", "headers", "operation", "txid", "timestamp", "control", "offset", "Key", "", "x",
	})
	anyValue = rapid.SampledFrom([]string{
		`""`, `"x"`, `"\u0000"`, `null`, `true`, `0`, `1.5`, `[]`, `["insert"]`, `{}`, `{"control":"reset"}`,
		`"insert"`, `"update"`, `"d\u0065lete"`, `"upsert"`, `"reset"`, `"snapshot-start"`, `"snapshot-end"`, `"Reset"`,
	})
	anyTime = rapid.StringMatching(`(0000|2024|2026|9999)-(01|02|12|12|13)-(01|29|31)[TTTt ](00|15|23|23|24):(00|59|59|60):(00|59|59|60|61)` +
		`(|||\.[0-9]{0,12}|,5)(Z|Z|z||[+-](00|08|23|24):(00|00|59|60))`)
)

// messages draws valid messages, about half of them with a member dropped, added
// or replaced: mistakes at the edge of the schema are the ones worth finding.
func messages(types, values *rapid.Generator[string]) *rapid.Generator[string] {
	disturb := func(t *rapid.T, members []member) []member {
		if rapid.IntRange(0, 2).Draw(t, "disturb") == 2 {
			name := anyName.Draw(t, "name")
			members = slices.DeleteFunc(members, func(m member) bool { return m.name == name })
			if rapid.IntRange(0, 2).Draw(t, "put") > 0 {
				members = append(members, member{name, anyValue.Draw(t, "value")})
			}
		}
		return rapid.Permutation(members).Draw(t, "order")
	}
	return rapid.Custom(func(t *rapid.T) string {
		var top, headers []member
		maybe := func(to *[]member, name, value string) {
			if rapid.Bool().Draw(t, name) {
				*to = append(*to, member{name, value})
			}
		}
		if op := rapid.SampledFrom(slices.Concat(lenientOperations, controls)).Draw(t, "op"); slices.Contains(controls, op) {
			headers = []member{{"control", `"` + op + `"`}}
			maybe(&headers, "offset", `"7"`)
		} else {
			top = []member{{"type", `"` + types.Draw(t, "type") + `"`}, {"key", `"k"`}, {"value", values.Draw(t, "value")}}
			headers = []member{{"operation", `"` + op + `"`}}
			maybe(&top, "old_value", anyValue.Draw(t, "old"))
			maybe(&headers, "txid", `"1"`)
			maybe(&headers, "timestamp", `"`+rapid.OneOf(rapid.Just("2026-03-01T10:00:00Z"), anyTime).Draw(t, "time")+`"`)
		}
		return text(disturb(t, append(top, member{"headers", text(disturb(t, headers))})))
	})
}

// agree checks that a rule and a schema give one verdict, on both kinds of message.
func agree(t *testing.T, rule *Rule, doc []byte, bodies *rapid.Generator[string]) {
	oracle := library(t, doc)
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		for _, body := range rapid.SliceOfN(bodies, 15, 15).Draw(t, "bodies") {
			_, err := rule.Check([]byte(body), depth)
			checkReason(t, err)
			if want := oracle.ValidateJSON([]byte(body)).IsValid(); (err == nil) != want {
				t.Fatalf("%s: the schema says valid = %v, Check says %v", body, want, err)
			}
			verdicts[err == nil]++
		}
	})
	if min(verdicts[true], verdicts[false])*10 < max(verdicts[true], verdicts[false]) {
		t.Errorf("the messages were too one-sided to prove much: %v", verdicts)
	}
}

func TestTypedCheckEqualsSchema(t *testing.T) {
	rule := mustCompile(t, nil, "")
	agree(t, rule, rule.Document(), messages(rapid.Just("t"), anyValue))
}

// The schema's decoder refuses the first two, and a schema cannot speak of the third.
func TestTypedCheckDiffersOnlyAsIntended(t *testing.T) {
	rule := mustCompile(t, nil, "")
	passes := func(body string) bool {
		_, err := rule.Check([]byte(body), depth)
		return err == nil
	}
	rapid.Check(t, func(t *rapid.T) {
		body := messages(rapid.Just("t"), anyValue).Draw(t, "body")
		if passes("\ufeff"+body) != passes(body) {
			t.Fatal("a BOM changed the verdict")
		}
		if passes(strings.NewReplacer(`:"k"`, `:"\ud83d"`, `:"x"`, `:"x\udc00"`).Replace(body)) != passes(body) {
			t.Fatal("half a surrogate pair changed the verdict")
		}
		for _, m := range []string{`"key":"k"`, `"txid":"1"`, `"offset":"7"`} {
			if strings.Contains(body, m) && passes(strings.Replace(body, m, m+","+m, 1)) {
				t.Fatalf("%s passed twice", m)
			}
		}
	})
}

// awkward holds schemas that break when pasted into a larger one, each with a
// value that passes and one that does not.
var awkward = map[string][3]string{
	"defs":      {`{"$defs":{"change":{"type":"integer"}},"items":{"$ref":"#/$defs/change"}}`, `[1]`, `["x"]`},
	"recursive": {`{"type":"array","items":{"$ref":"#"}}`, `[[[]]]`, `[[1]]`},
	"anchor":    {`{"items":{"$ref":"#a"},"$defs":{"a/b ~%é":{"$anchor":"a","type":"null"}}}`, `[null]`, `[1]`},
	"id 1":      {`{"$id":"https://app.example/a","items":{"$ref":"b"},"$defs":{"b":{"$id":"b","const":null}}}`, `[null]`, `[1]`},
	"id 2":      {`{"$id":"https://app.example/a","items":{"$ref":"https://app.example/a#/$defs/b"},"$defs":{"b":{"const":""}}}`, `[""]`, `[1]`},
	"dynamic":   {`{"$dynamicAnchor":"a","type":"array","items":{"$dynamicRef":"#a"}}`, `[[]]`, `[1]`},
	"draft 7": {`{"$schema":"http://json-schema.org/draft-07/schema#","$ref":"#/definitions/pair","type":"null",
		"definitions":{"pair":{"items":[{"type":"integer"}],"additionalItems":false}}}`, `[1]`, `[1,2]`},
	"draft 4": {`{"$schema":"http://json-schema.org/draft-04/schema#","id":"https://app.example/a",
		"minimum":1,"exclusiveMinimum":true}`, `1.5`, `1`},
	"relative id": {`{"$id":"T0","type":"array","items":{"$ref":"T0"}}`, `[[]]`, `[[1]]`},
	"repeated id": {`{"properties":{"a":{"$id":"T0","type":"array","items":{"$ref":"T0"}},"b":{"$id":"T0","type":"array","items":{"$ref":"T0"}}}}`,
		`{"a":[[]],"b":[[]]}`, `{"b":[[1]]}`},
	"ids in defs": {`{"$ref":"A","$defs":{"A":{"$id":"A","items":{"$ref":"B#b"}},"B":{"$id":"B","not":{"$anchor":"b","type":"null"}}}}`, `[null]`, `[1]`},
	"both defs": {`{"$defs":{"a":{"type":"null"}},"definitions":{"a":{"type":"integer"},"unused":{"pattern":"(?!x)"}},
		"properties":{"x":{"$ref":"#/$defs/a"},"y":{"$ref":"#/definitions/a"}}}`, `{"x":null,"y":1}`, `{"y":null}`},
	"components": {`{"$ref":"#/components/schemas/A","components":{"schemas":{"A":{"type":"array","items":{"$ref":"#/components/schemas/B~1%20c"}},
		"B/ c":{"anyOf":[{"maximum":9007199254740992,"type":"integer"},{"$ref":"#/components/schemas/A"}]}}}}`, `[[1],9007199254740992]`, `[[9007199254740993]]`},
	"components 7": {`{"$schema":"http://json-schema.org/draft-07/schema#","$ref":"#/x/0",
		"x":[{"$ref":"#/definitions/a","type":"null"}],"definitions":{"a":{"type":"integer"}}}`, `1`, `null`},
	"dependencies": {`{"dependencies":{"a":["b"]}}`, `{"a":1,"b":2}`, `{"a":1}`},
	"empty":        {`{"properties":{"a":{"not":{}}},"contains":{}}`, `[1]`, `{"a":1}`},
	"booleans":     {`{"properties":{"a":{"$ref":"#/$defs/any"},"b":{"$ref":"#/$defs/none"}},"$defs":{"any":{},"none":false}}`, `{"a":1}`, `{"b":1}`},
	"digits":       {`{"maximum":9007199254740993,"minimum":0}`, `9007199254740993`, `9007199254740994`},
	"$ref/#~":      {`{"type":"string","format":"uuid"}`, `"00000000-0000-0000-0000-000000000000"`, `"x"`},
}

func TestDocumentAgreesWithCheck(t *testing.T) {
	names := slices.Sorted(maps.Keys(awkward))
	types := map[string]string{}
	var values []string
	for _, name := range names {
		types[name] = awkward[name][0]
		values = append(values, awkward[name][1], awkward[name][2])
	}
	rule := mustCompile(t, types, "")
	document := library(t, rule.Document())
	for _, name := range names {
		for value, want := range map[string]bool{awkward[name][1]: true, awkward[name][2]: false} {
			body := fmt.Appendf(nil, `{"type":%q,"key":"k","value":%s,"headers":{"operation":"insert"}}`, name, value)
			_, err := rule.Check(body, depth)
			if valid := document.ValidateJSON(body).IsValid(); valid != want || (err == nil) != want {
				t.Errorf("%s: want valid = %v; the document says %v, Check says %v", body, want, valid, err)
			}
		}
	}
	if doc := string(rule.Document()); strings.Count(doc, `"$schema"`) != 1 || strings.Contains(doc, `"$id"`) {
		t.Errorf("the document is not one resource of one draft: %s", doc)
	}
	agree(t, rule, rule.Document(), messages(rapid.SampledFrom(append(names, "unlisted")), rapid.SampledFrom(values)))
}

// A JavaScript string is a list of UTF-16 code units, so keys are equal if those are.
func TestKeysAreEqualAsInJavaScript(t *testing.T) {
	rule := mustCompile(t, nil, "")
	units := rapid.SliceOfN(rapid.SampledFrom([]rune{'a', '/', '\n', '\\', 'é', 0xfffd, 0xd83d, 0xd83e, 0xde00}), 1, 3)
	decoded := func(t *rapid.T, key []rune) string {
		var spelling string
		for i := 0; i < len(key); i++ {
			u := key[i]
			ways := []string{fmt.Sprintf(`\u%04x`, u), fmt.Sprintf(`\u%04X`, u)}
			if short, ok := map[rune]string{'/': `\/`, '\n': `\n`, '\\': `\\`}[u]; ok {
				ways = append(ways, short)
			} else if !utf16.IsSurrogate(u) {
				ways = append(ways, string(u))
			} else if u < 0xdc00 && i+1 < len(key) && key[i+1] == 0xde00 && rapid.Bool().Draw(t, "literal") {
				ways, i = []string{string(utf16.DecodeRune(u, key[i+1]))}, i+1
			}
			spelling += rapid.SampledFrom(ways).Draw(t, "spelling")
		}
		m, err := rule.Check([]byte(`{"type":"t","key":"`+spelling+`","headers":{"operation":"delete"}}`), depth)
		if err != nil {
			t.Fatal(err)
		}
		return m.Key
	}
	rapid.Check(t, func(t *rapid.T) {
		seen := map[string][]rune{}
		for _, key := range rapid.SliceOfN(units, 30, 30).Draw(t, "keys") {
			got := decoded(t, key)
			if again := decoded(t, key); again != got {
				t.Fatalf("%x is both %q and %q", key, got, again)
			}
			if other, ok := seen[got]; ok && !slices.Equal(other, key) {
				t.Fatalf("%x and %x are both %q", key, other, got)
			}
			seen[got] = key
		}
	})
}

func TestParseTimeKeepsTheInstant(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, in := range rapid.SliceOfN(anyTime, 50, 50).Draw(t, "times") {
			out, err := ParseTime(in)
			if (err == nil) != jsonschema.IsDateTime(in) {
				t.Fatalf("%s: the library disagrees with %v", in, err)
			}
			if err != nil {
				continue
			}
			if !jsonschema.IsDateTime(out) || !strings.HasSuffix(out, "Z") {
				t.Fatalf("%s became %s", in, out)
			}
			want, err := time.Parse(time.RFC3339, strings.ToUpper(in))
			if got, _ := time.Parse(time.RFC3339, out); err == nil && want.UTC().Year() >= 0 && want.UTC().Year() <= 9999 && !got.Equal(want) {
				t.Fatalf("%s became %s", in, out)
			}
		}
	})
}

func TestDocumentAgreesWithCheckOnDrawnSchemas(t *testing.T) {
	t.Parallel()
	// The library alone knows neither this pattern nor this format, and it is wrong about
	// unevaluatedProperties beside a subschema that is true.
	noOracle := regexp.MustCompile("u00e9|int64|unevaluatedProperties")
	schemas, values := someSchema(1), rapid.SliceOfN(someValue(1), 10, 10)
	rapid.Check(t, func(t *rapid.T) {
		doc := jsonOf(t, with(schemas.Draw(t, "schema").(object), object{"$defs": object{"a": rapid.Bool().Draw(t, "a")}}))
		if noOracle.Match(doc) {
			t.Skip()
		}
		rule := mustCompile(t, map[string]string{"t": string(doc)}, "")
		document := library(t, rule.Document())
		for _, value := range values.Draw(t, "values") {
			body := insert(string(jsonOf(t, value)))
			if _, err := rule.Check(body, depth); (err == nil) != document.ValidateJSON(body).IsValid() {
				t.Fatalf("%s under %s: the document disagrees with %v", body, doc, err)
			}
		}
	})
}
