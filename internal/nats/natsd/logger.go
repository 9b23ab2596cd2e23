package natsd

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
)

// logger passes nats-server's log to slog. The server's notices are a banner and
// routine detail, so they count as debug.
type logger struct {
	log *slog.Logger

	// full is set once the store reaches its size limit, which nats-server derives from the
	// free disk space at start-up. The server then refuses writes, but reports itself healthy.
	full atomic.Bool

	mu      sync.Mutex
	running bool  // start-up has ended
	fatal   error // the first failure of start-up
}

func (l *logger) Noticef(format string, v ...any) { l.logf(slog.LevelDebug, format, v) }
func (l *logger) Debugf(format string, v ...any)  { l.logf(slog.LevelDebug, format, v) }
func (l *logger) Tracef(format string, v ...any)  { l.logf(slog.LevelDebug, format, v) }
func (l *logger) Warnf(format string, v ...any)   { l.logf(slog.LevelWarn, format, v) }

func (l *logger) Errorf(format string, v ...any) {
	if fmt.Sprintf(format, v...) == "JetStream file resource limits exceeded for server" {
		l.full.Store(true)
	}
	l.logf(slog.LevelError, format, v)
}

// Fatalf keeps the first failure of start-up for [logger.endStartup], so that it is
// reported once. The default logger would exit the process here.
func (l *logger) Fatalf(format string, v ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.running:
		l.logf(slog.LevelError, format, v)
	case l.fatal == nil:
		l.fatal = fmt.Errorf(format, v...)
		for _, arg := range v {
			if cause, ok := arg.(error); ok {
				l.fatal = cause
			}
		}
	}
}

// endStartup ends start-up and returns its failure, if it had one.
func (l *logger) endStartup() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = true
	return l.fatal
}

func (l *logger) logf(level slog.Level, format string, v []any) {
	if ctx := context.Background(); l.log.Enabled(ctx, level) {
		l.log.Log(ctx, level, fmt.Sprintf(format, v...))
	}
}
