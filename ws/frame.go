package ws

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/port"
)

// appendFrame appends one WebSocket frame whose payload is the parts. The library's
// writer would cost a system call for each; these leave together.
func appendFrame(b []byte, opcode int, parts ...[]byte) []byte {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	const final = 0x80
	switch first := final | byte(opcode); {
	case size < 126:
		b = append(b, first, byte(size))
	case size < 1<<16:
		b = append(b, first, 126, byte(size>>8), byte(size))
	default:
		b = binary.BigEndian.AppendUint64(append(b, first, 127), uint64(size))
	}
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}

func appendText(b []byte, parts ...[]byte) []byte {
	return appendFrame(b, websocket.TextMessage, parts...)
}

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

func subscribedJSON(item port.Item) []byte {
	b := appendString([]byte(`{"type":"subscribed","topic":`), item.Label.Topic)
	if b = append(b, `,"subject":`...); item.Label.Subject == "" {
		b = append(b, "null"...)
	} else {
		b = appendString(b, item.Label.Subject)
	}
	b = strconv.AppendUint(append(b, `,"head":`...), item.ID, 10)
	return append(strconv.AppendBool(append(b, `,"truncated":`...), item.Truncated), '}')
}

func unsubscribedJSON(label *port.Label) []byte {
	return append(appendString([]byte(`{"type":"unsubscribed","topic":`), label.Topic), `,"reason":"reach_revoked"}`...)
}

// farewell is how each framing says why a socket is closed.
type farewell struct {
	code      int
	reason    string
	reconnect bool
}

var farewells = map[port.Code]farewell{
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

// appendFarewell appends the last frames of a socket.
func (s *socket) appendFarewell(b []byte, why *port.Refusal) []byte {
	if why == errClientClosed {
		return appendClose(b, websocket.CloseNormalClosure, "")
	}
	if why.Code != port.Restarting {
		s.handler.hub.CountRefusal(why.Code)
	}
	f := farewells[why.Code]
	if s.kiosk {
		b = disconnectFrame(b, f, why.Reason)
	}
	return appendClose(b, f.code, why.Reason)
}
