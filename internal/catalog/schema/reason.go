package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kaptinlin/jsonschema"
)

// violation is the one error that is reported, out of the library's tree of errors.
type violation struct {
	path    []string
	problem string
}

func (f violation) String() string {
	path := ""
	for _, name := range f.path {
		path = join(path, name)
	}
	return memberName(path) + " " + f.problem
}

// wrongType is how the problem of a value with the wrong JSON type begins.
const wrongType = "must be "

// applicators are the keywords whose error says only that a subschema failed, in the order
// in which they are explained. anyOf and oneOf come before "properties", because when they
// fail, unevaluatedProperties also reports every member.
var applicators = []string{
	"$ref", "allOf", "then", "else", "dependentSchemas", "anyOf", "oneOf",
	"properties", "additionalProperties", "prefixItems", "items", "unevaluatedItems",
}

// explain picks the violation to report for a failed result. It picks the same one on every run.
func explain(r *jsonschema.EvaluationResult, path []string) violation {
	// An error in the value itself comes before those of its members, because the library
	// also reports a missing member as a null of the wrong type.
	keyword := slices.MinFunc(slices.Collect(maps.Keys(r.Errors)), func(a, b string) int {
		return cmp.Or(slices.Index(applicators, a)-slices.Index(applicators, b), strings.Compare(b, a))
	})
	own := describeError(r.Errors[keyword], path)
	if !slices.Contains(applicators, keyword) || r.Errors[keyword].Code == "one_of_multiple_matches" {
		return own
	}

	var parts []*jsonschema.EvaluationResult
	for _, d := range r.Details {
		if len(d.Errors) > 0 && belongsToKeyword(keyword, d) {
			parts = append(parts, d)
		}
	}
	if len(parts) == 0 {
		return own
	}
	if keyword == "anyOf" || keyword == "oneOf" {
		return explainAlternatives(parts, own)
	}
	part := slices.MinFunc(parts, func(a, b *jsonschema.EvaluationResult) int {
		// By length first, so that item 2 comes before item 10.
		return cmp.Or(len(a.InstanceLocation)-len(b.InstanceLocation),
			strings.Compare(a.InstanceLocation, b.InstanceLocation), strings.Compare(a.EvaluationPath, b.EvaluationPath))
	})
	if name, ok := strings.CutPrefix(part.InstanceLocation, "/"); ok && keyword != "dependentSchemas" {
		path = append(slices.Clip(path), name)
	}
	return explain(part, path)
}

// belongsToKeyword reports whether detail is the result of one of the keyword's subschemas.
func belongsToKeyword(keyword string, detail *jsonschema.EvaluationResult) bool {
	via, _, _ := strings.Cut(strings.TrimPrefix(detail.EvaluationPath, "/"), "/")
	switch via {
	case "": // The library gives these two no evaluation path.
		return keyword == "$ref" || keyword == "else"
	case "patternProperties", "unevaluatedProperties": // The library reports their errors under "properties".
		return keyword == "properties"
	}
	return keyword == via
}

// explainAlternatives reports the violation that lies deepest in the value, or fallback if
// there is a tie. For "an address or null" it reports what is wrong with the address, and
// not "must be null".
func explainAlternatives(alternatives []*jsonschema.EvaluationResult, fallback violation) violation {
	best, deepest := fallback, 0
	for _, a := range alternatives {
		f := explain(a, fallback.path)
		depth := len(f.path) - len(fallback.path)
		// A wrong type of the value itself says least, so every other violation counts as one level deeper.
		if depth > 0 || !strings.HasPrefix(f.problem, wrongType) {
			depth++
		}
		if depth > deepest {
			best, deepest = f, depth
		} else if depth == deepest && f.String() != best.String() {
			best = fallback
		}
	}
	return best
}

// describeError puts one of the library's errors in our words.
func describeError(e *jsonschema.EvaluationError, path []string) violation {
	param := func(name string) string { return oneLine(fmt.Sprint(e.Params[name])) }
	switch e.Keyword {
	case "required":
		names := fmt.Sprint(cmp.Or(e.Params["property"], e.Params["properties"]))
		name, _, _ := strings.Cut(names[1:len(names)-1], "', '") // the first of 'a', 'b'
		return violation{append(slices.Clip(path), name), "is missing"}
	case "schema": // the schema false
		return violation{path, "is not allowed by the schema"}
	case "type":
		return violation{path, wrongType + strings.ReplaceAll(param("expected"), ", ", " or ") + ", not " + param("received")}
	case "enum":
		return violation{path, fmt.Sprintf("is %s, which is none of %s", quote(fmt.Sprint(e.Params["received"])), param("expected"))}
	case "format":
		return violation{path, "is not a valid " + param("format") + " (to accept it, set formats: false on the topic)"}
	case "anyOf", "oneOf":
		if e.Code != "one_of_multiple_matches" {
			return violation{path, "matches none of the schema's alternatives (" + e.Keyword + ")"}
		}
	}
	text := oneLine(e.Error())
	return violation{path, "fails " + e.Keyword + ": " + strings.ToLower(text[:1]) + text[1:]}
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

// memberName names the member at a path, to start a sentence.
func memberName(path string) string {
	if path == "" {
		return "the message"
	}
	return quote(path)
}

// quote makes a user's text safe to put in a reason, which is the error for a rejected message.
func quote(s string) string { return strconv.Quote(shorten(s)) }

// oneLine makes an error text of the library safe to put in a reason. Such an error may quote a user's text.
func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, shorten(s))
}

// shorten cuts the middle out of a long text. It keeps the end, where a path names its member.
func shorten(s string) string {
	const end = 60
	if len(s) <= 2*end {
		return s
	}
	return strings.ToValidUTF8(s[:end]+"…"+s[len(s)-end:], "")
}
