package wire

import (
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jetbridge/jetbridge/internal/event"
)

func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"topic=orders:42&topic=chat&since=880", "topic=a.b:c,d:&ping=3&epoch=", "topic=%22%5C%FF&since=007", "since=9007199254740992;%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		q, why := ParseQuery(raw, 1000)
		if why != nil {
			return
		}
		if q.Ping < time.Second || q.Ping > time.Minute || q.since != nil && *q.since > event.MaxID {
			t.Fatalf("accepted %+v", q)
		}
		// A URL subscription's identifier, sent as a frame, asks for the same thing.
		for _, want := range q.targets {
			got, from, why := parseIdentifier(q.identifier(want))
			since := from.Since
			if want.check() != nil || !utf8.ValidString(want.topic) || !utf8.ValidString(want.subject) {
				continue
			}
			if why != nil || got != want || (since == nil) != (q.since == nil) || since != nil && *since != *q.since {
				t.Fatalf("%s gives %+v, %v", q.identifier(want), got, why)
			}
		}
	})
}
