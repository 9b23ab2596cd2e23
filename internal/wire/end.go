package wire

import (
	"fmt"
	"net/http"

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
	if c.renews && why.AtRecheck && why.Code == port.Unauthorized {
		// The browser may hold a newer cookie than the one that the recheck sent, so
		// the client is told to reconnect, as for an expired token.
		why = port.Refuse(port.Expired, "%s", why.Reason)
	}
	if why.Code != port.Restarting {
		hub.CountRefusal(why.Code)
	}
	return why
}

// Outcome is how a client is told of a refusal.
type Outcome struct {
	// Reason and Reconnect are those of Kiosk's disconnect message.
	Reason    string
	Reconnect bool
	CloseCode int // of a WebSocket
	Status    int // of an HTTP response
}

// Outcomes has every code.
var Outcomes = map[port.Code]Outcome{
	port.Invalid:      {"invalid_request", false, 4400, http.StatusUnprocessableEntity},
	port.TooLarge:     {"invalid_request", false, 4400, http.StatusRequestEntityTooLarge},
	port.UnknownTopic: {"invalid_request", false, 4404, http.StatusNotFound},
	port.Unauthorized: {"unauthorized", false, 4401, http.StatusUnauthorized},
	port.BadOrigin:    {"unauthorized", false, 4401, http.StatusForbidden},
	port.Forbidden:    {"unauthorized", false, 4403, http.StatusForbidden},
	port.Revoked:      {"revoked", false, 4401, http.StatusUnauthorized},
	port.Expired:      {"token_expired", true, 4408, http.StatusUnauthorized},
	port.Restarting:   {"server_restart", true, 1012, http.StatusServiceUnavailable},
	port.Full:         {"unavailable", true, 1013, http.StatusServiceUnavailable},
	port.Unavailable:  {"unavailable", true, 1013, http.StatusServiceUnavailable},
}

// Disconnect is the last message in the Kiosk framing. It has the cursor, like a ping, if the close is an orderly one.
func Disconnect(why *port.Refusal, cursor uint64) []byte {
	o := Outcomes[why.Code]
	b := fmt.Appendf(nil, `{"type":"disconnect","reason":"%s","reconnect":%t,"detail":`, o.Reason, o.Reconnect)
	b = appendString(b, why.Reason)
	if cursor > 0 && (why.Code == port.Restarting || why.Code == port.Expired) {
		b = fmt.Appendf(b, `,"cursor":%d`, cursor)
	}
	return append(b, '}')
}
