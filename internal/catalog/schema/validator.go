package schema

import (
	_ "embed"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/kaptinlin/jsonschema"

	"github.com/jetbridge/jetbridge/internal/charset"
)

// keywordSchema says what each keyword of any draft may hold. The library itself accepts
// {"type":"strnig"}, and would have to download the newer meta-schemas to catch it.
//
//go:embed keywords.schema.json
var keywordSchema []byte

// keywords is keywordSchema, compiled at first use. sync.OnceValues would make an initialization cycle.
var keywords struct {
	once      sync.Once
	validator *validator
	err       error
}

// checkKeywords validates a schema against keywordSchema. path is the schema's dotted place within
// the user's schema, for errors, and is empty for the root.
func checkKeywords(source []byte, path string) error {
	keywords.once.Do(func() { keywords.validator, keywords.err = newValidator(keywordSchema, Options{}) })
	if keywords.err != nil {
		return keywords.err
	}
	if err := keywords.validator.check(source, path); err != nil {
		return fmt.Errorf("the schema is broken: %w", err)
	}
	return nil
}

// validator validates values against one schema. It is safe for concurrent use, and no
// call waits for another, so a replay or a costly publish does not delay live events.
type validator struct {
	source        []byte // as the user wrote it, compact
	ignoreFormats bool
	fast          *fastPath
	// idle holds compiled copies of the schema. Each call needs one to itself, because the
	// library writes to a schema while it validates. A call that finds none compiles another.
	idle chan *compiled
}

// compiled is a schema that one goroutine at a time may use.
type compiled struct {
	schema    *jsonschema.Schema
	stepsLeft int // for the validation in progress
}

// outOfSteps is the panic that stops a validation which has used up its steps; see baseSteps.
type outOfSteps struct{}

func newValidator(source []byte, opts Options) (*validator, error) {
	// One copy for each processor, and two more for goroutines that are preempted while they hold one.
	v := &validator{source: source, ignoreFormats: opts.IgnoreFormats, idle: make(chan *compiled, runtime.GOMAXPROCS(0)+2)}
	t, err := v.newTree()
	if err != nil {
		return nil, err
	}
	v.fast = newFastPath(t)
	c, err := v.compile()
	if err != nil {
		return nil, err
	}
	v.release(c)
	return v, nil
}

// loadSchema checks and compiles a user's schema.
func loadSchema(doc []byte, opts Options) (_ *validator, err error) {
	defer recoverCompile(&err)
	doc = charset.ToUTF8(doc)
	if err := checkSyntax(doc, jsontext.AllowDuplicateNames(false)); err != nil {
		return nil, fmt.Errorf("the schema %w", err)
	}
	source := jsontext.Value(doc)
	if err := source.Compact(); err != nil {
		return nil, err
	}
	if kind := source.Kind(); kind != '{' && kind != 't' && kind != 'f' { // true and false are schemas too.
		return nil, fmt.Errorf("the schema must be an object, not %s", kindName(kind))
	}
	if err := checkKeywords(source, ""); err != nil {
		return nil, err
	}
	return newValidator(source, opts)
}

// newTree parses the schema and prepares it for validation.
func (v *validator) newTree() (*tree, error) {
	t, err := parse(v.source)
	if err != nil {
		return nil, err
	}
	t.setUpFormats(v.ignoreFormats)
	return t, t.translatePatterns()
}

func (v *validator) compile() (*compiled, error) {
	t, err := v.newTree()
	if err != nil {
		return nil, err
	}
	c := &compiled{schema: t.root}
	t.checkTagsFirst()
	t.onRecursion(c.step)
	return c, nil
}

// step pays for following a recursive $ref into value. It is called as a format's check, which always passes.
func (c *compiled) step(value any) bool {
	if c.stepsLeft -= 1 + sizeOf(value)/sizePerStep; c.stepsLeft < 0 {
		panic(outOfSteps{})
	}
	return true
}

func (v *validator) acquire() (*compiled, error) {
	select {
	case c := <-v.idle:
		return c, nil
	default:
		return v.compile()
	}
}

func (v *validator) release(c *compiled) {
	select {
	case v.idle <- c:
	default:
	}
}

// check validates a text, which is the member of the message at path. A panic in the
// library becomes an error. Otherwise one stored message would crash every bridge at every start.
func (v *validator) check(text []byte, path string) (err error) {
	instance, err := decode(text, path)
	if err != nil {
		return err
	}
	defer func() {
		if p := recover(); p == (outOfSteps{}) {
			err = fmt.Errorf("%s takes too long to check: it nests too deep for a schema that refers to itself", memberName(path))
		} else if p != nil {
			err = fmt.Errorf("%s could not be validated: %w", memberName(path), libraryFailure(p))
		}
	}()
	if v.fast.accepts(v.fast.root, instance) {
		return nil
	}
	c, err := v.acquire()
	if err != nil {
		return err
	}
	defer v.release(c)
	c.stepsLeft = baseSteps + stepsPerSize*sizeOf(instance)
	if result := c.schema.Validate(instance); !result.IsValid() {
		return errors.New(explain(result, []string{path}).String())
	}
	return nil
}

// recoverCompile, when deferred, turns a panic while compiling into an error.
func recoverCompile(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the schema could not be compiled: %w", libraryFailure(p))
	}
}

func libraryFailure(recovered any) error {
	return fmt.Errorf("the JSON Schema library panicked (%s)", oneLine(fmt.Sprint(recovered)))
}

var oldDrafts = []jsonschema.Dialect{jsonschema.Draft4, jsonschema.Draft6, jsonschema.Draft7}

// ignoresRefSiblings reports whether s has a $ref, in a draft that ignores the keywords beside it.
func ignoresRefSiblings(s *jsonschema.Schema) bool {
	return s.Ref != "" && slices.Contains(oldDrafts, s.Dialect())
}
