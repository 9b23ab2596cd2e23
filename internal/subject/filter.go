package subject

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxPatternTokens limits a pattern, and with it the memory that indexing one takes.
const MaxPatternTokens = 32

// Filter selects events of one topic. Subscriptions, reads, grants and revocations
// all name their events with one.
type Filter struct {
	Topic string
	// Subject is empty for the whole topic.
	Subject string
	// Pattern is true if Subject has wildcards: * for one token, or a final > for one or more.
	// Otherwise Subject is literal, even if it is the text "*": a subject may be an identity, and "*" is a valid one.
	// The catalog sets it in a client's filter, only if the topic allows wildcards. Stored grants and revocations keep it.
	// [NoSubject] sets it too.
	Pattern bool
}

// WholeTopic reports whether the filter selects every event of its topic.
func (f Filter) WholeTopic() bool { return f.Subject == "" && !f.Pattern }

// NoSubject returns the filter for the messages of a topic that have no subject: the pattern with no tokens.
func NoSubject(topic string) Filter { return Filter{Topic: topic, Pattern: true} }

// OneSubject reports whether the filter selects a single subject.
func (f Filter) OneSubject() bool { return !f.WholeTopic() && !f.Pattern }

// Matches reports whether the filter selects an event. An event may have no subject.
func (f Filter) Matches(topic, subject string) bool {
	if f.Pattern {
		return f.Covers(Filter{Topic: topic, Subject: subject})
	}
	return f.Topic == topic && (f.Subject == subject || f.WholeTopic()) // A replay asks this of every event.
}

// MatchesSubject is Matches for an event that is known to be of the filter's topic.
func (f Filter) MatchesSubject(subject string) bool { return f.Matches(f.Topic, subject) }

// Covers reports whether f selects every event that other does. If f is [NoSubject], an other with no
// subject stands for an event that has none, not for the whole topic. Matches relies on that.
func (f Filter) Covers(other Filter) bool {
	switch {
	case f.Topic != other.Topic:
		return false
	case f.WholeTopic():
		return true
	case !f.Pattern:
		return f == other
	}
	mine, theirs := f.Subject, other.Subject
	for mine != "" && theirs != "" {
		var a, b string
		a, mine, _ = strings.Cut(mine, ".")
		b, theirs, _ = strings.Cut(theirs, ".")
		if a == ">" {
			return true
		}
		if b == ">" && other.Pattern || a != "*" && a != b {
			return false
		}
	}
	return mine == "" && theirs == ""
}

// Overlap returns the filter for the events that both select, if there can be any.
func (f Filter) Overlap(other Filter) (_ Filter, ok bool) {
	switch {
	case f.Covers(other):
		return other, true
	case other.Covers(f):
		return f, true
	case f.Topic != other.Topic || !f.Pattern || !other.Pattern:
		return Filter{}, false
	}
	shared, ok := overlapTokens(strings.Split(f.Subject, "."), strings.Split(other.Subject, "."))
	if !ok {
		return Filter{}, false
	}
	return Filter{Topic: f.Topic, Subject: strings.Join(shared, "."), Pattern: slices.ContainsFunc(shared, isWildcard)}, true
}

func overlapTokens(a, b []string) (shared []string, ok bool) {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == ">":
			return append(shared, b[i:]...), true
		case b[i] == ">":
			return append(shared, a[i:]...), true
		case a[i] == "*":
			shared = append(shared, b[i])
		case b[i] == "*" || a[i] == b[i]:
			shared = append(shared, a[i])
		default:
			return nil, false
		}
	}
	return shared, len(a) == len(b)
}

// Covering ranges over the filters that cover f and are not patterns, for looking them up in a map.
func (f Filter) Covering(yield func(Filter) bool) {
	if yield(Filter{Topic: f.Topic}) && f.OneSubject() {
		yield(f)
	}
}

func isWildcard(token string) bool { return token == "*" || token == ">" }

// HasWildcard reports whether a token of s is * or >.
func HasWildcard(s string) bool {
	for token := range strings.SplitSeq(s, ".") {
		if isWildcard(token) {
			return true
		}
	}
	return false
}

// CheckPattern reports why s is neither a subject nor a pattern.
func CheckPattern(s string) error {
	if !HasWildcard(s) || len(s) > MaxBytes {
		return Check(s)
	}
	tokens := strings.Split(s, ".")
	if len(tokens) > MaxPatternTokens {
		return fmt.Errorf("the pattern has more than %d tokens", MaxPatternTokens)
	}
	if slices.Contains(tokens[:len(tokens)-1], ">") {
		return errors.New("the pattern has a > that is not its last token")
	}
	// The other rules are those of the subjects that it matches.
	return Check(strings.NewReplacer("*", "x", ">", "x").Replace(s))
}

// CutTarget splits what a client writes as "topic", "topic:subject" or "topic.subject".
func CutTarget(text string) (topic, subject string, hasSubject bool) {
	if i := strings.IndexAny(text, ":."); i >= 0 {
		return text[:i], text[i+1:], true
	}
	return text, "", false
}

// Target writes the filter as a client does.
func (f Filter) Target() string {
	if f.WholeTopic() {
		return f.Topic
	}
	return f.Topic + ":" + f.Subject
}
