package schema

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

// A schema that compiles judges a value in the same way with and without the fast path,
// and after the catalog has embedded it and rewritten its references.
func FuzzSchemaReferences(f *testing.F) {
	for doc, value := range map[string]string{
		`{"$defs":{"a/b":{"type":"string"}},"items":{"$ref":"#/$defs/a~1b"}}`:                                   `["x",1]`,
		`{"components":{"n":[{"minimum":2}]},"properties":{"n":{"$ref":"#/components/n/0"}}}`:                   `{"n":1}`,
		`{"$id":"http://a/b","$defs":{"c":{"$id":"c","$anchor":"x","enum":[1]}},"anyOf":[{"$ref":"c#x"}]}`:      `1`,
		`{"$dynamicAnchor":"n","required":["k"],"properties":{"k":{"items":{"$dynamicRef":"#n"}}}}`:             `{"k":[{}]}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","definitions":{"a":{}},"$ref":"#/definitions/a"}`: `null`,
	} {
		f.Add(doc, value)
	}
	f.Fuzz(func(t *testing.T, doc, value string) {
		rule, err := Compile(map[string][]byte{"t": []byte(doc)}, nil, Options{})
		if checkReason(t, err); err != nil || !json.Valid([]byte(value)) {
			return
		}
		_, verdict := rule.Check(insert(value), depth)
		checkReason(t, verdict)

		clear(rule.types["t"].fast.supported)
		if _, err := rule.Check(insert(value), depth); (err == nil) != (verdict == nil) {
			t.Fatalf("the fast path says %v, and the library %v", verdict, err)
		}
		embedded, err := Compile(nil, rule.Document(), Options{})
		if err != nil {
			t.Fatalf("the catalog's %s does not compile: %v", rule.Document(), err)
		}
		if _, err := embedded.Check(insert(value), depth); (err == nil) != (verdict == nil) {
			t.Fatalf("the rule says %v, and the catalog's %s says %v", verdict, rule.Document(), err)
		}
	})
}

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{`^[\u4e00-\u9fa5]+$`, `\ud83d\uDE00\u{1F600}`, `[^]\cJ[\b]`, `\p{Script=Greek}`, `(?<=a)\1`, "😀*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		translated, err := toRE2(text)
		checkReason(t, err)
		if _, invalid := regexp.Compile(text); invalid == nil && translated != text {
			t.Fatalf("a pattern of RE2 became %q, %v", translated, err)
		}

		// The text in JavaScript's escapes is a pattern for just that text.
		var escaped strings.Builder
		for _, unit := range utf16.Encode([]rune(text)) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
		if translated, err = toRE2(escaped.String()); err != nil {
			t.Fatal(err)
		}
		if literal, complete := regexp.MustCompile(translated).LiteralPrefix(); !strings.ContainsRune(text, utf8.RuneError) && (literal != text || !complete) {
			t.Fatalf("%s became %s", &escaped, translated)
		}
	})
}
