// Package jetstream is the log behind a bridge: one NATS JetStream stream.
package jetstream

import (
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/port"
)

// Options describe the stream.
type Options struct {
	// Name defaults to JETBRIDGE.
	Name string
	// Domain is the JetStream domain, if there is one.
	Domain string
	// SubjectPrefix, unless empty, makes the subjects prefix.topic.subject.
	SubjectPrefix string
	// Adopt uses an existing stream and never changes it. The fields from MaxAge to
	// FirstIDFromClock then have no effect.
	Adopt bool

	// MaxAge, MaxBytes and MaxMsgs bound what is retained. Zero means no bound.
	MaxAge   time.Duration
	MaxBytes int64
	MaxMsgs  int64
	// Replicas defaults to 1.
	Replicas int
	// FirstID is the first id of a new stream. The default is 1.
	FirstID uint64
	// FirstIDFromClock starts a new stream above any id of an earlier one, so that
	// a cursor into the old stream is known as truncated even without an epoch.
	FirstIDFromClock bool

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Stream is the log of one bridge. The bridge that runs on it creates or adopts it.
type Stream struct{}

// New checks the options. It does no I/O. The connection stays the caller's, and
// should be made with nats.MaxReconnects(-1) to outlive an outage.
func New(nc *nats.Conn, opts Options) (*Stream, error) { return &Stream{}, nil }

// Port is for jetbridge's own packages.
func (s *Stream) Port(port.Key) port.Log { return nil }
