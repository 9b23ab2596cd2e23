package port

import (
	"net/url"
	"testing"
)

// Any value becomes a subject that a client can name, and that decodes to the value.
func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"42", "a.b:c", "*", "%2E, \xff\u00a0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		want := Filter{Topic: "orders", Subject: EscapeToken(value)}
		if err := CheckSubject(want.Subject); err != nil && value != "" && len(want.Subject) <= MaxSubjectBytes {
			t.Fatalf("%q: %v", want.Subject, err)
		}
		topic, subject, hasSubject := CutTarget(want.Target())
		if decoded, err := url.PathUnescape(subject); topic != want.Topic || hasSubject != (value != "") || err != nil || decoded != value {
			t.Fatalf("%s reads as %q and %q, %v", want.Target(), topic, decoded, err)
		}
	})
}
