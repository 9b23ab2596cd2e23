package schema

import (
	"strconv"
	"testing"
)

func TestAnEmptyEnumAllowsNoValue(t *testing.T) {
	t.Parallel()
	rule, err := Compile(map[string][]byte{"t": []byte(`{"properties":{"never":{"enum":[]},"any":{"not":{"enum":[]}}}}`)}, nil, Options{})
	if err != nil {
		t.Fatal(err)
	}
	published, err := Compile(nil, rule.Document(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	for value, valid := range map[string]bool{`{}`: true, `{"any":1}`: true, `{"never":1}`: false, `{"never":null}`: false} {
		body := []byte(`{"type":"t","key":"k","value":` + value + `,"headers":{"operation":"insert"}}`)
		for name, r := range map[string]*Rule{"the rule": rule, "its published schema": published} {
			if _, err := r.Check(body, 10); (err == nil) != valid {
				t.Errorf("%s says of %s: %v", name, value, err)
			}
		}
	}
}

func TestURITemplatesFollowTheirGrammar(t *testing.T) {
	t.Parallel()
	rule, err := Compile(nil, []byte(`{"format":"uri-template"}`), Options{})
	if err != nil {
		t.Fatal(err)
	}
	for valid, templates := range map[bool][]string{
		true:  {"", "{?a}", "{/a}", "{#a}", "https://{host}:{port}/o{/id*}{?q,page:3}{&a.b}", "/é/%20{+p%2F}{;x}{.y}", "/it's"},
		false: {"{", "/a}", "{}", "{a{b}}", "/?{a", "{a,}", "{a:0}", "{a b}", "/100%"},
	} {
		for _, template := range templates {
			if _, err := rule.Check([]byte(strconv.Quote(template)), 10); (err == nil) != valid {
				t.Errorf("%q: %v", template, err)
			}
		}
	}
}
