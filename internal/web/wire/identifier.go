package wire

import (
	"context"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// channel is the one Action Cable channel, which every identifier must name.
const channel = "KioskEvents"

// NameOf returns the name of the subscription with an identifier. In the Kiosk framing, an identifier is the JSON
// text by which a client describes a subscription and refers to it. The name is that text as a JSON string, ready to be sent.
func NameOf(identifier string) string { return string(appendString(nil, identifier)) }

// RequestFor gives sub the filter that its identifier asks for, and returns a request for it alone.
func RequestFor(sub *bridge.Subscription, identifier string, requestedAt time.Time) (bridge.Request, *refusal.Error) {
	t, from, why := parseIdentifier(identifier)
	if why != nil {
		return bridge.Request{}, why
	}
	sub.Filter, from.Asked = t.filter(), requestedAt
	return bridge.Request{Subs: []*bridge.Subscription{sub}, Resume: from}, nil
}

// Run gathers requests that a client sent together: subscribes joined by "more" on a socket, or the body of
// an SSE POST that asks for commits. Those that resume from the same place become one request, so that
// their events are replayed in id order across topics.
type Run []bridge.Request

// Add adds a request to the run.
func (run *Run) Add(r bridge.Request) {
	for i := range *run {
		earlier := &(*run)[i]
		if earlier.Proof == r.Proof && (earlier.Since == r.Since || earlier.Since != nil && r.Since != nil && *earlier.Since == *r.Since) {
			earlier.Subs, earlier.Asked = append(earlier.Subs, r.Subs...), r.Asked
			return
		}
	}
	*run = append(*run, r)
}

// Subscribe makes the requests in order, and empties the run.
func (run *Run) Subscribe(ctx context.Context, s *bridge.Session) error {
	requests := *run
	*run = nil
	for _, r := range requests {
		if err := s.Subscribe(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// identifier returns the Kiosk identifier for a subscription of the URL.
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
func parseIdentifier(identifier string) (t target, from bridge.Resume, why *refusal.Error) {
	var members map[string]jsontext.Value
	if json.Unmarshal([]byte(identifier), &members) != nil || members == nil {
		return t, from, refusal.New(refusal.Invalid, "the identifier is not a JSON object")
	}
	if name, _ := StringOf(members["channel"]); name != channel {
		return t, from, refusal.New(refusal.Invalid, "the channel must be %s", channel)
	}
	var ok bool
	if t.topic, ok = StringOf(members["topic"]); !ok {
		return t, from, refusal.New(refusal.Invalid, "the topic must be a string")
	}
	if subject := members["subject"]; present(subject) {
		if t.subject, t.hasSubject = StringOf(subject); !t.hasSubject {
			return t, from, refusal.New(refusal.Invalid, "the subject must be a string or null")
		}
	}
	if value := members["since"]; present(value) {
		text, isString := StringOf(value)
		if !isString {
			text = string(value)
		}
		if from.Since, why = ParseID("since", text); why != nil {
			return t, from, why
		}
	}
	if value := members["proof"]; present(value) {
		text, _ := StringOf(value)
		if from.Proof, why = ParseProof(text); why != nil && from.Since != nil { // Without since, a proof is not used.
			return t, from, why
		}
	}
	return t, from, t.check()
}

func present(v jsontext.Value) bool { return len(v) > 0 && v.Kind() != 'n' }

// StringOf returns the text of a JSON string. It reports false for any other value.
func StringOf(v jsontext.Value) (s string, ok bool) {
	ok = v.Kind() == '"' && json.Unmarshal(v, &s) == nil
	return s, ok
}
