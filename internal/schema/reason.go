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

// fault is the one thing that a reason says, out of the library's tree of errors.
type fault struct {
	path    []string
	problem string
}

func (f fault) String() string {
	path := ""
	for _, name := range f.path {
		path = join(path, name)
	}
	return subject(path) + " " + f.problem
}

// wrongType starts the problem of a value that is not even of the right type.
const wrongType = "must be "

// applicators are the keywords whose error only says that a part failed. Alternatives
// come before "properties", as their failure leaves every member unevaluated.
var applicators = []string{
	"$ref", "allOf", "then", "else", "dependentSchemas", "anyOf", "oneOf",
	"properties", "additionalProperties", "prefixItems", "items", "unevaluatedItems",
}

// explain finds the fault behind a failed result, the same one on every run.
func explain(r *jsonschema.EvaluationResult, path []string) fault {
	// What is wrong with the value itself comes first: the library also reports a
	// missing member as a null of the wrong type.
	keyword := slices.MinFunc(slices.Collect(maps.Keys(r.Errors)), func(a, b string) int {
		return cmp.Or(slices.Index(applicators, a)-slices.Index(applicators, b), strings.Compare(b, a))
	})
	own := describe(r.Errors[keyword], path)
	if !slices.Contains(applicators, keyword) || r.Errors[keyword].Code == "one_of_multiple_matches" {
		return own
	}

	var parts []*jsonschema.EvaluationResult
	for _, d := range r.Details {
		if len(d.Errors) > 0 && behind(keyword, d) {
			parts = append(parts, d)
		}
	}
	if len(parts) == 0 {
		return own
	}
	if keyword == "anyOf" || keyword == "oneOf" {
		return nearest(parts, own)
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

// behind reports whether a result is one of those that a keyword's error sums up.
func behind(keyword string, detail *jsonschema.EvaluationResult) bool {
	via, _, _ := strings.Cut(strings.TrimPrefix(detail.EvaluationPath, "/"), "/")
	switch via {
	case "":
		return keyword == "$ref" || keyword == "else"
	case "patternProperties", "unevaluatedProperties":
		return keyword == "properties"
	}
	return keyword == via
}

// nearest explains the alternative that the value got furthest into, if one stands
// out. For "an address or null" that is the address's fault, not "should be null".
func nearest(alternatives []*jsonschema.EvaluationResult, none fault) fault {
	best, furthest := none, 0
	for _, a := range alternatives {
		f := explain(a, none.path)
		reach := len(f.path) - len(none.path)
		if reach > 0 || !strings.HasPrefix(f.problem, wrongType) {
			reach++
		}
		if reach > furthest {
			best, furthest = f, reach
		} else if reach == furthest && f.String() != best.String() {
			best = none
		}
	}
	return best
}

func describe(e *jsonschema.EvaluationError, path []string) fault {
	param := func(name string) string { return oneLine(fmt.Sprint(e.Params[name])) }
	switch e.Keyword {
	case "required":
		names := fmt.Sprint(cmp.Or(e.Params["property"], e.Params["properties"]))
		name, _, _ := strings.Cut(names[1:len(names)-1], "', '")
		return fault{append(slices.Clip(path), name), "is missing"}
	case "schema":
		return fault{path, "is not allowed by the schema"}
	case "type":
		return fault{path, wrongType + strings.ReplaceAll(param("expected"), ", ", " or ") + ", not " + param("received")}
	case "enum":
		return fault{path, fmt.Sprintf("is %s, which is none of %s", quote(fmt.Sprint(e.Params["received"])), param("expected"))}
	case "format":
		return fault{path, "is not a valid " + param("format")}
	case "anyOf", "oneOf":
		if e.Code != "one_of_multiple_matches" {
			return fault{path, "matches none of the schema's alternatives (" + e.Keyword + ")"}
		}
	}
	text := oneLine(e.Error())
	return fault{path, "fails " + e.Keyword + ": " + strings.ToLower(text[:1]) + text[1:]}
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

// subject names the member at a path, to start a sentence.
func subject(path string) string {
	if path == "" {
		return "the message"
	}
	return quote(path)
}

// quote makes a user's text safe to put in a reason.
func quote(s string) string { return strconv.Quote(shorten(s)) }

// oneLine does the same for the library's sentences, which have users' text in them.
func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, shorten(s))
}

// shorten keeps both ends of a long text, as the end of a path is what names a member.
func shorten(s string) string {
	const end = 60
	if len(s) <= 2*end {
		return s
	}
	return strings.ToValidUTF8(s[:end]+"…"+s[len(s)-end:], "")
}
