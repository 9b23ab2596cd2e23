package ws

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/seal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// linger is how long a client has to answer a close frame. Closing at once could
// reset the connection, and the client would then lose the frames that say why it was closed.
const linger = 2 * time.Second

// errClientClosed ends a session once reading has ended, and makes the last frame a normal closure. If the
// client sent a close frame, the connection's record gets [bridge.ErrClientClosed] instead, whose code is never sent.
var errClientClosed = refusal.New(refusal.Unavailable, "the client closed the socket")

// socket is one connection. While idle it has no buffer for writing, and at most one goroutine, which reads.
type socket struct {
	handler  *Handler
	conn     *websocket.Conn
	net      net.Conn     // beneath conn, which only reads; frames are written to this
	sealer   *seal.Sealer // not nil if the socket encrypts its own writes
	kiosk    bool         // the framing is Kiosk, not plain
	deflates bool         // messages may be compressed, in both directions
	client   wire.Client
	ctx      context.Context // ends when the socket is closing
	cancel   context.CancelFunc
	commands *commands // for Kiosk framing
	poll     pollState

	// Only the writer that is taking the socket's turn (see [socket.takeTurn]) writes through direct or uses saved.
	direct directConn
	saved  int // bytes that compression has saved in this write
	// wakes counts the calls of wake since the session was last found empty. Whoever
	// raises it from 0 queues the socket for a turn, so a socket never has two turns at once.
	wakes atomic.Int32
	// unansweredPings counts the pings since the client was last known to be alive.
	unansweredPings atomic.Int32
	// pong is the payload of the client's latest ping, until it is answered.
	pong atomic.Pointer[string]

	mu         sync.Mutex
	session    *bridge.Session // set once, by open; until then, other goroutines may call only end, cut and wake
	endEarly   *refusal.Error  // what end was given before there was a session
	pings      *time.Timer
	blocked    chan struct{} // not nil during a write that has to wait; closed after it
	halvesDone int           // of reading and writing, how many have finished
	// What sendProgress returned when mayBeUnheard last called it:
	acked     uint32
	hadUnsent bool
}

func newSocket(h *Handler, conn *websocket.Conn, kiosk, deflates bool) *socket {
	library := conn.NetConn().(*libraryConn)
	library.upgraded = true
	s := &socket{handler: h, conn: conn, net: library.Conn, kiosk: kiosk, deflates: deflates}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.startWriting()
	s.wakes.Store(1) // no turn before the socket is open
	if kiosk {
		s.commands = newCommands(s)
	}
	return s
}

// open admits the caller and starts the socket, or says why not.
func (s *socket) open(r *http.Request, requestedAt time.Time) {
	peer := wire.PeerOf("websocket", r)
	q, session, err := s.admit(r, peer)
	if err != nil {
		s.handler.bridge.NoteRefusal(peer, err)
		go s.refuse(s.handshakeRefusal(r, err)) // It waits for the client, and returning meanwhile frees the request's header.
		return
	}
	s.client = q.Client
	s.mu.Lock()
	s.session = session
	s.startPings(q.Ping)
	early := s.endEarly
	s.mu.Unlock()

	if s.kiosk {
		// The writers have not had the socket yet, so nothing can come before this.
		if s.write(appendText(nil, s.client.Welcome(session, s.handler.opts.Reauthenticate != nil))) != nil {
			s.cut()
		}
	}
	if early != nil {
		s.end(early)
	}
	// This comes before reading starts, so that a command which repeats a subscription of the URL is recognised.
	request, err := s.requestOf(&q, requestedAt)
	s.startReading()
	if s.wakes.Add(-1) > 0 { // The socket began with one wake, which kept the writers away until now.
		s.handler.writers.add(s, false)
	}

	if err == nil {
		err = session.Reserve(len(s.conn.Subprotocol())) // The subprotocol may be a long token.
	}
	if err == nil {
		err = session.Subscribe(s.ctx, request)
	}
	if err != nil {
		s.end(refusal.From(err))
	}
	if s.kiosk {
		s.commands.start()
	}
}

func (s *socket) admit(r *http.Request, peer bridge.Peer) (q wire.Query, _ *bridge.Session, err error) {
	if !s.handler.sockets.Add(s) {
		return q, nil, bridge.ErrRestarting
	}
	caller, err := s.identify(r)
	if err != nil {
		return q, nil, err
	}
	q, why := wire.ParseQuery(r.URL.RawQuery, s.handler.bridge.MaxSubscriptions())
	if why != nil {
		return q, nil, access.RefuseAs(caller.Identity, why)
	}
	session, err := s.handler.bridge.Open(s.ctx, q.Stream(s.handler.bridge), caller, peer, s.wake)
	return q, session, err
}

// requestContext ends with the socket, and has the values that middleware gave the request.
type requestContext struct {
	context.Context
	values context.Context
}

func (c requestContext) Value(key any) any {
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}

// refuse closes a socket that never had a session.
func (s *socket) refuse(why *refusal.Error) {
	s.mu.Lock()
	if s.endEarly != nil {
		why = s.endEarly
	}
	s.mu.Unlock()
	if s.write(s.appendLastFrames(nil, &bridge.Item{Kind: bridge.Ended, Why: why})) == nil {
		s.endWriting()
		_ = s.net.SetReadDeadline(time.Now().Add(linger))
		s.discard()
	}
	s.cut()
	s.handler.sockets.Remove(s)
}

// end closes the socket with a reason, after what is already being written.
func (s *socket) end(why *refusal.Error) {
	s.mu.Lock()
	session := s.session
	if session == nil && s.endEarly == nil {
		s.endEarly = why
	}
	s.mu.Unlock()
	if session != nil {
		session.End(why)
	}
	s.cancel()
}

// cut closes the connection with no last frame, which ends both reading and writing.
func (s *socket) cut() {
	s.cancel()
	s.handler.poller.release(s)
	_ = s.net.SetWriteDeadline(time.Now()) // Otherwise TLS may block while it writes its closing alert.
	_ = s.net.Close()
}

// writeEnded is called after the last write, or one that failed.
func (s *socket) writeEnded(err error) {
	if err != nil {
		s.session.NoteEnd(bridge.Broken(err))
	}
	s.cancel()
	s.session.Close()
	if err != nil {
		s.cut()
	} else {
		s.endWriting()
		_ = s.net.SetReadDeadline(time.Now().Add(linger))
		s.handler.poller.release(s)
	}
	s.halfDone()
}

// halfDone is called once when reading has ended, and once when writing has. The second call releases the socket.
func (s *socket) halfDone() {
	s.mu.Lock()
	s.halvesDone++
	done := s.halvesDone == 2
	s.pings.Stop()
	s.mu.Unlock()
	if done {
		s.cut()
		s.handler.sockets.Remove(s)
	}
}
