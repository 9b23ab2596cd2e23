package schema

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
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

func mustCompile(t fataler, types map[string]string, payload string) *Rule {
	t.Helper()
	docs := map[string][]byte{}
	for name, doc := range types {
		docs[name] = []byte(doc)
	}
	r, err := Compile(docs, []byte(payload))
	if err != nil {
		t.Fatalf("Compile: %v", err)
	}
	return r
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
