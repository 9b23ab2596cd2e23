package config

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzYAML(f *testing.F) {
	for _, seed := range []string{
		whole, lineSchema, "a: %x y # note", "a: {b: %x, c: [+, -]}", "a: |\n  x\n\t\n  y\n", "a:\n    b: {\n\tc: 1\n\t}",
		`["\ud83d\ude00", "x"# note` + "\n]", "%YAML 1.2\n---\nbase: &b {n: 0x1B}\nc: {<<: *b, m: 08901}", "a: {b, c: }",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00") {
			return // readText passes on no such text.
		}
		n, err := parse("s.yaml", text)
		if err != nil {
			wantError(t, err, "s.yaml")
			return
		}
		asJSON, err := toJSON(n)
		if err != nil {
			wantError(t, err, "larger than")
			return
		}
		if got, err := compactJSON("s.json", string(asJSON)); err != nil || !bytes.Equal(got, asJSON) {
			t.Fatalf("gave %s, which reads as %s, %v", asJSON, got, err)
		}
	})
}

func FuzzSettings(f *testing.F) {
	for _, seed := range []string{
		"topics: [{name: a, reach: published, types: {t: {type: object}}, state: true}]\nlimits: {cache_bytes: 1MB}",
		"stream: {max_age: 3d, first_id: clock}\nstreams:\n- name: B\ntopics:\n- {name: a, stream: B, nats_subject: A.b, wildcards: yes}",
		"api_keys:\n- {name: p, key: 0000000000000001, may: [Metrics]}\nlog: {format: JSON, level: debug}",
		"topics:\n- name: a\n  owner: subject\n  table: {name: t, subject: [u], columns: 'u, v'}",
	} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "s.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		// Settings name files, and must not reach any outside the directory.
		if !utf8.ValidString(text) || strings.ContainsAny(text, "/\\\r\ufeff") {
			return
		}
		loadAs := func(text string) (*Config, error) {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			return load(path, nil)
		}
		cfg, err := loadAs(text)
		fromWindows, windowsErr := loadAs("\ufeff" + crlf(text))
		if !reflect.DeepEqual(exported(cfg), exported(fromWindows)) || err != nil && err.Error() != windowsErr.Error() {
			t.Fatalf("gave %+v, %v\nbut with a byte order mark and CRLF %+v, %v", cfg, err, fromWindows, windowsErr)
		}
		if err != nil {
			wantError(t, err)
			return
		}
		for _, topic := range cfg.Topics {
			for name, schema := range topic.Types {
				if !json.Valid(schema) {
					t.Fatalf("type %q has the schema %s", name, schema)
				}
			}
		}
	})
}
