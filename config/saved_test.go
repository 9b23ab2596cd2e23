package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// savings change a file as editors and shells do, and keep its lines where they are.
var savings = map[string]func(string) string{
	"clean":            func(s string) string { return s },
	"BOM":              func(s string) string { return "\ufeff" + s },
	"CRLF":             crlf,
	"BOM and CRLF":     func(s string) string { return "\ufeff" + crlf(s) },
	"CR":               func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
	"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
	"blank last lines": func(s string) string { return s + "\n  \n\n" },
	"trailing blanks":  func(s string) string { return regexp.MustCompile(`(?m)^.*[:,].*$`).ReplaceAllString(s, "$0 \t") },
	"tab after colon":  func(s string) string { return strings.ReplaceAll(s, ": ", ":\t") },
	"UTF-16": func(s string) string {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(s))
		return wide
	},
}

func crlf(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, save := range savings {
		t.Run(name, func(t *testing.T) {
			dir := wholeFolder(t)
			path := filepath.Join(dir, "s.yaml")
			write(t, dir, "s.yaml", save(whole), "schemas/order.json", save(orderSchema), "schemas/line.yaml", save(lineSchema))
			got, err := load(path, nil)
			wantConfig(t, got, err, wholeConfig(dir))

			write(t, dir, "s.yaml", save(strings.Replace(whole, "3d", "soon", 1)))
			_, err = load(path, nil)
			wantError(t, err, "s.yaml, line 16: stream.max_age")

			write(t, dir, "s.yaml", save(whole), "schemas/order.json", save(strings.Replace(orderSchema, "50", "50 x", 1)))
			_, err = load(path, nil)
			wantError(t, err, "s.yaml, line 29: topics[0].types.order", "order.json, line 3")
		})
	}
}

func TestSpacingAndMarkersChangeNothing(t *testing.T) {
	for name, text := range map[string]string{
		"document markers":   "---\n" + whole + "...\n",
		"comment and marker": "# title\n---\n" + whole + "---\n",
		"lines of blanks":    strings.ReplaceAll(whole, "\nstream:\n", "\n\n \n\t\nstream:\n\t\n"),
		"all indented":       "  " + strings.ReplaceAll(whole, "\n", "\n  "),
		"tab before comment": strings.ReplaceAll(whole, "   # a comment", "\t# a comment\n\t# another"),
	} {
		t.Run(name, func(t *testing.T) {
			dir := wholeFolder(t)
			write(t, dir, "s.yaml", text)
			got, err := load(filepath.Join(dir, "s.yaml"), nil)
			wantConfig(t, got, err, wholeConfig(dir))
		})
	}
}

func TestColonsInsideBraces(t *testing.T) {
	for _, text := range []string{
		"{auth: {allowed_origins: [https://a.example:3000], jwt: {secret: a:" + secret32 + "}, callback: {url: http://127.0.0.1:3000/a, timeout: 2s}},\n" +
			" listen: 0.0.0.0:80, topics: [{name: a, reach: role, roles: [org:admin], payload_schema: {enum: [a:b], og:title: urn:x:y}}]}",
		"auth:\n  allowed_origins: [https://a.example:3000]\n  jwt: {secret: a:" + secret32 + "}\n  callback: {url: http://127.0.0.1:3000/a, timeout: 2s}\n" +
			"listen: 0.0.0.0:80\ntopics:\n- name: a\n  reach: role\n  roles: [org:admin]\n  payload_schema: {enum: [a:b], og:title: urn:x:y}",
	} {
		c := mustLoad(t, text)
		got := fmt.Sprintf("%s %s %s %s %s %s", c.Auth.AllowedOrigins, c.Auth.JWT.Secret, c.Auth.Callback.URL, c.Listen, c.Topics[0].Roles, c.Topics[0].PayloadSchema)
		if want := "[https://a.example:3000] a:" + secret32 + ` http://127.0.0.1:3000/a 0.0.0.0:80 [org:admin] {"enum":["a:b"],"og:title":"urn:x:y"}`; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestJSONSettings(t *testing.T) {
	const text = "{\n\t\"base_path\": \"\\/rt\",\n\t\"stream\": {\"max_msgs\": 5},\n\t\"topics\": [\n\t\t{\"name\": \"a\", \"description\": \"\\ud83d\\ude00\"}\n\t]\n}\n"
	for _, name := range []string{"s.json", "s.yaml"} {
		cfg, err := load(filepath.Join(folder(t, name, text), name), nil)
		if err != nil || cfg.BasePath != "/rt" || cfg.Stream.MaxMsgs != 5 || cfg.Topics[0].Description != "😀" {
			t.Errorf("%s gave %+v, %v", name, cfg, err)
		}
	}
	for text, want := range map[string]string{
		"{\n\"stream\": {\n\"max_msgs\": 1.5}}":    "line 3: stream.max_msgs",
		"{\n\"console\": true,\n}":                 "trailing commas",
		"{\n// why\n}":                             "line 2: not valid JSON",
		"{\"console\": true,\n\"console\": false}": `line 2: the key "console" is given twice`,
		"{}\n{}": "line 2: not valid JSON",
		"{\n\"console\": true,\n\"stream\": {\"name\"": "line 3: not valid JSON",
	} {
		_, err := load(filepath.Join(folder(t, "s.json", text), "s.json"), nil)
		wantError(t, err, want)
	}
}

func TestAnyJSONComesThroughTheYAMLParserUnchanged(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune("ab1 :,#\"'\\/{}[]-&*é😀\t\n\x7f\u0085\u2028\ufeff\a")))
	var value func(depth int) *rapid.Generator[any]
	value = func(depth int) *rapid.Generator[any] {
		kinds := []*rapid.Generator[any]{text.AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil)}
		if depth > 0 {
			kinds = append(kinds, rapid.SliceOfN(value(depth-1), 0, 3).AsAny(), rapid.MapOfN(text, value(depth-1), 0, 3).AsAny())
		}
		return rapid.OneOf(kinds...)
	}
	rapid.Check(t, func(rt *rapid.T) {
		compact, _ := json.Marshal(map[string]any{"doc": value(3).Draw(rt, "doc")})
		var indented bytes.Buffer
		_ = json.Indent(&indented, compact, "", rapid.SampledFrom([]string{"  ", "\t"}).Draw(rt, "indent"))
		for _, doc := range []string{string(compact), "\t" + indented.String() + "\n\t\n"} {
			a, err := compactJSON("j", doc)
			if err != nil {
				rt.Fatal(err)
			}
			fromYAML, err := parse("y", doc)
			if err != nil {
				rt.Fatalf("%s: %v", doc, err)
			}
			b, _ := toJSON(fromYAML)
			if !bytes.Equal(a, b) || !json.Valid(a) {
				rt.Fatalf("%s\nas JSON %s\nas YAML %s", doc, a, b)
			}
		}
	})
}
