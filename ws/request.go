package ws

import (
	"net/http"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// refuseHandshake answers a request that is not a WebSocket handshake.
func refuseHandshake(w http.ResponseWriter, _ *http.Request, status int, reason error) {
	w.Header().Set("Sec-Websocket-Version", "13")
	wire.WriteProblem(w, status, refusal.Invalid, "this address is for WebSockets: "+strings.TrimPrefix(reason.Error(), "websocket: ")+
		"; the sidecar also serves Server-Sent Events here, to Accept: text/event-stream")
}

// requestOf gathers the URL's subscriptions.
func (s *socket) requestOf(q *wire.Query, requestedAt time.Time) (bridge.Request, error) {
	if !s.kiosk {
		return q.PlainRequest(requestedAt)
	}
	r := q.KioskRequest(s.session, requestedAt)
	r.SafeHead = true // By Kiosk's specification, the listener takes the head of a subscribed notice as its cursor at once.
	for _, sub := range r.Subs {
		s.commands.expectAnswer(sub)
	}
	return r, nil
}
