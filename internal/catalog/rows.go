package catalog

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Rows describes a topic whose events are a table's rows, and whose subjects are made of column values.
type Rows struct {
	// SubjectColumns each give one token, as [subject.EscapeToken] writes it.
	SubjectColumns []string
}

// check refuses a subject or a pattern that no row can have. Reading, granting, revoking or
// erasing it would otherwise succeed, and do nothing.
func (r *Rows) check(topic, subj string) error {
	tokens, want := strings.Split(subj, "."), len(r.SubjectColumns)
	if want == 0 {
		return refusal.New(refusal.Invalid, "the rows of %s have no subject, as its table has no subject columns; name the topic alone", topic)
	}
	countFits := len(tokens) == want || len(tokens) < want && tokens[len(tokens)-1] == ">"
	if countFits && encodeTokens(tokens) == subj {
		return nil
	}
	reason := fmt.Sprintf("no row of %s can have this subject: it must have one percent-encoded token for each subject column (%s)", topic, strings.Join(r.SubjectColumns, ", "))
	if !countFits && len(tokens) < want {
		return refusal.New(refusal.Invalid, "%s", reason)
	}
	// The extra dots belong to a value, which may be that of any column.
	var guesses []string
	extra := max(len(tokens)-want, 0)
	for i := range len(tokens) - extra {
		joined := slices.Concat(tokens[:i], []string{strings.Join(tokens[i:i+extra+1], ".")}, tokens[i+extra+1:])
		guesses = append(guesses, fmt.Sprintf("%.200q", encodeTokens(joined)))
	}
	return refusal.New(refusal.Invalid, "%s; write %s, and in a URL each %% as %%25", reason, strings.Join(slices.Compact(guesses), " or "))
}

// encodeTokens joins values into a subject or pattern in its canonical encoding. Each value may be
// plain or already percent-encoded. A wildcard stays as it is.
func encodeTokens(values []string) string {
	tokens := make([]string, len(values))
	for i, value := range values {
		if value == "*" || value == ">" {
			tokens[i] = value
		} else if plain, err := url.PathUnescape(value); err == nil {
			tokens[i] = subject.EscapeToken(plain)
		} else {
			tokens[i] = subject.EscapeToken(value)
		}
	}
	return strings.Join(tokens, ".")
}
