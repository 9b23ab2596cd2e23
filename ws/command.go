package ws

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// command is a frame from a Kiosk client.
type command struct {
	token      string // of authenticate, and empty for the other commands
	subscribe  bool   // otherwise unsubscribe
	identifier string
}

// parseCommand fails for a frame that ends the socket.
func parseCommand(frame []byte) (command, *refusal.Error) {
	var members map[string]jsontext.Value
	if json.Unmarshal(frame, &members) != nil || members == nil {
		return command{}, refusal.New(refusal.Invalid, "a frame must be a JSON object")
	}
	name, _ := wire.StringOf(members["command"])
	if name == "authenticate" {
		token, _ := wire.StringOf(members["token"])
		if !tokenText.MatchString(token) {
			return command{}, refusal.New(refusal.Invalid, "authenticate needs a token that is a string of printable ASCII")
		}
		return command{token: token}, nil
	}
	identifier, ok := wire.StringOf(members["identifier"])
	if !ok {
		return command{}, refusal.New(refusal.Invalid, "a frame needs an identifier that is a string")
	}
	if name != "subscribe" && name != "unsubscribe" {
		return command{}, refusal.New(refusal.Invalid, "the command must be subscribe, unsubscribe or authenticate")
	}
	return command{subscribe: name == "subscribe", identifier: identifier}, nil
}
