package ws

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// The names of the commands.
const (
	subscribe    = "subscribe"
	unsubscribe  = "unsubscribe"
	authenticate = "authenticate"
	commit       = "commit"
)

// command is a frame from a Kiosk client.
//
// A client can join consecutive subscribes into a run, by setting "more" on all but the last. The bridge
// waits for the last, and then replays in id order those that resume from the same place. See [wire.Run].
type command struct {
	name       string
	identifier string // of subscribe and unsubscribe
	more       bool   // of subscribe: the next subscribe belongs to the same run
	token      string // of authenticate
	cursor     uint64 // of commit
}

// parseCommand decodes a frame. If the frame is not a valid command, it returns the reason to close the socket.
func parseCommand(frame []byte) (cmd command, _ *refusal.Error) {
	var members map[string]jsontext.Value
	if json.Unmarshal(frame, &members) != nil || members == nil {
		return command{}, refusal.New(refusal.Invalid, "a frame must be a JSON object")
	}
	switch cmd.name, _ = wire.StringOf(members["command"]); cmd.name {
	case authenticate:
		if cmd.token, _ = wire.StringOf(members["token"]); !tokenText.MatchString(cmd.token) {
			return command{}, refusal.New(refusal.Invalid, "authenticate needs a token that is a string of printable ASCII")
		}
		return cmd, nil
	case commit:
		if json.Unmarshal(members["cursor"], &cmd.cursor) != nil {
			return command{}, refusal.New(refusal.Invalid, "commit needs a cursor that is an event's id")
		}
		return cmd, nil
	}
	var ok bool
	if cmd.identifier, ok = wire.StringOf(members["identifier"]); !ok {
		return command{}, refusal.New(refusal.Invalid, "a frame needs an identifier that is a string")
	}
	if cmd.name != subscribe && cmd.name != unsubscribe {
		return command{}, refusal.New(refusal.Invalid, "the command must be subscribe, unsubscribe, authenticate or commit")
	}
	cmd.more = cmd.name == subscribe && members["more"].Kind() == 't'
	return cmd, nil
}
