// Package sse serves events as Server-Sent Events. GET has the plain framing, and
// ids with which an EventSource resumes by itself. POST has the Kiosk framing.
package sse

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/wait"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// An EventSource waits between minRetry and maxRetry, so that many do not reconnect at once.
const (
	minRetry = 500 * time.Millisecond
	maxRetry = 1500 * time.Millisecond
)

// Options configure a [Handler].
type Options struct {
	// Authenticate says who is calling. It also refuses a bad Origin.
	Authenticate func(*http.Request) (access.Caller, error)
	// MaxIdentifierBytes limits each identifier of a POST.
	MaxIdentifierBytes int
	Logger             *slog.Logger
}

// Handler serves /events to clients that do not use a socket. It is safe for concurrent use.
type Handler struct {
	bridge    *bridge.Bridge
	opts      Options
	responses *wire.Connections[*response]
	// servers holds each *http.Server that endOnShutdown has been called for.
	servers  sync.Map
	warnings rate.Sometimes
}

// New returns a handler for the events of b.
func New(b *bridge.Bridge, opts Options) *Handler {
	return &Handler{bridge: b, opts: opts, responses: wire.NewConnections[*response](), warnings: rate.Sometimes{Interval: time.Minute}}
}

// Open returns the number of responses under way.
func (h *Handler) Open() int { return len(h.responses.All()) }

// Shutdown ends every response with [bridge.ErrRestarting], new ones too, and waits for them until ctx ends.
func (h *Handler) Shutdown(ctx context.Context) error {
	return wait.For(ctx, h.responses.Drain(ctx, func(res *response) { res.end(bridge.ErrRestarting) }))
}

// Serve answers until the client leaves or the session ends. If it refuses the request and the same one
// would be refused again, it writes nothing and returns the refusal, for the router to send as a problem document.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request) error {
	ctx, end := context.WithCancelCause(r.Context())
	defer end(nil)
	res := &response{handler: h, w: w, control: http.NewResponseController(w), end: end, woken: make(chan struct{}, 1)}
	res.multiplexed = r.ProtoMajor > 1
	res.server, _ = ctx.Value(http.ServerContextKey).(*http.Server)
	defer h.responses.Remove(res)

	peer := wire.PeerOf("sse", r)
	req, err := h.admit(res, r.WithContext(ctx), peer)
	if res.session != nil {
		defer res.session.Close()
	}
	if err == nil {
		res.stream(ctx, req)
		return nil
	}
	if res.session == nil {
		h.bridge.NoteRefusal(peer, err)
	} else {
		res.session.NoteEnd(refusal.From(err))
	}
	if ctx.Err() != nil {
		err = bridge.ErrRestarting // or the client has left, and reads nothing
	}
	switch why := refusal.From(err); why.Code {
	case refusal.Restarting, refusal.Full, refusal.Unavailable:
		// An EventSource gives up for good on any status but 200.
		_ = res.write(res.appendEnd(res.begin(), why, 0))
		return nil
	}
	return err
}

// admit gives the response a session. In the plain framing it also subscribes, because
// one refused subscription refuses the request.
func (h *Handler) admit(res *response, r *http.Request, peer bridge.Peer) (*request, error) {
	req := &request{requestedAt: time.Now()}
	res.kiosk = r.Method == http.MethodPost
	// Last-Event-ID is read first, so that even a response that refuses the client sends it back (see begin).
	lastID, badLastID := parseID(r.Header.Get("Last-Event-ID"))
	res.plain.id = lastID
	if !h.responses.Add(res) {
		return nil, bridge.ErrRestarting
	}
	h.endOnShutdown(res.server)
	if r.Header.Get("Sec-Fetch-Mode") == "no-cors" {
		// Such a GET has the visitor's cookies and no Origin, so any site could make the visitor appear in presence.
		return nil, refusal.New(refusal.BadOrigin, "a no-cors request cannot read events")
	}
	caller, err := wire.Authenticate(h.bridge, r, h.opts.Authenticate)
	if err != nil {
		return nil, err
	}
	var why *refusal.Error
	if req.Query, why = wire.ParseQuery(r.URL.RawQuery, h.bridge.MaxSubscriptions()); why != nil {
		return nil, access.RefuseAs(caller.Identity, why)
	}
	res.client = req.Client
	if !res.kiosk && badLastID != nil {
		return nil, access.RefuseAs(caller.Identity, badLastID)
	}
	if res.session, err = h.bridge.Open(r.Context(), req.Stream(h.bridge), caller, peer, res.wake); err != nil {
		return nil, err
	}
	// The header lives as long as the response, so from now on it counts towards the session's memory.
	_, headerMemory := wire.HeaderSize(r)
	if err := res.session.Reserve(headerMemory); err != nil {
		return nil, err
	}
	if res.kiosk {
		return req, h.readIdentifiers(req, r, res.session)
	}
	if lastID != nil {
		req.Resume(*lastID)
	}
	subscriptions, err := req.PlainRequest(req.requestedAt)
	if err != nil {
		return nil, err
	}
	return req, res.session.Subscribe(r.Context(), subscriptions)
}

// endOnShutdown ends a server's responses when it shuts down. A program that mounts the bridge
// may stop its server first, and [http.Server.Shutdown] would otherwise wait for them for ever.
func (h *Handler) endOnShutdown(server *http.Server) {
	if _, watched := h.servers.LoadOrStore(server, nil); watched || server == nil {
		return
	}
	server.RegisterOnShutdown(func() {
		for _, res := range h.responses.All() {
			if res.server == server {
				res.end(bridge.ErrRestarting)
			}
		}
	})
}

// begin sets the headers, and returns the first lines of the body.
func (res *response) begin() []byte {
	header := res.w.Header()
	header.Set("Content-Type", "text/event-stream")
	// A proxy that compresses or buffers would hold events back.
	header.Set("Cache-Control", "private, no-store, no-transform")
	header.Set("X-Accel-Buffering", "no")
	if !res.multiplexed {
		// The body then ends with the connection. A chunk would take net/http three system calls instead of one.
		header.Set("Transfer-Encoding", "identity")
	}
	b := fmt.Appendf(nil, "retry: %d\n", (minRetry + rand.N(maxRetry-minRetry)).Milliseconds())
	if !res.kiosk {
		// By the standard, an EventSource forgets its id if a response begins without one.
		b = res.plain.appendID(b)
	}
	return append(b, '\n')
}

// warnIfCannotFlush logs the one write error that is not the client's doing.
func (h *Handler) warnIfCannotFlush(err error) {
	if errors.Is(err, http.ErrNotSupported) {
		h.warnings.Do(func() {
			h.opts.Logger.Warn("cannot stream Server-Sent Events: a middleware's ResponseWriter has neither Flush nor Unwrap")
		})
	}
}
