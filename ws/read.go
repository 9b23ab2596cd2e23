package ws

import (
	"io"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// startReading takes the client's frames, on another goroutine, until the connection ends.
func (s *socket) startReading() {
	s.conn.SetPongHandler(s.heardPong)
	s.conn.SetPingHandler(func(data string) error {
		s.heard()
		s.pong.Store(&data)
		s.wake()
		return nil
	})
	s.awaitFrame()
}

// awaitFrame has a new goroutine read the next frame. If the poller cannot watch the socket, that
// goroutine starts now and waits. As it is new, it waits with a stack that no earlier frame has grown.
func (s *socket) awaitFrame() {
	if !s.handler.poller.watch(s) {
		go s.read()
	}
}

// read takes frames until none is buffered. After a client's ping or a message that it
// may not have read to the end, it stays and waits for the next frame.
func (s *socket) read() {
	for betweenFrames := true; ; {
		if !betweenFrames || !s.takePong() {
			_, message, err := s.conn.NextReader()
			if err != nil {
				s.readEnded(err)
				return
			}
			s.heard()
			betweenFrames = s.ctx.Err() == nil && s.receive(message)
		}
		if betweenFrames && s.library().frames.Buffered() == 0 {
			s.awaitFrame()
			return
		}
	}
}

// takePong handles the next frame if it is a well-formed pong, which is all that an idle
// client sends. The library would handle it too, but then wait for a message.
func (s *socket) takePong() bool {
	const finalPong, masked, maxPayload, keyAt, payloadAt = 0x80 | websocket.PongMessage, 0x80, 125, 2, 6
	frames := s.library().frames
	header, err := frames.Peek(keyAt)
	if err != nil || header[0] != finalPong || header[1] < masked || header[1] > masked+maxPayload {
		return false
	}
	frame, err := frames.Peek(payloadAt + int(header[1]-masked))
	if err != nil {
		return false
	}
	payload := frame[payloadAt:]
	for i := range payload {
		payload[i] ^= frame[keyAt+i%4]
	}
	_ = s.heardPong(string(payload))
	_, _ = frames.Discard(len(frame))
	return true
}

func (s *socket) library() *libraryConn { return s.conn.NetConn().(*libraryConn) }

// receive handles a message. It reports whether the message is known to have been read to its end.
func (s *socket) receive(message io.Reader) (whole bool) {
	if !s.kiosk {
		s.end(refusal.New(refusal.Invalid, "this socket takes no data frames; subscribe in its URL, or offer %s", kioskProtocol))
		return false
	}
	limit := s.handler.opts.MaxFrameBytes
	// A compressed frame is inflated as it is read, so the limit is on what it inflates to.
	data, err := io.ReadAll(io.LimitReader(message, int64(limit)+1))
	if s.deflates && isCorrupt(err) {
		s.end(refusal.New(refusal.Invalid, "a compressed frame does not inflate"))
	}
	if err != nil {
		return false // the next read fails too
	}
	if len(data) > limit {
		s.end(refusal.New(refusal.TooLarge, "the frame is over limits.max_frame_bytes (%d)", limit))
	} else if cmd, why := parseCommand(data); why != nil {
		s.end(why)
	} else {
		s.commands.receive(cmd)
	}
	return len(data) <= limit && !s.deflates // Inflating may stop before the frame's end.
}

// readEnded is called after the read that failed, which is the last.
func (s *socket) readEnded(err error) {
	switch {
	case websocket.IsUnexpectedCloseError(err, websocket.CloseAbnormalClosure): // a close frame
		s.session.NoteEnd(bridge.ErrClientClosed)
	case s.library().sawProtocolError:
		s.end(refusal.New(refusal.Invalid, "a frame breaks the WebSocket protocol"))
	default:
		s.session.NoteEnd(bridge.Broken(err))
		s.cut() // nobody is left to answer
	}
	s.end(errClientClosed)
	s.halfDone()
}

// discard reads and drops frames until the connection ends.
func (s *socket) discard() {
	for {
		if _, _, err := s.conn.NextReader(); err != nil {
			return
		}
	}
}
