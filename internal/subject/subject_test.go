package subject_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/jetbridge/jetbridge/internal/subject"
)

var subjects = map[string]bool{
	"42": true, "eu.42": true, "a*b": true, "a>": true, "é/:,%": true, strings.Repeat("s", 1024): true,
	"": false, "*": false, "a.>": false, "a..b": false, ".a": false, "a.": false, "a b": false, "a\r\nPUB": false,
	"a\x00": false, "a\u2028": false, "\xff": false, strings.Repeat("s", 1025): false,
}

func TestCheckSubject(t *testing.T) {
	for subj, valid := range subjects {
		if err := subject.Check(subj); (err == nil) != valid {
			t.Errorf("%.20q: %v", subj, err)
		}
	}
}

func FuzzSubjectIsLiteralToNATS(f *testing.F) {
	for subject := range subjects {
		f.Add(subject)
	}
	f.Fuzz(func(t *testing.T, subj string) {
		if subject.Check(subj) != nil {
			return
		}
		if !server.IsValidPublishSubject("topic."+subj) || !utf8.ValidString(subj) || strings.ContainsAny(subj, " \t\r\n") {
			t.Errorf("accepted %q", subj)
		}
	})
}
