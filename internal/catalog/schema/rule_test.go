package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

const depth = 128

type sample struct {
	Name, Body   string
	Event        bool
	DataContains string `json:"data_contains"`
	OccurredAt   string `json:"occurred_at"`
	ReasonNames  string `json:"reason_names"`
}

func samples(t testing.TB) (all []sample) {
	t.Helper()
	file, err := os.ReadFile("testdata/messages.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(file) {
		var s sample
		if err := json.Unmarshal(line, &s); err != nil {
			t.Fatal(err)
		}
		all = append(all, s)
	}
	return all
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func mustCompile(t fataler, types map[string]string, payload string, opts ...Options) *Rule {
	t.Helper()
	docs := map[string][]byte{}
	for name, doc := range types {
		docs[name] = []byte(doc)
	}
	r, err := Compile(docs, []byte(payload), cmp.Or(opts...))
	if err != nil {
		t.Fatalf("Compile: %v", err)
	}
	return r
}

func jsonOf(t fataler, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatalf("Marshal: %v", err)
	}
	return text
}

func TestSamples(t *testing.T) {
	rules := map[string]*Rule{
		"plain": mustCompile(t, nil, ""),
		"types": mustCompile(t, map[string]string{"user": `{"maxLength":8}`}, ""),
	}
	for kind, rule := range rules {
		for _, s := range samples(t) {
			t.Run(kind+"/"+s.Name, func(t *testing.T) {
				m, err := rule.Check([]byte(s.Body), depth)
				switch {
				case (err == nil) != s.Event:
					t.Fatalf("event = %v, but the error is %v", s.Event, err)
				case err != nil:
					t.Log(err)
					if !strings.Contains(err.Error(), s.ReasonNames) {
						t.Errorf("the reason does not name %q", s.ReasonNames)
					}
				case !bytes.Contains(m.Data, []byte(s.DataContains)) || m.OccurredAt != s.OccurredAt || !json.Valid(m.Data):
					t.Errorf("got %s at %q", m.Data, m.OccurredAt)
				}
			})
		}
	}
}

func insert(value string) []byte {
	return []byte(`{"type":"t","key":"k","value":` + value + `,"headers":{"operation":"insert"}}`)
}

func TestDataLosesOnlyBOMAndWhitespace(t *testing.T) {
	const value = `{"z":10.50,"a":[1E+2,-0,9007199254740993],"z":" \u00e9\/\ud83d <b>\" ` + "\u2028" + `"}`
	spaced := strings.NewReplacer(`,"`, ",\r\n\t\"", `":`, `" : `).Replace(string(insert(value)))
	for _, rule := range []*Rule{mustCompile(t, nil, ""), mustCompile(t, nil, "true")} {
		for _, body := range []string{string(insert(value)), "\ufeff " + spaced + "\r\n"} {
			m, err := rule.Check([]byte(body), depth)
			if err != nil || !bytes.Equal(m.Data, insert(value)) {
				t.Errorf("%q gave %q, %v", body, m.Data, err)
			}
		}
	}
}

func TestMessageMembers(t *testing.T) {
	rule := mustCompile(t, nil, "")
	for body, want := range map[string]Message{
		`{"headers":{"operation":"delete"},"\u006bey":"a\nb","type":"\u00e9"}`: {Op: OpDelete, Type: "é", Key: "a\nb"},
		`{"headers":{"control":"snapshot\u002dend"}}`:                          {Op: OpSnapshotEnd},
	} {
		want.Data = []byte(body)
		if got, err := rule.Check([]byte(body), depth); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v, %v", body, got, err)
		}
	}
	got, err := mustCompile(t, nil, "{}").Check(insert("1"), depth)
	if err != nil || !reflect.DeepEqual(got, Message{Data: insert("1")}) {
		t.Errorf("under a payload schema: %+v, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	rule := mustCompile(t, nil, "")
	for body, want := range map[string]string{
		"\xff\xfe{\x00}\x00":                                            "not UTF-8", // UTF-16
		string(insert("\"\xff\"")):                                      "not UTF-8",
		string(insert("\"\xed\xa0\xbd\"")):                              "not UTF-8",
		"\ufeff\ufeff" + string(insert("1")):                            "not valid JSON",
		string(insert("1")) + string(insert("1")):                       "more text follows",
		string(insert("1 2")):                                           "not valid JSON",
		"[" + string(insert("1")) + "]":                                 "not an array",
		`{"headers":{"control":"reset","c\u006fntrol":"reset"}}`:        `"headers.control" is given twice`,
		`{"headers":{},"headers":{"control":"reset"}}`:                  `"headers" is given twice`,
		`{"type":"t","key":"k","operation":"delete"}`:                   `it belongs in "headers"`,
		`{"key":"k","headers":{"operation":"delete"}}`:                  `"type" is missing`,
		`{"headers":{"operation":"delete","offset":"1"}}`:               `"headers.offset"`,
		`{"headers":{"control":"reset","txid":"1"}}`:                    `"headers.txid"`,
		`{"headers":null}`:                                              `"headers" must be an object`,
		`{"a\nb` + strings.Repeat("x", 100_000) + `":1,"headers":null}`: `"a\nbxx`,
	} {
		_, err := rule.Check([]byte(body), depth)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", body, err, want)
		}
		checkReason(t, err)
	}
}

// checkReason holds an error to what a log line and a problem document need.
func checkReason(t fataler, err error) {
	t.Helper()
	if err == nil {
		return
	}
	s := err.Error()
	if len(s) > 1200 || !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		t.Fatalf("the reason is not one short line: %q", s)
	}
}

func TestDepthLimit(t *testing.T) {
	nested := func(n int) []byte { return insert(strings.Repeat("[", n-1) + `"[[\"{{"` + strings.Repeat("]", n-1)) }
	for _, rule := range []*Rule{mustCompile(t, nil, ""), mustCompile(t, nil, "{}")} {
		if _, err := rule.Check(nested(depth), depth); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		if _, err := rule.Check(nested(depth+1), depth); err == nil || !strings.Contains(err.Error(), "max_event_depth") {
			t.Errorf("over the limit: %v", err)
		}
	}
}

func TestTypes(t *testing.T) {
	rule := mustCompile(t, map[string]string{"t": `{"type":"integer"}`}, "")
	for body, want := range map[string]string{
		string(insert("1")):               "",
		string(insert("null")):            `"value" must be integer, not null`,
		`{"headers":{"control":"reset"}}`: "",
		`{"type":"t","key":"k","value":"x","old_value":"x","headers":{"operation":"delete"}}`: "",
		`{"type":"t","key":"k","value":1,"old_value":"x","headers":{"operation":"update"}}`:   "",
		`{"type":"t","key":"k","value":"x","headers":{"operation":"update"}}`:                 `"value" must be integer, not string`,
		`{"type":"u","key":"k","headers":{"operation":"delete"}}`:                             `"type" is "u", which is not among the topic's types`,
	} {
		if _, err := rule.Check([]byte(body), depth); reasonOf(err) != want {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
}

func reasonOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func TestParseTime(t *testing.T) {
	for in, want := range map[string]string{
		"2026-03-01T10:00:00Z":                 "2026-03-01T10:00:00Z",
		"2026-03-01T10:00:00.120-00:00":        "2026-03-01T10:00:00.120Z",
		"2026-12-31t23:45:07.0123456789-00:30": "2027-01-01T00:15:07.0123456789Z",
		"1998-12-31T15:59:60.5-08:00":          "1998-12-31T23:59:60.5Z",
		"9999-12-31T23:59:59.9999999-05:00":    "9999-12-31T23:59:59Z",
		"0000-01-01T00:00:00+01:00":            "0000-01-01T00:00:00Z",
		"0001-01-01T00:00:00+01:00":            "0000-12-31T23:00:00Z",
		"2026-03-01T10:00:60Z":                 "",
		"2026-03-01T23:59:61Z":                 "",
		"2026-02-29T10:00:00Z":                 "",
		"2026-03-01 10:00:00Z":                 "",
		"2026-03-01T1:00:00Z":                  "",
		"2026-03-01T+1:00:00Z":                 "",
		"2026-03-01T24:00:00Z":                 "",
		"2026-03-01T10:00:00,5Z":               "",
		"2026-03-01T10:00:00.Z":                "",
		"2026-03-01T10:00:00.55":               "",
		"2026-03-01T10:00:00+24:00":            "",
		"2026-03-01T10:00:00+01:60":            "",
		"2026-03-01T10:00:00+0100":             "",
		"2026-03-01T10:00:00Z\n":               "",
		"":                                     "",
	} {
		if got, err := ParseTime(in); got != want || (err == nil) != (want != "") {
			t.Errorf("ParseTime(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for _, s := range samples(f) {
		f.Add([]byte(s.Body))
	}
	f.Add(insert(`{"n":1e999999,"n":-0.0E-999999999999999999999,"kids":[{"at":"2026-03-01T10:00:00Z"}]}`))
	f.Add([]byte(`{"type":"\ud83d\ud83d\ude00","key":"\udc00\\u","headers":{"operation":"delete"}}`))
	const tree = `{"properties":{"n":{"multipleOf":0.5},"at":{"format":"date-time"},"kids":{"items":{"$ref":"#"}}}}`
	plain := mustCompile(f, nil, "")
	rules := []*Rule{plain, mustCompile(f, map[string]string{"t": tree, "user": tree}, ""), mustCompile(f, nil, tree)}
	oracle := library(f, stateSchema)

	f.Fuzz(func(t *testing.T, body []byte) {
		before := bytes.Clone(body)
		for _, rule := range rules {
			m, err := rule.Check(body, depth)
			checkReason(t, err)
			if !bytes.Equal(body, before) {
				t.Fatal("Check changed the body")
			}
			if err != nil {
				continue
			}
			var compact bytes.Buffer
			if err := json.Compact(&compact, bytes.TrimPrefix(body, []byte("\ufeff"))); err != nil || !utf8.Valid(body) {
				t.Fatalf("accepted what is not JSON: %v", err)
			}
			if !bytes.Equal(m.Data, compact.Bytes()) {
				t.Fatalf("Data is %s, want %s", m.Data, &compact)
			}
			if instance, err := decode(m.Data, ""); err == nil && rule == plain && !oracle.Validate(instance).IsValid() {
				t.Fatal("accepted what the schema refuses")
			}
		}
	})
}

func BenchmarkCheck(b *testing.B) {
	body := []byte(`{"type":"order","key":"k1","value":{"n":1234,"t":1798200000000000000,"pad":"` +
		strings.Repeat("x", 85) + `"},"headers":{"operation":"update"}}`)
	const order = `{"type":"object","required":["n"],"properties":{"n":{"type":"integer"},"t":{"type":"integer"},"pad":{"type":"string"}}}`
	run := func(name string, rule *Rule, body []byte) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := rule.Check(body, depth); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("plain", mustCompile(b, nil, ""), body)
	run("types", mustCompile(b, map[string]string{"order": order}, ""), body)
	run("a generated schema", mustCompile(b, map[string]string{"t": generated}, ""), insert(generatedValue))
	libraryOnly := mustCompile(b, map[string]string{"t": generated}, "")
	clear(libraryOnly.types["t"].fast.supported)
	run("a generated schema, without the fast path", libraryOnly, insert(generatedValue))
	run("the State Protocol through the library", mustCompile(b, nil, string(stateSchema)), body)
}
