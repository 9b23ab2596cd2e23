package wire

import (
	"fmt"

	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
)

var endedByReplacement = session.Item{Kind: session.Ended, Why: port.Refuse(port.Unavailable, "the stream was replaced, so its epoch has changed")}

// Ending returns an Ended item if the item ends the client's connection, and otherwise nil.
func (c Client) Ending(item *session.Item) *session.Item {
	switch {
	case item.Kind == session.Ended:
		return item
	case item.Kind == session.Replaced && c.keepsEpoch:
		return &endedByReplacement
	}
	return nil
}

// TurnAway counts the end of a connection as a refusal, and returns the reason that the client is told.
func (c Client) TurnAway(hub *session.Hub, why *port.Refusal) *port.Refusal {
	if c.renews {
		why = why.ForRenewingClient()
	}
	if why.Code != port.Restarting {
		hub.CountRefusal(why.Code)
	}
	return why
}

var disconnects = map[port.Code]struct {
	reason    string
	reconnect bool
}{
	port.Invalid:      {"invalid_request", false},
	port.TooLarge:     {"invalid_request", false},
	port.UnknownTopic: {"invalid_request", false},
	port.Unauthorized: {"unauthorized", false},
	port.BadOrigin:    {"unauthorized", false},
	port.Forbidden:    {"unauthorized", false},
	port.Revoked:      {"revoked", false},
	port.Expired:      {"token_expired", true},
	port.Restarting:   {"server_restart", true},
	port.Full:         {"unavailable", true},
	port.Unavailable:  {"unavailable", true},
}

// Disconnect is the last message in the Kiosk framing. It has the cursor, like a ping, if the close is an orderly one.
func Disconnect(why *port.Refusal, cursor uint64) []byte {
	d := disconnects[why.Code]
	b := fmt.Appendf(nil, `{"type":"disconnect","reason":"%s","reconnect":%t,"detail":`, d.reason, d.reconnect)
	b = appendString(b, why.Reason)
	if cursor > 0 && (why.Code == port.Restarting || why.Code == port.Expired) {
		b = fmt.Appendf(b, `,"cursor":%d`, cursor)
	}
	return append(b, '}')
}
