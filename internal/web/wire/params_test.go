package wire

import (
	"net/url"
	"testing"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// Any value becomes a subject that a client can name, and that decodes to the value.
func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"42", "a.b:c", "*", "%2E, \xff\u00a0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		want := subject.Filter{Topic: "orders", Subject: subject.EscapeToken(value)}
		if err := subject.Check(want.Subject); err != nil && value != "" && len(want.Subject) <= subject.MaxBytes {
			t.Fatalf("%q: %v", want.Subject, err)
		}
		topic, subject, hasSubject := subject.CutTarget(want.Target())
		if decoded, err := url.PathUnescape(subject); topic != want.Topic || hasSubject != (value != "") || err != nil || decoded != value {
			t.Fatalf("%s reads as %q and %q, %v", want.Target(), topic, decoded, err)
		}
	})
}
