package ws

import (
	"strconv"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// errNoPong ends the session of a client that has vanished, or does not answer pings.
var errNoPong = refusal.New(refusal.Unavailable, "no ping was answered within limits.pong_timeout")

// startPings pings at the interval that the client asked for, and at least twice within the pong
// timeout. The caller holds s.mu.
func (s *socket) startPings(interval time.Duration) {
	every := max(min(interval, s.handler.opts.PongTimeout/2), time.Millisecond)
	s.pings = time.AfterFunc(every, func() { s.ping(every) })
}

// ping sends the next ping, unless the first unanswered one is as old as the pong timeout.
func (s *socket) ping(every time.Duration) {
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		return
	}
	s.pings.Reset(every)
	if s.unansweredPings.Load() > 0 && s.mayBeUnheard() {
		s.unansweredPings.Store(0)
	}
	s.mu.Unlock()

	if silence := time.Duration(s.unansweredPings.Add(1)-1) * every; silence < s.handler.opts.PongTimeout {
		s.session.Ping()
		return
	}
	s.handler.bridge.CountPongTimeout()
	s.end(errNoPong)
}

// appendPing appends a ping frame with a number, which the pong repeats.
func (s *socket) appendPing(b []byte) []byte {
	var digits [20]byte
	return appendFrame(b, websocket.PingMessage, strconv.AppendUint(digits[:0], s.session.NumberPing(), 10))
}

// heardPong notes a pong. One that a client sends unasked has no number, and confirms nothing.
func (s *socket) heardPong(payload string) error {
	s.heard()
	if number, err := strconv.ParseUint(payload, 10, 64); err == nil {
		s.session.Answered(number)
	}
	return nil
}

// heard notes a frame from the client. Any frame shows that it is alive.
func (s *socket) heard() { s.unansweredPings.Store(0) }

// mayBeUnheard reports whether the pong could be missing although the client is alive. Either the
// ping waits behind earlier bytes that the client is still reading, or the bridge has paused
// reading the socket. The caller holds s.mu.
func (s *socket) mayBeUnheard() bool {
	acked, hasUnsent := sendProgress(s.bare())
	taking := s.hadUnsent && acked != s.acked
	s.acked, s.hadUnsent = acked, hasUnsent
	// The write timeout ends a blocked write that makes no progress.
	return taking || s.blocked != nil || s.kiosk && s.commands.paused.Load()
}
