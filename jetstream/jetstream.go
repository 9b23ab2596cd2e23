// Package jetstream implements [bridge.Log] on one NATS JetStream stream.
//
// A managed stream is one that the bridge creates and updates. An adopted stream is one that
// it uses without changing it. In this package a replica is a NATS server's copy of the stream,
// and the follower is the code in follow.go that reads new messages for the bridge.
package jetstream

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/jetstream/index"
)

// Unlimited, as a limit in [Options], removes that limit from the stream.
const Unlimited = -1

// Options describe the stream.
type Options struct {
	// Name defaults to JETBRIDGE.
	Name string
	// Domain is the JetStream domain, if there is one.
	Domain string
	// SubjectPrefix, unless empty, makes the subjects prefix.topic.subject.
	SubjectPrefix string
	// PreviousSubjects lists the NATS filters that the app used before a change of SubjectPrefix or
	// of a topic's NATS subject. If one is missing, the stream is refused as another app's, with
	// an error that gives the filters to list.
	PreviousSubjects []string
	// Adopt uses an existing stream and never changes it. The fields from MaxAge to
	// FirstIDFromClock then have no effect.
	Adopt bool

	// MaxAge, MaxBytes and MaxMsgs bound what is retained. Zero leaves an existing stream's
	// bound as it is, and [Unlimited] removes it.
	MaxAge   time.Duration
	MaxBytes int64
	MaxMsgs  int64
	// DefaultMaxAge and DefaultMaxBytes bound a new stream where the fields above are zero. The stream
	// gets at most a third of the storage that is unreserved in NATS, or a smaller part if it has siblings.
	DefaultMaxAge   time.Duration
	DefaultMaxBytes int64
	// Replicas, if zero, leaves an existing stream as it is. A new stream then gets DefaultReplicas, or one.
	Replicas, DefaultReplicas int
	// FirstID is the first id of a new stream. The default is taken from the clock, and so is above
	// any id of an earlier stream. A reader with a cursor into that stream is then told truncated.
	FirstID uint64
	// FirstIDFromClock asks for the default, whatever FirstID is.
	FirstIDFromClock bool

	// Index keeps the ids of each subject's messages in a second stream, Name_INDEX, once
	// this stream holds 65,536 messages. A resume from far back then costs less.
	Index bool

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Stream is a [bridge.Log]. The bridge that runs on it creates or adopts it.
type Stream struct {
	nc     *nats.Conn
	js     jetstream.JetStream
	opts   Options
	stream *natsio.Stream
	// index is never nil, but finds no ids unless opts.Index is set.
	index      *index.Index
	indexReads atomic.Uint64 // for [IndexStats]
	siblings   []Sibling
	// lastConfig is a managed stream's configuration when the follower last attached. If the
	// stream is deleted, it is created again with those limits.
	lastConfig *jetstream.StreamConfig
	// subjects is final once Follow has been called.
	subjects atomic.Pointer[subject.Map]

	// followed is the follower's position, or nil if there is none. followedInfo refuses an
	// answer from NATS that has another epoch or a lower head.
	followed atomic.Pointer[event.Position]
	// pollNow makes the follower check the stream at once, after followedInfo has refused an answer.
	pollNow chan struct{}
}

// New checks the options. It does no I/O. The connection stays the caller's, and
// should be made with nats.MaxReconnects(-1) to outlive an outage. The stream makes
// it reconnect when its server seems to be cut off from the rest of a cluster.
func New(nc *nats.Conn, opts Options) (*Stream, error) {
	opts.Name = cmp.Or(opts.Name, "JETBRIDGE")
	opts.Logger = cmp.Or(opts.Logger, slog.Default()).With("stream", opts.Name)
	switch {
	case nc == nil:
		return nil, errors.New("a stream needs a NATS connection")
	case subject.Check(opts.Name) != nil || strings.ContainsAny(opts.Name, `.*>/\`):
		return nil, fmt.Errorf(`the stream name %.60q may hold no whitespace and none of . * > / \`, opts.Name)
	case min(int64(opts.MaxAge), opts.MaxBytes, opts.MaxMsgs) < Unlimited || opts.DefaultMaxAge < 0 || opts.DefaultMaxBytes < 0 || opts.Replicas < 0:
		return nil, errors.New("a stream's limit cannot be negative")
	case opts.FirstID > event.MaxID:
		return nil, errors.New("the first id cannot be above 2^53 - 1")
	}
	l := &Stream{nc: nc, opts: opts, pollNow: make(chan struct{}, 1)}
	if opts.SubjectPrefix != "" {
		if err := subject.Check(opts.SubjectPrefix); err != nil {
			return nil, fmt.Errorf("the subject prefix: %w", err)
		}
	}
	l.subjects.Store(subject.NewMap(opts.SubjectPrefix, nil))
	var err error
	l.js, err = natsio.JetStream(nc, opts.Domain)
	l.stream = natsio.NewStream(l.js, opts.Name, requestTimeout)
	l.index = index.New(l.js, index.Options{Name: opts.Name, Events: l.stream, Read: l.Read, Logger: opts.Logger})
	return l, err
}
