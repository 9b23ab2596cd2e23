package ws

import (
	"encoding/json"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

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
		if r, why := wire.RequestFor(&bridge.Subscription{}, cmd.identifier, time.Time{}); why == nil && r.Since != nil && *r.Since > event.MaxID {
			t.Fatalf("accepted since %d", *r.Since)
		}
		// Whatever the identifier holds, it comes back as the same text.
		var sent map[string]json.RawMessage
		var want string
		var echoed struct{ Identifier string }
		echo := []byte(`{"identifier":` + wire.NameOf(cmd.identifier) + `}`)
		if json.Unmarshal(frame, &sent) != nil || json.Unmarshal(sent["identifier"], &want) != nil ||
			json.Unmarshal(echo, &echoed) != nil || echoed.Identifier != want || !utf8.Valid(echo) {
			t.Fatalf("echoed as %s", echo)
		}
	})
}
