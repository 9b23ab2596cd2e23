package ws

import (
	"encoding/json"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jetbridge/jetbridge/internal/port"
)

func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"topic=orders:42&topic=chat&since=880", "topic=a.b:c,d:&ping=3&epoch=", "topic=%22%5C%FF&since=007", "since=9007199254740992;%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		q, why := parseQuery(raw)
		if why != nil {
			return
		}
		if q.ping < time.Second || q.ping > time.Minute || q.since != nil && *q.since > port.MaxID {
			t.Fatalf("accepted %+v", q)
		}
		// A URL subscription's identifier, sent as a frame, asks for the same thing.
		for _, want := range q.topics {
			got, since, why := parseIdentifier(q.identifier(want))
			if want.check() != nil || !utf8.ValidString(want.topic) || !utf8.ValidString(want.subject) {
				continue
			}
			if why != nil || got != want || (since == nil) != (q.since == nil) || since != nil && *since != *q.since {
				t.Fatalf("%s gives %+v, %v", q.identifier(want), got, why)
			}
		}
	})
}

func FuzzCommand(f *testing.F) {
	for _, seed := range []string{
		`{"command":"subscribe","identifier":"{\"channel\":\"KioskEvents\",\"topic\":\"orders\",\"subject\":\"42\",\"since\":880}"}`,
		`{"identifier":"\u0000\"\ud83d\ude00","command":"unsubscribe"}`, `{"command":"subscribe","identifier":"{\"since\":[]}"}`, `[`, `null`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		cmd, why := parseCommand(frame)
		if why != nil {
			return
		}
		if _, since, why := parseIdentifier(cmd.identifier); why == nil && since != nil && *since > port.MaxID {
			t.Fatalf("accepted since %d", *since)
		}
		// Whatever the identifier holds, it comes back as the same text.
		var sent map[string]json.RawMessage
		var want string
		var echoed struct{ Identifier string }
		echo := []byte(`{"identifier":` + nameOf(cmd.identifier) + `}`)
		if json.Unmarshal(frame, &sent) != nil || json.Unmarshal(sent["identifier"], &want) != nil ||
			json.Unmarshal(echo, &echoed) != nil || echoed.Identifier != want || !utf8.Valid(echo) {
			t.Fatalf("echoed as %s", echo)
		}
	})
}
