package ws

import (
	"encoding/binary"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// appendHeader begins a WebSocket frame with a payload of size bytes. Frames are built here so that
// many go in one write. The WebSocket library's writer would make a system call for each.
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

func appendMessage(b []byte, m wire.Message) []byte {
	return m.AppendTo(appendHeader(b, websocket.TextMessage, m.Len()))
}

// appendLastFrames appends the frames that close a socket, for the item that ends it.
func (s *socket) appendLastFrames(b []byte, last *bridge.Item) []byte {
	if last.Why == errClientClosed {
		return appendClose(b, websocket.CloseNormalClosure, "")
	}
	why := last.Why
	if why != errNoPong { // A pong timeout does not count as a refusal, as it has a metric of its own.
		why = s.client.TurnAway(s.handler.bridge, why)
	}
	if s.kiosk {
		b = appendText(b, wire.Disconnect(why, last.ID))
	}
	return appendClose(b, wire.Outcomes[why.Code].CloseCode, why.Reason)
}
