package schema

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestLenient(t *testing.T) {
	types := map[string]string{"t": `{"type":"integer"}`}
	strict, lenient := mustCompile(t, types, ""), mustCompile(t, types, "", Options{Lenient: true})
	change := func(value, headers string) string {
		return `{"type":"t","key":"k","value":` + value + `,"headers":{` + headers + `}}`
	}
	for body, op := range map[string]string{
		change("1", `"operation":"upsert"`):                                  OpUpsert,
		change("1", `"from":"ann","operation":"insert"`):                     OpInsert,
		change("1", `"offset":"7","operation":"delete"`):                     OpDelete,
		change("1", `"operation":"update","x":{"operation":"delete"},"x":1`): OpUpdate,
		`{"headers":{"control":"reset","from":null}}`:                        OpReset,
		`{"headers":{"control":"reset","txid":"1"}}`:                         OpReset,
	} {
		if m, err := lenient.Check([]byte(body), depth); err != nil || m.Op != op || string(m.Data) != body {
			t.Errorf("%s on a lenient topic: %+v, %v", body, m, err)
		}
		if _, err := strict.Check([]byte(body), depth); !strings.Contains(reasonOf(err), "lenient: true") {
			t.Errorf("%s on a strict topic: %v", body, err)
		}
	}
	for body, want := range map[string]string{
		change(`"x"`, `"operation":"upsert"`):                     `"value" must be integer`,
		`{"type":"t","key":"k","headers":{"operation":"upsert"}}`: `"value" is missing`,
		`{"headers":{"control":"reset","operation":"upsert"}}`:    `cannot have "headers.operation"`,
		`{"headers":{"control":"reset"},"from":"ann"}`:            `"from" is not a member`,
		`{"headers":{"control":"reset","from":tru}}`:              "not valid JSON",
		change("1", `"operation":"upsert","timestamp":"now"`):     "RFC 3339",
		change("1", `"operation":"merge"`):                        "none of insert, update, upsert, delete",
	} {
		_, err := lenient.Check([]byte(body), depth)
		if reason := reasonOf(err); !strings.Contains(reason, want) || strings.Contains(reason, "lenient") {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
	if _, err := Compile(nil, []byte("{}"), Options{Lenient: true}); !strings.Contains(reasonOf(err), "does not go with payload_schema") {
		t.Errorf("lenient with a payload schema: %v", err)
	}
}

func TestLenientCheckEqualsSchema(t *testing.T) {
	t.Parallel()
	for _, types := range []map[string]string{nil, {"t": `{"type":"string"}`, "u": `{"type":"number"}`}} {
		rule := mustCompile(t, types, "", Options{Lenient: true})
		agree(t, rule, rule.Document(), messages(rapid.SampledFrom([]string{"t", "u", "v"}), anyValue))
	}
}

// The schema has the shape that pydantic gives to datetime and Optional[timedelta].
func TestIgnoreFormats(t *testing.T) {
	t.Parallel()
	const doc = `{"properties":{"at":{"type":"string","format":"date-time"},
		"took":{"anyOf":[{"type":"string","format":"duration"},{"type":"null"}]},"next":{"$ref":"#"}}}`
	types := map[string]string{"t": doc}
	for _, value := range []string{`{"at":"2026-03-01T10:00:00"}`, `{"took":"PT1.5S"}`, `{"next":{"took":"PT1.5S"}}`} {
		if _, err := mustCompile(t, types, "").Check(insert(value), depth); !strings.Contains(reasonOf(err), "formats: false") {
			t.Errorf("%s by default: %v", value, err)
		}
		if _, err := mustCompile(t, types, "", Options{IgnoreFormats: true}).Check(insert(value), depth); err != nil {
			t.Errorf("%s: %v", value, err)
		}
		if _, err := mustCompile(t, nil, doc, Options{IgnoreFormats: true}).Check([]byte(value), depth); err != nil {
			t.Errorf("%s under a payload schema: %v", value, err)
		}
	}
	rule := mustCompile(t, types, "", Options{IgnoreFormats: true})
	for body, want := range map[string]string{
		string(insert(`{"at":7}`)): `"value.at" must be string`,
		`{"type":"t","key":"k","headers":{"operation":"delete","timestamp":"2026-03-01T10:00:00"}}`: "RFC 3339",
	} {
		if _, err := rule.Check([]byte(body), depth); !strings.Contains(reasonOf(err), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
	// The limit on recursion is built on a format, and must stay.
	costly := mustCompile(t, nil, `{"allOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`, Options{IgnoreFormats: true})
	body := strings.Repeat("[", 16) + strings.Repeat("]", 16)
	if _, err := costly.Check([]byte(body), depth); !strings.Contains(reasonOf(err), "too long to check") {
		t.Errorf("a costly message: %v", err)
	}
}

func TestJavaScriptPatterns(t *testing.T) {
	for _, tc := range []struct{ pattern, match, other string }{
		{`^[\u4e00-\u9fa5]+$`, "中文", "ab"},
		{`^[^\uFDD0-\uFDEF]*$`, "a:b", "\ufdd5"},
		{`^\ud83d\uDE00$`, "😀", "x"},
		{`^[\uD83D\uDE00-\uD83D\uDE4F]$`, "🙂", "🚀"},
		{`^\u{1F600}+$`, "😀😀", "u"},
		{`^\\u0041\u0042$`, `\u0041B`, "AB"},
		{`^\u002a$`, "*", ""},
		{`^a\cJ$`, "a\n", "a"},
		{`^[^]$`, "\n", ""},
		{`\b\u0061[\b]`, "a\b", "ba\b"},
		{`^\p{Script=Greek}\P{gc=Lu}$`, "αa", "αA"},
	} {
		onValue := mustCompile(t, nil, string(jsonOf(t, object{"pattern": tc.pattern})))
		onName := mustCompile(t, nil, string(jsonOf(t, object{"patternProperties": object{tc.pattern: true}, "additionalProperties": false})))
		for text, want := range map[string]bool{tc.match: true, tc.other: false} {
			_, valueErr := onValue.Check(jsonOf(t, text), depth)
			_, nameErr := onName.Check(jsonOf(t, object{text: 1}), depth)
			if (valueErr == nil) != want || (nameErr == nil) != want {
				t.Errorf("%s on %q: want a match = %v, got %v and %v", tc.pattern, text, want, valueErr, nameErr)
			}
		}
	}
}

func TestCatalogKeepsPatternsAsWritten(t *testing.T) {
	const pattern = `"pattern":"^[\\u4e00-\\u9fa5]+$"`
	if doc := mustCompile(t, map[string]string{"t": "{" + pattern + "}"}, "").Document(); !strings.Contains(string(doc), pattern) {
		t.Errorf("Document() = %s", doc)
	}
}

func TestRefusedPatternNamesItsConstruct(t *testing.T) {
	constructs := []string{"look-around", "back-reference", "repeat count"}
	for pattern, want := range map[string]string{
		`^(?!x)`:        "look-around (?!",
		`\u0061(?<=a)b`: "look-around (?<=",
		`(a)\1`:         `back-reference \1`,
		`(?<q>a)\k<q>`:  `back-reference \k`,
		`^.{1,2000}$`:   "repeat count {1,2000}",
		`(a{50}){50}`:   "repeat count {50}",
		`\é`:            "invalid escape",
		`[a`:            "missing closing ]",
		`\p{Emoji}`:     "Emoji",
	} {
		_, reason, _ := strings.Cut(reasonOf(CheckSchema(jsonOf(t, object{"pattern": pattern}))), fmt.Sprintf("%q", pattern))
		blamesAnother := slices.ContainsFunc(constructs, func(c string) bool { return strings.Contains(reason, c) && !strings.Contains(want, c) })
		if !strings.Contains(reason, want) || blamesAnother {
			t.Errorf("%s: got %q, want %q", pattern, reason, want)
		}
	}
}
