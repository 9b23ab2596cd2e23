package ws

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
)

// appendHeader begins a WebSocket frame with a payload of size bytes. The library's
// writer would cost a system call for each frame; these leave together.
func appendHeader(b []byte, opcode, size int) []byte {
	const final = 0x80
	switch first := final | byte(opcode); {
	case size < 126:
		return append(b, first, byte(size))
	case size < 1<<16:
		return append(b, first, 126, byte(size>>8), byte(size))
	default:
		return binary.BigEndian.AppendUint64(append(b, first, 127), uint64(size))
	}
}

func appendFrame(b []byte, opcode int, payload []byte) []byte {
	return append(appendHeader(b, opcode, len(payload)), payload...)
}

func appendText(b, payload []byte) []byte { return appendFrame(b, websocket.TextMessage, payload) }

func appendClose(b []byte, code int, reason string) []byte {
	const maxReason = 123 // what a control frame has room for
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
	return appendFrame(b, websocket.CloseMessage, websocket.FormatCloseMessage(code, reason))
}

// appendString appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s)
	return b
}

func subscribedJSON(item *session.Item) []byte {
	b := appendString([]byte(`{"type":"subscribed","topic":`), item.Sub.Topic)
	if b = append(b, `,"subject":`...); item.Sub.WholeTopic() {
		b = append(b, "null"...)
	} else {
		b = appendString(b, item.Sub.Subject)
	}
	b = strconv.AppendUint(append(b, `,"head":`...), item.ID, 10)
	return append(strconv.AppendBool(append(b, `,"truncated":`...), item.Truncated), '}')
}

func unsubscribedJSON(sub *session.Subscription) []byte {
	return append(appendString([]byte(`{"type":"unsubscribed","topic":`), sub.Topic), `,"reason":"reach_revoked"}`...)
}

// closing says why a socket is closed: as a close code, and in Kiosk's disconnect frame.
type closing struct {
	code      int
	reason    string
	reconnect bool
}

var closings = map[port.Code]closing{
	port.Invalid:      {4400, "invalid_request", false},
	port.TooLarge:     {4400, "invalid_request", false},
	port.Unauthorized: {4401, "unauthorized", false},
	port.BadOrigin:    {4401, "unauthorized", false},
	port.Revoked:      {4401, "revoked", false},
	port.Forbidden:    {4403, "unauthorized", false},
	port.UnknownTopic: {4404, "invalid_request", false},
	port.Expired:      {4408, "token_expired", true},
	port.Restarting:   {websocket.CloseServiceRestart, "server_restart", true},
	port.Full:         {websocket.CloseTryAgainLater, "unavailable", true},
	port.Unavailable:  {websocket.CloseTryAgainLater, "unavailable", true},
}

// appendLastFrames appends the frames that close a socket, for the item that ends it.
func (s *socket) appendLastFrames(b []byte, last *session.Item) []byte {
	why := last.Why
	if why == errClientClosed {
		return appendClose(b, websocket.CloseNormalClosure, "")
	}
	if s.renew {
		last = &session.Item{Kind: last.Kind, ID: last.ID, Why: why.ForRenewingClient()}
		why = last.Why
	}
	if why.Code != port.Restarting {
		s.handler.hub.CountRefusal(why.Code)
	}
	c := closings[why.Code]
	if s.kiosk {
		b = appendDisconnect(b, c, last)
	}
	return appendClose(b, c.code, why.Reason)
}
