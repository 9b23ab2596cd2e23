package config

import (
	"path/filepath"
	"reflect"
	"testing"
)

type testItem struct {
	Name    string              `setting:"name"`
	On      bool                `setting:"on"`
	Flag    *bool               `setting:"flag"`
	Secrets []string            `setting:"secrets,verbatim"`
	Nested  *testItem           `setting:"nested"`
	Values  map[string][]string `setting:"values"`
	Items   []testItem          `setting:"items"`
}

func (i *testItem) setDefaults() { i.On = true }

func decodeItem(t *testing.T, text string) (item testItem, err error) {
	t.Helper()
	n, err := parse("s.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	err = decoder{&loader{cfg: &Config{given: map[string]place{}}}, "s.yaml", "."}.section(reflect.ValueOf(&item).Elem(), "", n)
	return item, err
}

func TestListsOfSectionsAndOptionalSections(t *testing.T) {
	got, err := decodeItem(t, "items:\n- {name: a, secrets: 'x, y'}\n- {name: b, on: no, flag: no, nested: {secrets: [' z']}}\n- {nested: }")
	want := []testItem{
		{Name: "a", On: true, Secrets: []string{"x, y"}},
		{Name: "b", Flag: new(false), Nested: &testItem{On: true, Secrets: []string{" z"}}},
		{On: true},
	}
	if err != nil || !reflect.DeepEqual(got.Items, want) {
		t.Errorf("got %+v, %v", got.Items, err)
	}
	_, err = decodeItem(t, "items:\n- nested:\n    flag: maybe")
	wantError(t, err, "line 3: items[0].nested.flag must be true or false")
}

func TestKeysWithOneValueOrSeveral(t *testing.T) {
	got, err := decodeItem(t, "values: {/a: 'x, y', /b: [1, true]}")
	if want := map[string][]string{"/a": {"x, y"}, "/b": {"1", "true"}}; err != nil || !reflect.DeepEqual(got.Values, want) {
		t.Errorf("got %q, %v", got.Values, err)
	}
	for _, text := range []string{"values: a", "values: {a: }", "values: {a: []}", "values: {a: {b: c}}"} {
		_, err = decodeItem(t, text)
		wantError(t, err, "line 1: values must give each key a value")
	}
}

// Stored state holds a hash of each schema, so these bytes must never change.
func TestASchemaKeepsItsOrderAndDigits(t *testing.T) {
	const want = `{"title":"<é😀/>","type":"object","maximum":1.50,"examples":["08901","0X1F",27,1000,1.5,null,true],"default":{"2":1e3,"1":{}}}`
	const asJSON = `{"title": "\u003c\u00e9\ud83d\ude00\/>", "type": "object", "maximum": 1.50,` +
		` "examples": ["08901", "0X1F", 27, 1000, 1.5, null, true], "default": {"2": 1e3, "1": {}}}`
	const asYAML = `{title: "<é😀/>", <<: {default: {2: 1e3, 1: {}}}, type: object, maximum: 1.50, examples: [08901, 0X1F, 0x1B, 1_000, +1.5, ~, True]}`
	for _, settings := range []string{
		"topics: [{name: a, types: {t: t.json}}]",
		"topics: [{name: a, types: {t: t.yaml}}]",
		"topics: [{name: a, types: {t: " + asYAML + "}}]",
		"topics: [{name: a, types: {t: '" + asJSON + "'}}]",
		`{"topics": [{"name": "a", "types": {"t": ` + asJSON + "}}]}",
	} {
		cfg, err := load(filepath.Join(folder(t, "s.yaml", settings, "t.json", asJSON, "t.yaml", asYAML), "s.yaml"), nil)
		if err != nil {
			t.Errorf("%s: %v", settings, err)
		} else if got := cfg.Topics[0].Types["t"]; string(got) != want {
			t.Errorf("%s gave %s", settings, got)
		}
	}
}

func TestAPatternWithNoncharactersLoadsUnchanged(t *testing.T) {
	for _, written := range []string{`"^[^\uFDD0-\uFDEF]*$"`, "'^[^\uFDD0-\uFDEF]*$'"} {
		got := mustLoad(t, "topics:\n- name: a\n  payload_schema:\n    pattern: "+written).Topics[0].PayloadSchema
		if want := "{\"pattern\":\"^[^\uFDD0-\uFDEF]*$\"}"; string(got) != want {
			t.Errorf("%s loaded as %+q", written, got)
		}
	}
}
