package wire

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

const channel = "KioskEvents"

// NameOf gives the name of the subscription with an identifier. It is the identifier
// as a JSON string, ready to be sent.
func NameOf(identifier string) string { return string(appendString(nil, identifier)) }

// RequestFor gives sub the filter that its identifier asks for, and returns a request for it alone.
func RequestFor(sub *bridge.Subscription, identifier string, asked time.Time) (bridge.Request, *refusal.Error) {
	t, since, why := parseIdentifier(identifier)
	if why != nil {
		return bridge.Request{}, why
	}
	sub.Filter = t.filter()
	return bridge.Request{Subs: []*bridge.Subscription{sub}, Resume: bridge.Resume{Since: since, Asked: asked}}, nil
}

// identifier is the name that Kiosk framing gives a subscription of the URL.
func (q *Query) identifier(t target) string {
	id := appendString([]byte(`{"channel":"`+channel+`","topic":`), t.topic)
	if t.hasSubject {
		id = appendString(append(id, `,"subject":`...), t.subject)
	}
	if q.since != nil {
		id = strconv.AppendUint(append(id, `,"since":`...), *q.since, 10)
	}
	return string(append(id, '}'))
}

// parseIdentifier fails for a subscription that cannot be served. It ignores members
// that it does not know: clients add their own to tell subscriptions apart.
func parseIdentifier(identifier string) (t target, since *uint64, why *refusal.Error) {
	var members map[string]jsontext.Value
	if json.Unmarshal([]byte(identifier), &members) != nil || members == nil {
		return t, nil, refusal.New(refusal.Invalid, "the identifier is not a JSON object")
	}
	if name, _ := StringOf(members["channel"]); name != channel {
		return t, nil, refusal.New(refusal.Invalid, "the channel must be %s", channel)
	}
	var ok bool
	if t.topic, ok = StringOf(members["topic"]); !ok {
		return t, nil, refusal.New(refusal.Invalid, "the topic must be a string")
	}
	if subject := members["subject"]; present(subject) {
		if t.subject, t.hasSubject = StringOf(subject); !t.hasSubject {
			return t, nil, refusal.New(refusal.Invalid, "the subject must be a string or null")
		}
	}
	if value := members["since"]; present(value) {
		text, isString := StringOf(value)
		if !isString {
			text = string(value)
		}
		if since, why = ParseID("since", text); why != nil {
			return t, nil, why
		}
	}
	return t, since, t.check()
}

func present(v jsontext.Value) bool { return len(v) > 0 && v.Kind() != 'n' }

// StringOf returns the text of a JSON string. It reports false for any other value.
func StringOf(v jsontext.Value) (s string, ok bool) {
	ok = v.Kind() == '"' && json.Unmarshal(v, &s) == nil
	return s, ok
}
