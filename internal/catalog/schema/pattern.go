package schema

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/kaptinlin/jsonschema"
)

// translatePatterns rewrites the schema's patterns for RE2, which the library uses. The
// standard defines them as JavaScript's regular expressions.
func (t *tree) translatePatterns() error {
	for _, n := range t.nodes {
		if n.Pattern != nil {
			pattern, err := toRE2(*n.Pattern)
			if err != nil {
				return err
			}
			n.Pattern = &pattern
		}
		if n.PatternProperties == nil {
			continue
		}
		translated := jsonschema.SchemaMap{}
		for _, written := range slices.Sorted(maps.Keys(*n.PatternProperties)) {
			pattern, err := toRE2(written)
			if err != nil {
				return err
			}
			for translated[pattern] != nil { // two spellings of one pattern both apply
				pattern += "(?:)"
			}
			translated[pattern] = (*n.PatternProperties)[written]
		}
		n.PatternProperties = &translated
	}
	return nil
}

// toRE2 returns the pattern unchanged if RE2 accepts it, and otherwise translates the
// syntax that RE2 only spells differently.
func toRE2(pattern string) (string, error) {
	if _, err := regexp.Compile(pattern); err == nil {
		return pattern, nil
	}
	translated := patternTokens.ReplaceAllStringFunc(pattern, func(token string) string {
		switch {
		case token == "[^]":
			return `[\s\S]`
		case token[0] == '[':
			return classEscapes.ReplaceAllStringFunc(token, func(escape string) string {
				if escape == `\b` {
					return `\x08` // a backspace, inside a character class
				}
				return translateEscape(escape)
			})
		}
		return translateEscape(token)
	})
	if _, err := regexp.Compile(translated); err != nil {
		return "", fmt.Errorf("the schema's pattern %s %s", quote(pattern), patternProblem(err))
	}
	return translated, nil
}

// escapeSyntax matches one escape: a surrogate pair, a code point, a control character, a
// named Unicode property, or a backslash with any other character.
const escapeSyntax = `\\(?:u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|u[[:xdigit:]]{4}|u\{[[:xdigit:]]+\}|c[A-Za-z]|` +
	`[pP]\{(?:Script|sc|General_Category|gc)=|(?s:.))`

var (
	classEscapes = regexp.MustCompile(escapeSyntax)
	// patternTokens matches a character class, or an escape outside one.
	patternTokens = regexp.MustCompile(`\[(?s:\\.|[^\\\]])*\]|` + escapeSyntax)
)

func translateEscape(escape string) string {
	switch {
	case len(escape) == len(`\.`):
		return escape
	case strings.HasPrefix(escape, `\u{`):
		return `\x` + escape[len(`\u`):]
	case escape[1] == 'u':
		r := codeUnit([]byte(escape))
		if rest := escape[len(`\u0000`):]; rest != "" {
			r = utf16.DecodeRune(r, codeUnit([]byte(rest)))
		}
		return fmt.Sprintf(`\x{%x}`, r)
	case escape[1] == 'c':
		return fmt.Sprintf(`\x{%x}`, escape[2]%32)
	case strings.HasSuffix(escape, "="): // RE2 writes \p{Script=Greek} as \p{Greek}.
		return escape[:len(`\p{`)]
	}
	return escape
}

var (
	lookAround    = regexp.MustCompile(`^\(\?<?[=!]`)
	backReference = regexp.MustCompile(`^\\[1-9k]`)
)

// patternProblem names the construct for which RE2 refused a pattern.
func patternProblem(err error) string {
	e, ok := errors.AsType[*syntax.Error](err)
	switch {
	case !ok:
		return "is not valid RE2: " + oneLine(err.Error())
	case lookAround.MatchString(e.Expr):
		return fmt.Sprintf("has the look-around %s...), which RE2 does not support", lookAround.FindString(e.Expr))
	case backReference.MatchString(e.Expr):
		return fmt.Sprintf("has the back-reference %s, which RE2 does not support", backReference.FindString(e.Expr))
	case e.Code == syntax.ErrInvalidRepeatSize:
		return fmt.Sprintf("has the repeat count %s, and RE2 allows counts in rising order up to 1000, nested ones multiplied: "+
			"use + or * with maxLength", oneLine(e.Expr))
	}
	return fmt.Sprintf("is not valid RE2: %s %s", e.Code, quote(e.Expr))
}
