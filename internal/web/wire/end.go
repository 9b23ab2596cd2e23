package wire

import (
	"fmt"
	"net/http"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

var endedByReplacement = bridge.Item{Kind: bridge.Ended, Why: refusal.New(refusal.Unavailable, "the stream was replaced, so its epoch has changed")}

// Ending returns an Ended item if the item ends the client's connection, and otherwise nil.
func (c Client) Ending(item *bridge.Item) *bridge.Item {
	switch {
	case item.Kind == bridge.Ended:
		return item
	case item.Kind == bridge.Replaced && c.keepsEpoch:
		return &endedByReplacement
	}
	return nil
}

// TurnAway returns the reason that the client is told for the end of its connection.
// It counts the end as a refusal, unless the bridge is restarting.
func (c Client) TurnAway(b *bridge.Bridge, why *refusal.Error) *refusal.Error {
	if c.renews && why.AtRecheck && why.Code == refusal.Unauthorized {
		// The credential was accepted at first, and refused when it was checked again. The browser may
		// have a newer cookie by now, so the client is told to reconnect, as for an expired token.
		why = refusal.New(refusal.Expired, "%s", why.Reason)
	}
	if why.Code != refusal.Restarting {
		b.CountRefusal(why.Code)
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

// Outcomes has every code that a client can be told.
var Outcomes = map[refusal.Code]Outcome{
	refusal.Invalid:      {"invalid_request", false, 4400, http.StatusUnprocessableEntity},
	refusal.TooLarge:     {"invalid_request", false, 4400, http.StatusRequestEntityTooLarge},
	refusal.UnknownTopic: {"invalid_request", false, 4404, http.StatusNotFound},
	refusal.Unauthorized: {"unauthorized", false, 4401, http.StatusUnauthorized},
	refusal.BadOrigin:    {"unauthorized", false, 4401, http.StatusForbidden},
	refusal.Forbidden:    {"unauthorized", false, 4403, http.StatusForbidden},
	refusal.Revoked:      {"revoked", false, 4401, http.StatusUnauthorized},
	refusal.Expired:      {"token_expired", true, 4408, http.StatusUnauthorized},
	refusal.Restarting:   {"server_restart", true, 1012, http.StatusServiceUnavailable},
	refusal.Full:         {"unavailable", true, 1013, http.StatusServiceUnavailable},
	refusal.Unavailable:  {"unavailable", true, 1013, http.StatusServiceUnavailable},
}

// Disconnect is the last message in the Kiosk framing. It has the cursor, like a ping, if the bridge is restarting or the token has expired.
func Disconnect(why *refusal.Error, cursor uint64) []byte {
	o := Outcomes[why.Code]
	b := fmt.Appendf(nil, `{"type":"disconnect","reason":"%s","reconnect":%t,"detail":`, o.Reason, o.Reconnect)
	b = appendString(b, why.Reason)
	if cursor > 0 && (why.Code == refusal.Restarting || why.Code == refusal.Expired) {
		b = fmt.Appendf(b, `,"cursor":%d`, cursor)
	}
	return append(b, '}')
}
