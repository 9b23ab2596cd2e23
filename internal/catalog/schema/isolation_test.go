package schema

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kaptinlin/jsonschema"
)

// onUUID makes the library call f in the middle of validating a uuid. A test that uses it
// cannot be parallel.
func onUUID(t *testing.T, f func(value any)) {
	original := jsonschema.Formats["uuid"]
	t.Cleanup(func() { jsonschema.Formats["uuid"] = original })
	jsonschema.Formats["uuid"] = func(value any) bool { f(value); return true }
}

func TestAPanicInTheLibraryRejectsOneMessage(t *testing.T) {
	onUUID(t, func(value any) {
		if value == "bad" {
			panic("out of\nrange")
		}
	})
	const doc = `{"properties":{"id":{"format":"uuid"},"value":{"$ref":"#"}}}`
	for _, rule := range []*Rule{mustCompile(t, map[string]string{"t": doc}, ""), mustCompile(t, nil, doc)} {
		for range 3 {
			_, err := rule.Check(insert(`{"id":"bad"}`), depth)
			if checkReason(t, err); !strings.Contains(reasonOf(err), "library panicked (out of range)") {
				t.Errorf("the message that panics: %v", err)
			}
			if _, err := rule.Check(insert(`{"id":"good"}`), depth); err != nil {
				t.Errorf("the message after it: %v", err)
			}
		}
	}
}

func TestAPanicWhileCompilingIsAnError(t *testing.T) {
	original := patternTokens
	t.Cleanup(func() { patternTokens = original })
	patternTokens = nil // translating a pattern now panics
	doc := []byte(`{"pattern":"\\u0041"}`)
	if _, err := Compile(map[string][]byte{"order": doc}, nil, Options{}); !strings.HasPrefix(reasonOf(err), `type "order": the schema could not be compiled`) {
		t.Errorf("Compile: %v", err)
	}
	if err := CheckSchema(doc); !strings.Contains(reasonOf(err), "could not be compiled") {
		t.Errorf("CheckSchema: %v", err)
	}
}

func TestASlowCheckDelaysNoOther(t *testing.T) {
	started, finish := make(chan struct{}), make(chan struct{})
	onUUID(t, func(value any) {
		if value == "slow" {
			started <- struct{}{}
			<-finish
		}
	})
	rule := mustCompile(t, map[string]string{"t": `{"oneOf":[{"format":"uuid"}]}`}, "") // oneOf needs the library
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(finish)
	check := func(value string) {
		if _, err := rule.Check(insert(value), depth); err != nil {
			t.Errorf("%s: %v", value, err)
		}
	}
	wg.Go(func() { check(`"slow"`) })
	<-started
	done := make(chan struct{})
	wg.Go(func() { check(`"quick"`); close(done) })
	select {
	case <-done:
	case <-time.After(30 * time.Second):
		t.Error("a check waited for the slow one")
	}
}

func TestConcurrentChecks(t *testing.T) {
	rule := mustCompile(t, map[string]string{"t": `{"patternProperties":{"^a":{"pattern":"^x"},"^b":{"$ref":"#"}}}`}, "")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 50 {
				for value, valid := range map[string]bool{`{"b":{"a":"x"}}`: true, `{"b":{"a":"y"}}`: false} {
					if _, err := rule.Check(insert(value), depth); (err == nil) != valid {
						t.Errorf("%s: %v", value, err)
					}
				}
			}
		})
	}
	wg.Wait()
}
