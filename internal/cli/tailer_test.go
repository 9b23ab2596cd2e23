package cli

import (
	"errors"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"testing"
)

func socketEpoch(epoch string) string { return `{"type":"welcome","epoch":"` + epoch + `"}` }
func ping(cursor int) string          { return fmt.Sprintf(`{"type":"ping","message":1,"cursor":%d}`, cursor) }
func eventFrame(id int) string             { return fmt.Sprintf(`{"identifier":"x","message":{"id":%d}}`, id) }
func subscribed(head int, truncated bool) string {
	return fmt.Sprintf(`{"identifier":"x","message":{"type":"subscribed","head":%d,"truncated":%t}}`, head, truncated)
}

// Each case is a socket that drops after its last frame. A real one cannot be made
// to drop at such exact places.
func TestTailResumesFromTheSafeCursor(t *testing.T) {
	type frames = []string
	for _, c := range []struct {
		name   string
		since  uint64 // 0 for none; otherwise it belongs to the epoch A
		frames frames
		resume string
		lines  int
	}{
		{"nothing is known yet", 0, frames{socketEpoch("A"), ping(9)}, "@", 0},
		{"with no since the head is the cursor", 0, frames{socketEpoch("A"), subscribed(9, false)}, "9@A", 0},
		{"with a since it is not", 5, frames{socketEpoch("A"), subscribed(9, false), subscribed(9, false)}, "5@A", 0},
		{"in mid-replay", 5, frames{socketEpoch("A"), subscribed(9, false), subscribed(9, false), eventFrame(6), eventFrame(6), eventFrame(7)}, "7@A", 2},
		{"a ping moves it", 5, frames{socketEpoch("A"), subscribed(9, false), subscribed(9, false), eventFrame(6), ping(9)}, "9@A", 1},
		{"but never back", 5, frames{socketEpoch("A"), subscribed(9, false), subscribed(9, false), eventFrame(8), ping(7)}, "8@A", 1},
		{"nor before all are subscribed", 5, frames{socketEpoch("A"), subscribed(9, false), ping(9)}, "5@A", 0},
		{"retention leaves a replay to come", 5, frames{socketEpoch("A"), subscribed(9, true), subscribed(9, true)}, "5@A", 2},
		{"a cursor above the head comes down", 50, frames{socketEpoch("A"), subscribed(9, true), subscribed(9, true)}, "9@A", 2},
		{"a new epoch waits for the notice", 5, frames{socketEpoch("B")}, "5@A", 0},
		{"and for that of each target", 5, frames{socketEpoch("B"), subscribed(9, true)}, "5@A", 1},
		{"then starts at its head", 5, frames{socketEpoch("B"), subscribed(9, true), subscribed(9, true)}, "9@B", 2},
		{"an id comes again after a rollback", 5, frames{
			socketEpoch("A"), subscribed(9, false), subscribed(9, false), eventFrame(6), subscribed(5, true), subscribed(5, true), eventFrame(6),
		}, "6@A", 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			var out strings.Builder
			f := &tailer{targets: []string{"orders", "orders.1"}, out: log.New(&out, "", 0), log: slog.New(slog.DiscardHandler)}
			if c.since > 0 {
				f.cursor, f.hasCursor, f.epoch = c.since, true, "A"
			}
			f.newSocket()
			for _, frame := range c.frames {
				if err := f.handle([]byte(frame)); err != nil {
					t.Fatal(err)
				}
			}
			query := f.newSocket()
			if got := query.Get("since") + "@" + query.Get("epoch"); got != c.resume || strings.Count(out.String(), "\n") != c.lines {
				t.Errorf("resumes at %s after printing\n%swant %s and %d lines", got, &out, c.resume, c.lines)
			}
		})
	}
}

func TestTailComesBackOnlyWhenThatCanHelp(t *testing.T) {
	for frame, reconnects := range map[string]bool{
		`{"type":"disconnect","reason":"server_restart","reconnect":true}`:   true,
		`{"type":"disconnect","reason":"unavailable","reconnect":true}`:      true,
		`{"type":"disconnect","reason":"token_expired","reconnect":true}`:    false,
		`{"type":"disconnect","reason":"invalid_request","reconnect":false}`: false,
		`{"identifier":"x","message":{"type":"unsubscribed"}}`:               false,
		`hello`: false,
	} {
		err := (&tailer{}).handle([]byte(frame))
		if _, stop := errors.AsType[fatalError](err); err == nil || stop == reconnects {
			t.Errorf("%s gave %#v", frame, err)
		}
	}
}
