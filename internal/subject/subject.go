// Package subject has the rules for topics, subjects and patterns, and the filter that selects events by them.
//
// A topic is a declared kind of event. An event may also have a subject within its topic, made of tokens that dots
// separate. A NATS subject holds both, and [Map] translates it.
package subject

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxBytes bounds the subject of an event, a subscription or a grant.
const MaxBytes = 1024

var topicName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// CheckTopic reports why name cannot be a topic's.
func CheckTopic(name string) error {
	if !topicName.MatchString(name) {
		return fmt.Errorf("the topic name %.60q must start with a-z and hold only a-z, 0-9 and _", name)
	}
	return nil
}

// Check reports why s cannot be a subject. One that passes is a literal
// NATS subject, never a wildcard.
func Check(s string) error {
	switch {
	case s == "":
		return errors.New("the subject is empty")
	case len(s) > MaxBytes:
		return fmt.Errorf("the subject is longer than %d bytes", MaxBytes)
	case !utf8.ValidString(s):
		return errors.New("the subject is not UTF-8")
	case strings.ContainsFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return errors.New("the subject holds whitespace or a control character")
	}
	for token := range strings.SplitSeq(s, ".") {
		switch token {
		case "":
			return errors.New("the subject has an empty part between its dots")
		case "*", ">":
			return errors.New("the subject holds a wildcard, where only a literal subject can be used")
		}
	}
	return nil
}
