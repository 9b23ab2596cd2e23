package ws

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/port"
)

const channel = "KioskEvents"

// command is a frame from a Kiosk client.
type command struct {
	token      string // of authenticate, and empty for the other commands
	subscribe  bool   // otherwise unsubscribe
	identifier string
}

// parseCommand fails for a frame that ends the socket.
func parseCommand(frame []byte) (command, *port.Refusal) {
	var members map[string]jsontext.Value
	if json.Unmarshal(frame, &members) != nil || members == nil {
		return command{}, port.Refuse(port.Invalid, "a frame must be a JSON object")
	}
	name, _ := stringOf(members["command"])
	if name == "authenticate" {
		token, _ := stringOf(members["token"])
		if !tokenText.MatchString(token) {
			return command{}, port.Refuse(port.Invalid, "authenticate needs a token that is a string of printable ASCII")
		}
		return command{token: token}, nil
	}
	identifier, ok := stringOf(members["identifier"])
	if !ok {
		return command{}, port.Refuse(port.Invalid, "a frame needs an identifier that is a string")
	}
	if name != "subscribe" && name != "unsubscribe" {
		return command{}, port.Refuse(port.Invalid, "the command must be subscribe, unsubscribe or authenticate")
	}
	return command{subscribe: name == "subscribe", identifier: identifier}, nil
}

// parseIdentifier fails for a subscription that cannot be served. It ignores members
// that it does not know: clients add their own to tell subscriptions apart.
func parseIdentifier(identifier string) (t target, since *uint64, why *port.Refusal) {
	var members map[string]jsontext.Value
	if json.Unmarshal([]byte(identifier), &members) != nil || members == nil {
		return t, nil, port.Refuse(port.Invalid, "the identifier is not a JSON object")
	}
	if name, _ := stringOf(members["channel"]); name != channel {
		return t, nil, port.Refuse(port.Invalid, "the channel must be %s", channel)
	}
	var ok bool
	if t.topic, ok = stringOf(members["topic"]); !ok {
		return t, nil, port.Refuse(port.Invalid, "the topic must be a string")
	}
	if subject := members["subject"]; present(subject) {
		if t.subject, t.hasSubject = stringOf(subject); !t.hasSubject {
			return t, nil, port.Refuse(port.Invalid, "the subject must be a string or null")
		}
	}
	if value := members["since"]; present(value) {
		text, isString := stringOf(value)
		if !isString {
			text = string(value)
		}
		if since, why = parseSince(text); why != nil {
			return t, nil, why
		}
	}
	return t, since, t.check()
}

func present(v jsontext.Value) bool { return len(v) > 0 && v.Kind() != 'n' }

func stringOf(v jsontext.Value) (s string, ok bool) {
	ok = v.Kind() == '"' && json.Unmarshal(v, &s) == nil
	return s, ok
}
