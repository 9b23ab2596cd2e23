package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
)

// Kiosk is the subprotocol of the Action Cable framing.
const Kiosk = "actioncable-v1-json"

// Socket is a WebSocket client of either framing. It reads only when asked, so a
// test that does not ask is a stalled reader.
type Socket struct {
	Conn *websocket.Conn
	t    testing.TB
}

// TryDial opens /events?query, from any goroutine, until the test ends. header
// alternates names and values; Sec-WebSocket-Protocol offers subprotocols, and may repeat.
func (b *Bridge) TryDial(query string, header ...string) (*Socket, error) {
	h := headerOf(header)
	dialer := websocket.Dialer{HandshakeTimeout: Patience, TLSClientConfig: b.TLS, Subprotocols: h.Values("Sec-WebSocket-Protocol")}
	h.Del("Sec-WebSocket-Protocol")
	conn, _, err := dialer.Dial("ws"+strings.TrimPrefix(b.URL, "http")+"/events?"+query, h)
	if err != nil {
		return nil, err
	}
	b.t.Cleanup(func() { conn.Close() })
	return &Socket{Conn: conn, t: b.t}, nil
}

// Dial is TryDial for a handshake that must succeed. The framing is plain unless header offers [Kiosk].
func (b *Bridge) Dial(query string, header ...string) *Socket {
	b.t.Helper()
	s, err := b.TryDial(query, header...)
	if err != nil {
		b.t.Fatalf("open a socket: %v", err)
	}
	return s
}

// DialKiosk is Dial in the Action Cable framing. It does not read the welcome.
func (b *Bridge) DialKiosk(query string, header ...string) *Socket {
	b.t.Helper()
	return b.Dial(query, append([]string{"Sec-WebSocket-Protocol", Kiosk}, header...)...)
}

// Read returns the next frame, pings too, from any goroutine. A close is a frame
// of the type "close". A frame that breaks the event schema also fails the test.
// After an error, a timeout too, the socket cannot be read again.
func (s *Socket) Read(timeout time.Duration) (Frame, error) {
	if err := s.Conn.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return Frame{}, err
	}
	kind, raw, err := s.Conn.ReadMessage()
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
		return Frame{Type: "close", Code: closed.Code, Reason: closed.Text, Raw: closed.Error()}, nil
	}
	if err != nil {
		return Frame{}, err
	}
	f, err := parseFrame(raw, s.Conn.Subprotocol() == Kiosk)
	if err == nil && kind != websocket.TextMessage {
		err = errors.New("it is not a text frame")
	}
	if err != nil {
		err = fmt.Errorf("bad frame %.500s: %w", raw, err)
		s.t.Error(err)
	}
	return f, err
}

// Next returns the next frame that is not a ping.
func (s *Socket) Next() Frame {
	s.t.Helper()
	for deadline := time.Now().Add(Patience); ; {
		f, err := s.Read(time.Until(deadline))
		if err != nil {
			s.t.Fatalf("read a frame: %v", err)
		}
		if f.Type != "ping" {
			return f
		}
	}
}

// Expect reads one frame for each of types, in order, and returns the last.
func (s *Socket) Expect(types ...string) (f Frame) {
	s.t.Helper()
	for _, want := range types {
		if f = s.Next(); f.Type != want {
			s.t.Fatalf("want %s, got %.500s", want, f.Raw)
		}
	}
	return f
}

// ExpectEvents reads exactly the events with these ids, in order.
func (s *Socket) ExpectEvents(ids ...uint64) []Frame {
	s.t.Helper()
	events := make([]Frame, len(ids))
	for i, id := range ids {
		if events[i] = s.Expect("event"); events[i].ID != id {
			s.t.Fatalf("want event %d, got %.500s", id, events[i].Raw)
		}
	}
	return events
}

// ExpectTruncated reads a notice that says truncated.
func (s *Socket) ExpectTruncated() Frame {
	s.t.Helper()
	f := s.Expect("subscribed")
	if !f.Truncated {
		s.t.Fatalf("want truncated, got %s", f.Raw)
	}
	return f
}

// ExpectEventsAmidLosses is like ExpectEvents, but passes over notices that say truncated.
func (s *Socket) ExpectEventsAmidLosses(ids ...uint64) (events []Frame) {
	s.t.Helper()
	for len(events) < len(ids) {
		if f := s.Next(); f.Type == "event" && f.ID == ids[len(events)] {
			events = append(events, f)
		} else if !f.Truncated {
			s.t.Fatalf("want event %d, got %.500s", ids[len(events)], f.Raw)
		}
	}
	return events
}

// ExpectClose reads a close with the code, whose reason holds each of parts.
func (s *Socket) ExpectClose(code int, parts ...string) {
	s.t.Helper()
	f := s.Expect("close")
	if f.Code != code {
		s.t.Fatalf("want close %d, got %s", code, f.Raw)
	}
	for _, part := range parts {
		if !strings.Contains(f.Reason, part) {
			s.t.Errorf("the reason %q lacks %q", f.Reason, part)
		}
	}
}

// Send writes a text frame.
func (s *Socket) Send(text string) {
	s.t.Helper()
	if err := s.Conn.WriteMessage(websocket.TextMessage, []byte(text)); err != nil {
		s.t.Fatalf("write a frame: %v", err)
	}
}

// Subscribe sends a subscribe command and returns its identifier. members are the
// identifier's beside the channel, such as `"topic":"orders","since":3`.
func (s *Socket) Subscribe(members string) string {
	s.t.Helper()
	identifier := `{"channel":"KioskEvents",` + members + `}`
	s.Send(Command("subscribe", identifier))
	return identifier
}

// Command is the frame of an Action Cable command.
func Command(command, identifier string) string {
	frame, _ := json.Marshal(map[string]string{"command": command, "identifier": identifier})
	return string(frame)
}

// Close cuts the connection, with no closing handshake.
func (s *Socket) Close() { s.Conn.Close() }
