package auth

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// maxTemplateBytes limits the grants that templates make from one token. A template
// with two array claims gives a grant for every pair, and a socket keeps them all.
const maxTemplateBytes = 256 << 10

// GrantTemplate is an entry of a topic's grant_from_claims: a subject in which
// {/pointer} stands for the value of a claim.
type GrantTemplate struct {
	Topic string
	// Encode, if set, turns a claim's value into a subject token.
	Encode func(string) string

	tokens  []templateToken
	pattern bool
}

// templateToken is one token of a template's subject: the text between two dots. claim is the
// JSON Pointer in its braces. Without one, the token is only the prefix.
type templateToken struct{ prefix, claim, suffix string }

// A templateToken has at most one claim. With two, as in {/a}-{/b}, the values x-y and z
// would give the same subject as x and y-z.
var nextTemplateToken = regexp.MustCompile(`^([^.{}]*)(?:\{([^{}]+)\}([^.{}]*))?(\.|$)`)

// ParseGrantTemplate parses a template of the topic. Its error completes a sentence
// that begins with the template's name.
func ParseGrantTemplate(topic, text string) (GrantTemplate, error) {
	t := GrantTemplate{Topic: topic}
	var sample string // the subject that it gives if each claim is x
	for more := true; more; {
		m := nextTemplateToken.FindStringSubmatch(text)
		if m == nil {
			return GrantTemplate{}, errors.New(`must be a subject such as "{/org_id}.>", with at most one {claim} between two dots`)
		}
		token := templateToken{prefix: m[1], claim: m[2], suffix: m[3]}
		text, more = text[len(m[0]):], m[4] == "."
		sample += token.prefix
		if token.claim != "" {
			if err := CheckPointer(token.claim); err != nil {
				return GrantTemplate{}, fmt.Errorf("has a claim in braces that %w", err)
			}
			if slices.ContainsFunc(t.tokens, func(other templateToken) bool { return other.claim == token.claim }) {
				return GrantTemplate{}, errors.New("may name each claim only once")
			}
			sample += "x"
		}
		sample += token.suffix + m[4]
		t.tokens = append(t.tokens, token)
	}
	if err := subject.CheckPattern(sample); err != nil {
		return GrantTemplate{}, fmt.Errorf("can grant nothing, because %w", err)
	}
	t.pattern = subject.HasWildcard(sample)
	return t, nil
}

// IsPattern reports whether the template has a wildcard.
func (t GrantTemplate) IsPattern() bool { return t.pattern }

// FitsTokens reports whether the template can grant a subject that has n tokens.
func (t GrantTemplate) FitsTokens(n int) bool {
	return len(t.tokens) == n || len(t.tokens) < n && t.tokens[len(t.tokens)-1] == templateToken{prefix: ">"}
}

// isLiteralToken reports whether s is exactly one token of a subject, and no wildcard.
func isLiteralToken(s string) bool { return !strings.Contains(s, ".") && subject.Check(s) == nil }

var integer = regexp.MustCompile(`^-?\d+$`)

// choices returns each text that a token of the template can have, given a JWT's claims.
func (t GrantTemplate) choices(token templateToken, set claimSet) []string {
	if token.claim == "" {
		return []string{token.prefix}
	}
	var texts []string
	for _, c := range set.at(token.claim).elements() {
		value, _ := c.asString()
		if c.kind() == '0' && integer.Match(c.text) {
			value = string(c.text)
		}
		if value != "" && t.Encode != nil {
			value = t.Encode(value)
		}
		if isLiteralToken(value) {
			texts = append(texts, token.prefix+value+token.suffix)
		}
	}
	return texts
}

// grantsFromClaims fills each template in every way that the claims allow. It also returns
// the claims that left a template unfilled.
func grantsFromClaims(templates []GrantTemplate, set claimSet) (grants []string, unfilled []access.UnfilledClaim, _ error) {
	room := maxTemplateBytes
	for _, t := range templates {
		var choices [][]string
		for _, token := range t.tokens {
			texts := t.choices(token, set)
			choices = append(choices, texts)
			if len(texts) > 0 {
				continue
			}
			claim := access.UnfilledClaim{Topic: t.Topic, Pointer: token.claim, Present: !set.at(token.claim).absent()}
			if !slices.Contains(unfilled, claim) {
				unfilled = append(unfilled, claim)
			}
		}
		if slices.ContainsFunc(choices, func(texts []string) bool { return len(texts) == 0 }) {
			continue
		}
		var fill func(start string, rest [][]string)
		fill = func(start string, rest [][]string) {
			for _, text := range rest[0] {
				switch {
				case room < 0:
					return
				case len(rest) > 1:
					fill(start+text+".", rest[1:])
				default:
					grants = append(grants, start+text)
					room -= len(start) + len(text)
				}
			}
		}
		fill(t.Topic+":", choices)
	}
	if room < 0 {
		return nil, nil, unauthorized("grant_from_claims makes more than %d KiB of grants from this token", maxTemplateBytes>>10)
	}
	return grants, unfilled, nil
}
