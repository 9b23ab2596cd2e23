package headers

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// Server is an HTTP server with limits on all headers together. HTTP/2 has a server of
// its own, because its headers can be measured only once they are whole.
type Server struct {
	http1, http2 *http.Server
	negotiated   *handOver // the connections that have chosen HTTP/2
	large, huge  chan struct{}
	refused      func(refusal.Code)
}

// NewServer calls newServer for each version of HTTP; its result needs an ErrorLog.
// It calls refused for each request that it refuses.
func NewServer(newServer func() *http.Server, refused func(refusal.Code)) *Server {
	s := &Server{
		http1: newServer(), http2: newServer(), refused: refused,
		large: make(chan struct{}, maxLarge), huge: make(chan struct{}, maxHuge),
		negotiated: &handOver{conns: make(chan net.Conn), closed: make(chan struct{})},
	}
	s.http1.Handler = afterHTTP1(s.http1.Handler)
	s.http1.ConnState = func(c net.Conn, state http.ConnState) { meterOf(c).enter(state) }
	s.http1.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(context.WithValue(ctx, connKey{}, meterOf(c)), placeKey{}, &meterOf(c).place)
	}
	s.http2.Handler = s.limitHTTP2(s.http2.Handler)
	s.http2.MaxHeaderBytes = largeBytes
	return s
}

// Serve is like [http.Server.Serve].
func (s *Server) Serve(ln net.Listener) error {
	s.negotiated.addr = ln.Addr()
	go s.http2.Serve(s.negotiated) //nolint:errcheck // Its listener fails only once it is closed.
	return s.http1.Serve(listener{ln, s})
}

// Shutdown is like [http.Server.Shutdown].
func (s *Server) Shutdown(ctx context.Context) error {
	second := make(chan error, 1)
	go func() { second <- s.http2.Shutdown(ctx) }()
	return errors.Join(s.http1.Shutdown(ctx), <-second)
}

// Close is like [http.Server.Close].
func (s *Server) Close() error { return errors.Join(s.http1.Close(), s.http2.Close()) }

type connKey struct{}

// afterHTTP1 sees to it that a connection keeps nothing of a large header after its request.
func afterHTTP1(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.RequestURI) > ordinaryBytes {
			// net/http keeps the request line for as long as the connection is idle.
			w.Header().Set("Connection", "close")
		}
		c := r.Context().Value(connKey{}).(*conn)
		defer func() {
			if c.state == http.StateHijacked { // The server reports no later state.
				c.place.release()
			}
		}()
		next.ServeHTTP(w, r)
	})
}

// limitHTTP2 refuses a large header that finds no place. Waiting would save no memory.
func (s *Server) limitHTTP2(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if Size(r) > ordinaryBytes {
			var p place
			if !p.take(s.large) {
				s.refused(errNoLargePlace.Code)
				w.Header().Set("Content-Type", "application/problem+json")
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusServiceUnavailable)
				_, _ = w.Write(problem(http.StatusServiceUnavailable, errNoLargePlace))
				return
			}
			defer p.release()
			r = r.WithContext(context.WithValue(r.Context(), placeKey{}, &p))
		}
		next.ServeHTTP(w, r)
	})
}

// handOver is a listener for connections that another server has accepted.
type handOver struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
	addr   net.Addr
}

func (h *handOver) give(c net.Conn) {
	select {
	case h.conns <- c:
	case <-h.closed:
		c.Close()
	}
}

func (h *handOver) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handOver) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handOver) Addr() net.Addr { return h.addr }
