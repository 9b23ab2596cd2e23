package schema

import (
	"regexp"
	"slices"

	"github.com/kaptinlin/jsonschema"
)

// assertedFormats are the standard formats that are validated. "regex" is left out: the
// library would read it as RE2, and refuse much that JavaScript allows.
var assertedFormats = []string{
	"date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid",
	"uri", "uri-reference", "iri", "iri-reference", "uri-template", "json-pointer", "relative-json-pointer",
}

// setUpFormats makes the library validate the asserted formats, or none if ignore is set.
func (t *tree) setUpFormats(ignore bool) {
	t.compiler.SetAssertFormat(true)
	for _, n := range t.nodes {
		// In the standard, the content keywords and "format" are only annotations.
		// The library would refuse every value for a format or media type that it does not know, such as int64.
		n.ContentEncoding, n.ContentMediaType, n.ContentSchema = nil, nil, nil
		if n.Format != nil && (ignore || !slices.Contains(assertedFormats, *n.Format)) {
			n.Format = nil
		}
	}
	for _, name := range assertedFormats {
		t.compiler.RegisterFormat(name, formatCheck(name), "string")
	}
}

// formatCheck returns the function that validates a string of an asserted format.
func formatCheck(name string) func(any) bool {
	switch name {
	case "date-time":
		return isDateTime
	case "duration":
		return isDuration
	case "uri-template":
		return isURITemplate
	}
	return jsonschema.Formats[name]
}

// isDuration limits the length first, because the library's work grows with the square of the length.
func isDuration(v any) bool {
	s, _ := v.(string)
	return len(s) <= maxDigits && jsonschema.IsDuration(s)
}

// uriTemplate is the grammar of RFC 6570. The library parses a template as a URL, and so takes
// the operators ?, / and # for the end of a part of it.
var uriTemplate = func() *regexp.Regexp {
	const (
		encoded  = `%[[:xdigit:]]{2}`
		literal  = `[^\x00-\x20\x7f-\x9f"%<>\\^\x60{|}]|` + encoded
		varchar  = `(?:\w|` + encoded + `)`
		variable = varchar + `(?:\.?` + varchar + `)*(?::[1-9]\d{0,3}|\*)?`
	)
	return regexp.MustCompile(`^(?:` + literal + `|\{[+#./;?&=,!@|]?` + variable + `(?:,` + variable + `)*\})*$`)
}()

func isURITemplate(v any) bool {
	s, _ := v.(string)
	return uriTemplate.MatchString(s)
}

func isDateTime(v any) bool {
	s, _ := v.(string)
	_, ok := toUTC(s)
	return ok
}
