package config

import (
	"reflect"
	"testing"
)

type testItem struct {
	Name    string     `setting:"name"`
	On      bool       `setting:"on"`
	Flag    *bool      `setting:"flag"`
	Secrets []string   `setting:"secrets,verbatim"`
	Nested  *testItem  `setting:"nested"`
	Items   []testItem `setting:"items"`
}

func (i *testItem) setDefaults() { i.On = true }

func decodeItem(t *testing.T, text string) (item testItem, err error) {
	t.Helper()
	n, err := parseYAML("s.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	err = decoder{&loader{cfg: &Config{given: map[string]place{}}}, "."}.section(reflect.ValueOf(&item).Elem(), "", n)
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

func TestFormsThatStrictYAMLRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"a: %x y # note":                   `{"a":"%x y"}`,
		"a: ,x\nb: ]x\nc:\n- }x":           `{"a":",x","b":"]x","c":["}x"]}`,
		"a: {b: %x, c: [+, -]}":            `{"a":{"b":"%x","c":["+","-"]}}`,
		`a: "x"# note`:                     `{"a":"x"}`,
		"a: |\n  x\n\t\n  y\n":             `{"a":"x\n\ny\n"}`,
		"a:\n    b: {\n\tc: 1\n\t}":        `{"a":{"b":{"c":1}}}`,
		`["\ud83d\ude00", '\ud83d\ude00']`: `["😀","\\ud83d\\ude00"]`,
		"[08901, 0X1F, 0x1B, 1_000, +1.5]": `["08901","0X1F",27,1000,1.5]`,
	} {
		n, err := parseYAML("s.yaml", text)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got, _ := n.json(); string(got) != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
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
