// Package server holds the HTTP server of "jetbridge serve": its listener, its certificate and its limits.
package server

import (
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// The HTTP server's timeouts. A WebSocket or an SSE response outlasts them all.
const (
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second // headers and body
	answerTimeout  = time.Minute      // to the first byte; the router then renews it as bytes are taken
	idleTimeout    = 2 * time.Minute  // above the 60 s for which proxies reuse a connection
)

// maxHeaderBytes bounds a request's URL and header together. It leaves room for 120 KiB of cookies.
const maxHeaderBytes = 160 << 10

// maxKeptURLBytes bounds what an idle connection holds, as net/http keeps its last request line.
const maxKeptURLBytes = 16 << 10

// New returns a server for h. It closes an HTTP/2 connection that takes no bytes for writeTimeout.
func New(h http.Handler, writeTimeout time.Duration, logger *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           limitHeader(h),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      answerTimeout,
		IdleTimeout:       idleTimeout,
		HTTP2: &http.HTTP2Config{
			// The defaults let one connection have 250 requests open, and keep a 1 MiB frame buffer for as long as it lasts.
			MaxConcurrentStreams: 100,
			MaxReadFrameSize:     16 << 10,
			// A request's own deadline cannot end a write to a connection that takes no bytes.
			WriteByteTimeout: writeTimeout,
		},
		ErrorLog: log.New(&serverLog{logger: logger, limit: rate.NewLimiter(1, 10)}, "", 0),
	}
}

// limitHeader makes maxHeaderBytes exact, as net/http reads a few KiB beyond it.
func limitHeader(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.RequestURI) > maxKeptURLBytes && r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close")
		}
		if size, _ := wire.HeaderSize(r); size > maxHeaderBytes {
			wire.WriteProblem(w, http.StatusRequestHeaderFieldsTooLarge, refusal.TooLarge, fmt.Sprintf("the URL and header are larger than %d KiB", maxHeaderBytes>>10))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// serverLog takes net/http's complaints, which any caller can cause, at a bounded rate.
type serverLog struct {
	logger *slog.Logger
	limit  *rate.Limiter
}

func (l *serverLog) Write(line []byte) (int, error) {
	if l.limit.Allow() {
		l.logger.Warn("the HTTP server met an error", "error", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}
