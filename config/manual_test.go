package config

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

// Every setting has a row in the manual, and the default printed there is the real one.
func TestTheManualListsEverySetting(t *testing.T) {
	page, err := os.ReadFile("../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	defaults := map[string]string{}
	for line := range strings.Lines(string(page)) {
		if cells := strings.Split(line, "|"); strings.HasPrefix(line, "| `") {
			for key := range strings.SplitSeq(cells[1], ",") {
				defaults[strings.Trim(key, " `")] = strings.Trim(cells[2], " `")
			}
		}
	}
	topic := mustLoad(t, "topics: [{name: a}]").Topics[0]
	topic.Name = ""
	for _, s := range append(settingsOf(reflect.ValueOf(Default()).Elem(), ""), settingsOf(reflect.ValueOf(&topic).Elem(), "")...) {
		text, listed := defaults[s.key]
		delete(defaults, s.key)
		if !listed && s.key != "topics" && s.key != "streams" {
			t.Errorf("the manual lacks %s", s.key)
		}
		stated := reflect.New(s.value.Type()).Elem()
		if text != "" {
			err = setScalar(stated, s, text)
		}
		if err != nil || !reflect.DeepEqual(stated.Interface(), s.value.Interface()) {
			t.Errorf("the manual says that %s defaults to %q, but it is %v (%v)", s.key, text, s.value, err)
		}
	}
	for key := range defaults {
		t.Errorf("the manual lists %s, which is no setting", key)
	}
}
