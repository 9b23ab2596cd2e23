package schema

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestBrokenSchemas(t *testing.T) {
	for doc, want := range map[string]string{
		``:                                 "is empty",
		`{"type":"object",}`:               "not valid JSON",
		`{"type":"object","type":"array"}`: `"type"`,
		`null`:                             "must be an object",
		`"order.json"`:                     "must be an object",
		`{"type":"strnig"}`:                `"type" is "strnig"`,
		`{"type":null}`:                    `"type" must be string`,
		`{"type":["string","nul"]}`:        `"type.1" is "nul"`,
		`{"$defs":{"a":{"items":{"type":"int"}}}}`:                       `"$defs.a.items.type" is "int"`,
		`{"properties":{"a":"string"}}`:                                  `"properties.a" must be object or boolean`,
		`{"properties":{"a":null}}`:                                      `"properties.a"`,
		`{"properties":{"a":{"required":true}}}`:                         `"properties.a.required" must be array`,
		`{"minLength":-1}`:                                               `"minLength"`,
		`{"maximum":"5"}`:                                                `"maximum" must be number`,
		`{"multipleOf":0}`:                                               `"multipleOf"`,
		`{"enum":"a"}`:                                                   `"enum"`,
		`{"anyOf":[]}`:                                                   `"anyOf"`,
		`{"minimum":0,"exclusiveMinimum":true}`:                          "draft 4",
		`{"pattern":"^(?!x)"}`:                                           "RE2",
		`{"patternProperties":{"(":{}}}`:                                 "RE2",
		`{"$ref":""}`:                                                    `"$ref"`,
		`{"$ref":"#/$defs/gone"}`:                                        `"#/$defs/gone" is not within`,
		`{"items":{"$ref":"#gone"}}`:                                     `"#gone" is not within`,
		`{"$ref":"address.json"}`:                                        `"address.json" is not within`,
		`{"$ref":"#/components/B","components":{"A":{}}}`:                `"#/components/B" is not within`,
		`{"$ref":"#/components/A","components":{"A":{"type":"int"}}}`:    `"components.A.type" is "int"`,
		`{"$ref":"#/components/A","components":{"A":7}}`:                 `"components.A" must be object or boolean`,
		`{"$ref":"#/components/A","components":{"A":{"$ref":"#/gone"}}}`: `"#/gone" is not within`,
		`{"$id":"T0","items":{"$ref":"T1"}}`:                             `"T1" is not within`,
		`{"$dynamicRef":"#gone"}`:                                        `"#gone" is not within`,
		`{"items":{"$ref":"#/$defs/a","$defs":{"a":{}}}}`:                `"#/$defs/a" is not within`,
		`{"$dynamicAnchor":"a","items":{"$id":"urn:x:b","$dynamicAnchor":"a","items":{"$dynamicRef":"#a"}}}`: "more than one",
	} {
		err := CheckSchema([]byte(doc))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", doc, err, want)
			continue
		}
		checkReason(t, err)
		if _, got := Compile(map[string][]byte{"order": []byte(doc)}, nil, Options{}); reasonOf(got) != `type "order": `+err.Error() {
			t.Errorf("%s: Compile says %v, CheckSchema %v", doc, got, err)
		}
	}
	if _, err := Compile(map[string][]byte{"a": []byte("{}")}, []byte("{}"), Options{}); err == nil {
		t.Error("types went with a payload schema")
	}
}

func TestNothingIsLoaded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was fetched", r.URL)
		_, _ = w.Write([]byte("{}"))
	}))
	defer server.Close()
	for doc, compiles := range map[string]bool{
		`{"$ref":"URL/a.json"}`:                false,
		`{"$id":"URL/a.json","$ref":"b.json"}`: false,
		`{"$schema":"URL/meta.json"}`:          true,
	} {
		if err := CheckSchema([]byte(strings.ReplaceAll(doc, "URL", server.URL))); (err == nil) != compiles {
			t.Errorf("%s: %v", doc, err)
		}
	}
}

func TestSchemaAsEditorsSaveIt(t *testing.T) {
	rule := mustCompile(t, nil, "\ufeff{\r\n  \"type\": \"object\"\r\n}\r\n")
	if got := string(rule.Document()); got != `{"type":"object"}` {
		t.Errorf("Document() = %s", got)
	}
}

func TestVerdicts(t *testing.T) {
	const (
		address = `{"$defs":{"address":{"type":"object","required":["zip","city"],"properties":{"zip":{"type":"string"}}}},
			"properties":{"to":{"anyOf":[{"$ref":"#/$defs/address"},{"type":"null"}]}}}`
		formatsHint = " (to accept it, set formats: false on the topic)"
		lines       = `{"items":{"additionalProperties":false,"properties":{"qty":{"type":"integer","minimum":1}}}}`
	)
	for _, tc := range []struct{ schema, value, want string }{
		{address, `{"to":null}`, ""},
		{address, `{"to":{"city":"x"}}`, `"value.to.zip" is missing`},
		{address, `{"to":{}}`, `"value.to.zip" is missing`},
		{address, `{"to":{"city":"x","zip":1}}`, `"value.to.zip" must be string, not integer`},
		{address, `{"to":7}`, `"value.to" matches none of the schema's alternatives (anyOf)`},
		{lines, `[{},{},{"qty":0},{},{},{},{},{},{},{},{"qty":0}]`, `"value.2.qty" fails minimum: 0 should be at least 1`},
		{lines, `[{"b\n":1,"c\n":1}]`, `"value.0.b\n" is not allowed by the schema`},
		{`{"unevaluatedProperties":false}`, `{"b":1,"a":1}`, `"value.a" is not allowed by the schema`},
		{`{"if":false,"else":{"required":["a"]}}`, `{}`, `"value.a" is missing`},
		{`{"oneOf":[{},{}]}`, `1`, `"value" fails oneOf: value should match exactly one schema but matches multiple at indexes 0, 1`},
		{`{"enum":["new","paid"]}`, `"a\nb"`, `"value" is "a\nb", which is none of new, paid`},
		{`{"dependencies":{"a":{"required":["b"]}}}`, `{"a":1}`, `"value.b" is missing`},

		{`{"format":"email"}`, `"nobody"`, `"value" is not a valid email` + formatsHint},
		{`{"format":"date-time"}`, `"2026-03-01T+1:00:00Z"`, `"value" is not a valid date-time` + formatsHint},
		{`{"format":"date-time"}`, `7`, ""},
		{`{"format":"duration"}`, `"P1DT2H"`, ""},
		{`{"format":"duration"}`, `"2 hours"`, `"value" is not a valid duration` + formatsHint},
		{`{"format":"regex"}`, `"^(?!x)"`, ""},
		{`{"format":"int64"}`, `7`, ""},
		{`{"contentEncoding":"base64","contentMediaType":"image/png"}`, `"AAAA"`, ""},

		{`{"maxLength":4}`, `"hi \ud83d"`, ""},
		{`{"maxProperties":1}`, `{"\ud83d":1,"\ud83e":2}`, `"value" fails maxProperties: value should have at most 1 properties`},
		{`{"properties":{"a":{"type":"string"}}}`, `{"a":"x","a":1}`, `"value.a" must be string, not integer`},

		{`{"const":9007199254740993}`, `9007199254740993`, ""},
		{`{"enum":[9007199254740993]}`, `9007199254740992`, `"value" is "9007199254740992", which is none of 9007199254740993`},
		{`{"multipleOf":0.01}`, `19.99`, ""},
		{`{"type":"integer","minimum":1e308,"multipleOf":2}`, `1.5e999999`, ""},
		{`{"type":"number","exclusiveMinimum":0,"maximum":1e-308}`, `15e-99999999999999999999`, ""},
		{`{"type":"integer"}`, `1e-999999`, `"value" must be integer, not number`},
		{`{"type":"array"}`, "[" + strings.Repeat("9", maxDigits) + "]", ""},
		{`{"type":"array"}`, "[" + strings.Repeat("9", maxDigits+1) + "]",
			`"value.0" is a number of over 1000 digits, too long to check: send it as a string`},

		{`{"properties":{"a":{"type":"string"},"b":{"properties":{"a":{"$ref":"#/properties/a"}}}}}`, `{"b":{"a":1}}`,
			`"value.b.a" must be string, not integer`},
	} {
		_, err := mustCompile(t, map[string]string{"t": tc.schema}, "").Check(insert(tc.value), depth)
		if reasonOf(err) != tc.want {
			t.Errorf("%.80s against %s:\n got %v\nwant %s", tc.value, tc.schema, err, tc.want)
		}
	}
}

// Unbounded, these messages would run for longer than go test allows.
func TestNoMessageStallsTheCheck(t *testing.T) {
	t.Parallel()
	exponents := "[" + strings.Repeat("1e999999,", 20_000) + "1]"
	if _, err := mustCompile(t, nil, `{"items":{"type":"integer"}}`).Check([]byte(exponents), depth); err != nil {
		t.Error(err)
	}

	nested := func(leaf string) []byte { return []byte(strings.Repeat("[", 60) + leaf + strings.Repeat("]", 60)) }
	for doc, body := range map[string][]byte{
		`{"allOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`:                 nested(`"` + strings.Repeat("x", 500_000) + `"`),
		`{"anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}],"format":"uuid"}`: nested(""),
	} {
		rule := mustCompile(t, nil, doc)
		if _, err := rule.Check(body, depth); err == nil || !strings.Contains(err.Error(), "too long to check") {
			t.Errorf("%s: %v", doc, err)
		}
		if _, err := rule.Check([]byte("[[[]]]"), depth); err != nil {
			t.Errorf("%s, the message after it: %v", doc, err)
		}
	}

	duration := `"P` + strings.Repeat("1D", 4<<20) + `"`
	if _, err := mustCompile(t, nil, `{"format":"duration"}`).Check([]byte(duration), depth); err == nil {
		t.Error("a duration of millions of parts passed")
	}
}

func TestALongMessageHasStepsEnough(t *testing.T) {
	t.Parallel()
	long := []byte("[" + strings.Repeat("0,", baseSteps+1000) + "0]")
	for _, doc := range []string{
		`{"items":{"$ref":"#"}}`,
		`{"items":{"anyOf":[{"$ref":"#/$defs/a"},{"$ref":"#/$defs/a"},{"$ref":"#/$defs/a"},{"$ref":"#/$defs/a"},{"$ref":"#/$defs/a"}]},"$defs":{"a":{}}}`,
	} {
		if _, err := mustCompile(t, nil, doc).Check(long, depth); err != nil {
			t.Errorf("%s: %v", doc, err)
		}
	}
}

func TestATreeOfTaggedNodesPassesAtAnyDepth(t *testing.T) {
	t.Parallel()
	var inline, refs, defs []string
	for _, tag := range []string{"doc", "p", "ul", "ol", "li", "quote"} {
		node := `{"required":["type"],"properties":{"type":{"const":"` + tag + `"},"text":{"type":"string"},"content":{"items":{"$ref":"#"}}}}`
		inline, refs, defs = append(inline, node), append(refs, `{"$ref":"#/$defs/`+tag+`"}`), append(defs, `"`+tag+`":`+node)
	}
	tree := func(levels int, leaf string) []byte {
		return []byte(strings.Repeat(`{"type":"li","content":[`, levels) + leaf + strings.Repeat("]}", levels))
	}
	for _, doc := range []string{
		`{"oneOf":[` + strings.Join(inline, ",") + `]}`,
		`{"anyOf":[` + strings.Join(refs, ",") + `],"unevaluatedProperties":false,"$defs":{` + strings.Join(defs, ",") + `}}`,
	} {
		rule := mustCompile(t, nil, doc)
		if _, err := rule.Check(tree(depth/2-1, `{"type":"p","text":"`+strings.Repeat("x", 500_000)+`"}`), depth); err != nil {
			t.Error(err)
		}
		for _, leaf := range []string{`{"type":"p","text":1}`, `{"type":"table"}`, `{}`} {
			if _, err := rule.Check(tree(8, leaf), depth); err == nil || !strings.HasPrefix(err.Error(), `"content.0.content.0`) {
				t.Errorf("%s: %v", leaf, err)
			}
		}
	}
}
