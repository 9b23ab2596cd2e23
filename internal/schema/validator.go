package schema

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/kaptinlin/jsonschema"
)

// keywordSchema says what each keyword of any draft may hold. The library itself accepts
// {"type":"strnig"}, and would have to download the newer meta-schemas to catch it.
//
//go:embed keywords.schema.json
var keywordSchema []byte

var keywordValidator = sync.OnceValues(func() (*validator, error) { return build(keywordSchema) })

type outOfSteps struct{}

// validator is one of a user's schemas, compiled.
type validator struct {
	source []byte // as the user wrote it, compact

	mu     sync.Mutex // the library compiles patterns at first use, with no lock
	schema *jsonschema.Schema
	steps  int // left for the check in progress
}

func newValidator(doc []byte) (*validator, error) {
	doc = bytes.TrimPrefix(doc, bom)
	if err := checkSyntax(doc, jsontext.AllowDuplicateNames(false)); err != nil {
		return nil, fmt.Errorf("the schema %w", err)
	}
	source := jsontext.Value(bytes.Clone(doc))
	if err := source.Compact(); err != nil {
		return nil, err
	}
	if kind := source.Kind(); kind != '{' && kind != 't' && kind != 'f' {
		return nil, fmt.Errorf("the schema must be an object, not %s", kindName(kind))
	}
	meta, err := keywordValidator()
	if err != nil {
		return nil, err
	}
	if err := meta.check(source, ""); err != nil {
		return nil, fmt.Errorf("the schema is broken: %w", err)
	}
	return build(source)
}

func build(source []byte) (*validator, error) {
	t, err := parse(source)
	if err != nil {
		return nil, err
	}
	v := &validator{source: source, schema: t.root}
	t.compiler.SetAssertFormat(true).
		RegisterFormat("date-time", isDateTime, "string").
		RegisterFormat("duration", isDuration, "string")
	for _, n := range t.nodes {
		// In the standard these are only annotations. The library would refuse every value
		// for a format or media type that it does not know, such as int64.
		n.ContentEncoding, n.ContentMediaType, n.ContentSchema = nil, nil, nil
		if n.Format != nil && !slices.Contains(assertedFormats, *n.Format) {
			n.Format = nil
		}
	}
	t.checkTagsFirst()
	t.onRecursion(v.step)
	return v, nil
}

// assertedFormats are the standard formats that are validated. "regex" is left out: the
// library would read it as RE2, and refuse much that JavaScript allows.
var assertedFormats = []string{
	"date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid",
	"uri", "uri-reference", "iri", "iri-reference", "uri-template", "json-pointer", "relative-json-pointer",
}

// isDuration limits the length first, because the library's work grows with its square.
func isDuration(v any) bool {
	s, _ := v.(string)
	return len(s) <= maxDigits && jsonschema.IsDuration(s)
}

func isDateTime(v any) bool {
	s, _ := v.(string)
	_, ok := toUTC(s)
	return ok
}

func (v *validator) step(value any) bool {
	if v.steps -= 1 + sizeOf(value)/sizePerStep; v.steps < 0 {
		panic(outOfSteps{})
	}
	return true
}

// check validates a text, which is the member of the message at path.
func (v *validator) check(text []byte, path string) (err error) {
	instance, err := decode(text, path)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	defer func() {
		if p := recover(); p == (outOfSteps{}) {
			err = fmt.Errorf("%s takes too long to check: it nests too deep for a schema that refers to itself", memberName(path))
		} else if p != nil {
			panic(p)
		}
	}()
	v.steps = baseSteps + stepsPerSize*sizeOf(instance)
	if result := v.schema.Validate(instance); !result.IsValid() {
		return errors.New(explain(result, []string{path}).String())
	}
	return nil
}

// compileError puts an error of the library's compiler in one line.
func compileError(err error) error {
	var pattern *jsonschema.RegexPatternError
	if errors.As(err, &pattern) {
		return fmt.Errorf("the schema's pattern %s is not RE2, which has no look-around or back-references: %s",
			quote(pattern.Pattern), oneLine(pattern.Err.Error()))
	}
	if errors.Is(err, jsonschema.ErrUnsupportedRatType) {
		return errors.New("the schema is broken: exclusiveMinimum and exclusiveMaximum are numbers, unless $schema names draft 4")
	}
	return fmt.Errorf("the schema is broken: %s", oneLine(err.Error()))
}

var oldDrafts = []jsonschema.Dialect{jsonschema.Draft4, jsonschema.Draft6, jsonschema.Draft7}

// ignoresRefSiblings reports whether s has a $ref, in a draft that ignores the keywords beside it.
func ignoresRefSiblings(s *jsonschema.Schema) bool {
	return s.Ref != "" && slices.Contains(oldDrafts, s.Dialect())
}
