package wire

import (
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// Message is JSON in parts, so that an event is copied only into the transport's buffer.
// One with only a Body is that text. The zero Message is none.
type Message struct {
	// name and field are set in a Kiosk message about a subscription. name is the subscription's
	// name, and field is the JSON text between it and Body.
	name, field string
	Body        []byte
}

const opening, messageField = `{"identifier":`, `,"message":`

// Len returns the size of the JSON.
func (m Message) Len() int {
	before, after := m.Margins()
	return before + len(m.Body) + after
}

// AppendTo appends the JSON, which has no line break.
func (m Message) AppendTo(b []byte) []byte {
	if m.name == "" {
		return append(b, m.Body...)
	}
	return m.AppendAfter(append(m.AppendBefore(b), m.Body...))
}

// Margins returns the sizes of the JSON before and after Body. Both are 0, or neither.
func (m Message) Margins() (before, after int) {
	if m.name == "" {
		return 0, 0
	}
	return len(opening) + len(m.name) + len(m.field), 1
}

// AppendBefore appends the JSON before Body, of a message that has margins.
func (m Message) AppendBefore(b []byte) []byte {
	return append(append(append(b, opening...), m.name...), m.field...)
}

// AppendAfter appends the JSON after Body, of a message that has margins.
func (m Message) AppendAfter(b []byte) []byte { return append(b, '}') }

// About wraps a message of the plain framing for the Kiosk framing.
func About(sub *bridge.Subscription, plain []byte) Message {
	return Message{sub.Name, messageField, plain}
}

// AboutLen returns About(sub, plain).Len(). With [AppendAbout] it saves a tenth of the time of a delivery.
func AboutLen(sub *bridge.Subscription, plain []byte) int {
	return len(opening) + len(sub.Name) + len(messageField) + len(plain) + 1
}

// AppendAbout is About(sub, plain).AppendTo(b).
func AppendAbout(b []byte, sub *bridge.Subscription, plain []byte) []byte {
	b = append(append(append(b, opening...), sub.Name...), messageField...)
	return append(append(b, plain...), '}')
}

// Kiosk returns the item's message in the Kiosk framing. Replaced and Ended have none.
func (c Client) Kiosk(item *bridge.Item) Message {
	switch item.Kind {
	case bridge.Delivered:
		return About(item.Sub, item.Event.JSON)
	case bridge.Subscribed:
		return About(item.Sub, Subscribed(item))
	case bridge.Unsubscribed:
		return About(item.Sub, Unsubscribed(item.Sub))
	case bridge.Confirmed:
		return Message{name: item.Sub.Name, field: `,"type":"confirm_subscription"`}
	case bridge.Refused:
		why := appendString(nil, item.Why.Reason)
		if item.Why.Stream != "" {
			why = appendString(append(why, `,"stream":`...), item.Why.Stream)
		}
		if c.commits {
			why = appendString(append(why, `,"code":`...), rejectionCode(item.Why))
		}
		return Message{item.Sub.Name, `,"type":"reject_subscription","reason":`, why}
	case bridge.CaughtUp:
		return Message{name: item.Sub.Name, field: `,"type":"caught_up"`}
	case bridge.Commit:
		return Message{Body: AppendCommit(nil, item)}
	case bridge.Authenticated:
		return Message{Body: []byte(`{"type":"authenticated"}`)}
	case bridge.Ping:
		return Message{Body: fmt.Appendf(nil, `{"type":"ping","message":%d,"cursor":%d}`, time.Now().Unix(), item.ID)}
	}
	return Message{}
}

func rejectionCode(why *refusal.Error) string {
	if why.RateLimited {
		return "rate_limited"
	}
	return string(why.Code)
}

// AppendCommit appends the message for a [bridge.Commit] item.
func AppendCommit(b []byte, item *bridge.Item) []byte {
	b = strconv.AppendUint(append(b, `{"type":"commit","cursor":`...), item.ID, 10)
	if !item.Proof.IsZero() {
		b = append(item.Proof.Append(append(b, `,"proof":"`...)), '"')
	}
	return append(b, '}')
}

// appendString appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s)
	return b
}

// Subscribed is the message for a [bridge.Subscribed] item.
func Subscribed(item *bridge.Item) []byte {
	b := appendString([]byte(`{"type":"subscribed","topic":`), item.Sub.Topic)
	if b = append(b, `,"subject":`...); item.Sub.WholeTopic() {
		b = append(b, "null"...)
	} else {
		b = appendString(b, item.Sub.Subject)
	}
	b = strconv.AppendUint(append(b, `,"head":`...), item.ID, 10)
	return append(strconv.AppendBool(append(b, `,"truncated":`...), item.Truncated), '}')
}

// Unsubscribed is the message for a subscription whose access was withdrawn.
func Unsubscribed(sub *bridge.Subscription) []byte {
	return append(appendString([]byte(`{"type":"unsubscribed","topic":`), sub.Topic), `,"reason":"reach_revoked"}`...)
}

// Welcome is the first message in the Kiosk framing. It has only the fields that the URL asked for.
// mayRenew says whether the connection takes the command authenticate.
func (c Client) Welcome(s *bridge.Session, mayRenew bool) []byte {
	b := []byte(`{"type":"welcome"`)
	if c.keepsEpoch && s.Epoch() != "" {
		b = appendString(append(b, `,"epoch":`...), s.Epoch())
	}
	if c.renews && mayRenew {
		b = append(b, `,"renew":true`...)
	}
	if c.renews && s.Who() != "" {
		b = appendString(append(b, `,"who":`...), s.Who())
	}
	return append(b, '}')
}
