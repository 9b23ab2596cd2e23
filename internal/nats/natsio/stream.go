// Package natsio holds what every user of JetStream needs: creating and updating a
// stream, deciding whether to trust its leader, reading from it, and noticing that
// it was replaced or rolled back. The events, the state, the grants and publishing share it.
package natsio

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
)

// ErrDisconnected is returned at once, instead of a request that could only time out.
var ErrDisconnected = errors.New("not connected to NATS")

// JetStream returns the client of a JetStream domain, or of the local JetStream if
// domain is empty.
func JetStream(nc *nats.Conn, domain string) (jetstream.JetStream, error) {
	if domain != "" {
		return jetstream.NewWithDomain(nc, domain)
	}
	return jetstream.New(nc)
}

// ErrorCode returns JetStream's code for an error, or 0 if JetStream did not give it.
func ErrorCode(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// IsConflict reports whether a publish was refused because another writer came first.
func IsConflict(err error) bool {
	code := ErrorCode(err)
	return code == jetstream.JSErrCodeStreamWrongLastSequence || code == jetstream.JSErrCodeStreamWrongLastSequenceConstant
}

// Stream is a handle on a stream, which need not exist. It is safe for concurrent use.
type Stream struct {
	js      jetstream.JetStream
	name    string
	timeout time.Duration
	recent  atomic.Pointer[datedInfo] // for [Stream.RecentInfo]
	// windowLock is held while a window of reads (see windowReads) waits for the leader. So the leader gets one at a time.
	windowLock chan struct{}
	side       sideConn
}

type datedInfo struct {
	info *jetstream.StreamInfo
	at   time.Time
}

// NewStream does no I/O. timeout bounds each request; one that creates or updates
// the stream gets twice as long.
func NewStream(js jetstream.JetStream, name string, timeout time.Duration) *Stream {
	return &Stream{js: js, name: name, timeout: timeout, windowLock: make(chan struct{}, 1)}
}

// API returns the subject of a request about the stream, such as "STREAM.INFO".
func (s *Stream) API(request string) string {
	if domain := s.js.Options().Domain; domain != "" {
		return "$JS." + domain + ".API." + request + "." + s.name
	}
	return jetstream.DefaultAPIPrefix + request + "." + s.name
}

// Info returns the stream's configuration and state. It fails with [ErrNoLeader] unless they come from a
// leader that has recently heard from a majority.
func (s *Stream) Info(ctx context.Context) (*jetstream.StreamInfo, error) {
	_, info, err := s.lookUp(ctx)
	return info, err
}

// InfoWithHoles is [Stream.Info] with State.Deleted, which lists every sequence that was
// removed from between retained messages. That can be megabytes.
func (s *Stream) InfoWithHoles(ctx context.Context) (*jetstream.StreamInfo, error) {
	return s.infoWith(ctx, jetstream.WithDeletedDetails(true))
}

// InfoWithCount is [Stream.Info] with State.Subjects, which counts the retained messages
// of one subject, and is empty if there are none. NATS loads no message for it.
func (s *Stream) InfoWithCount(ctx context.Context, subject string) (*jetstream.StreamInfo, error) {
	return s.infoWith(ctx, jetstream.WithSubjectFilter(subject))
}

func (s *Stream) infoWith(ctx context.Context, details jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	stream, _, err := s.lookUp(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	info, err := stream.Info(ctx, details)
	if err == nil && !hasMajority(info) {
		err = ErrNoLeader
	}
	return info, err
}

// MaxListedHoles is the most holes for which [Stream.InfoWithHoles] may be asked. An id takes up
// to 17 bytes, and a leaf node drops a reply that is over max_payload.
func (s *Stream) MaxListedHoles() uint64 {
	return min(bridge.MaxListedHoles, uint64(s.js.Conn().MaxPayload()/20))
}

func (s *Stream) lookUp(ctx context.Context) (jetstream.Stream, *jetstream.StreamInfo, error) {
	if !s.js.Conn().IsConnected() {
		return nil, nil, ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, s.name)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, nil, errors.New("JetStream does not answer; start nats-server with -js, or check nats.domain")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("ask for stream %s: %w", s.name, err)
	}
	if !hasMajority(stream.CachedInfo()) {
		return nil, nil, ErrNoLeader
	}
	s.recent.Store(&datedInfo{stream.CachedInfo(), time.Now()})
	return stream, stream.CachedInfo(), nil
}

// RecentInfo is [Stream.Info], but may repeat an answer of the last two seconds. That is
// enough to know the stream's configuration and its server, but not its state or its leader.
func (s *Stream) RecentInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	if recent := s.recent.Load(); recent != nil && time.Since(recent.at) < 2*time.Second {
		return recent.info, nil
	}
	return s.Info(ctx)
}

// Ensure is [Stream.Update], but first creates the stream from config if it does not exist.
func (s *Stream) Ensure(ctx context.Context, config jetstream.StreamConfig, edit func(*jetstream.StreamConfig) error) (*jetstream.StreamInfo, error) {
	info, err := s.Update(ctx, edit)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return info, err
	}
	err = s.configure(ctx, s.js.CreateStream, config)
	if ErrorCode(err) == codeInvalidConfig && config.Duplicates > 0 {
		// The duplicate window may be above the server's limit. The server's default never is.
		config.Duplicates = 0
		err = s.configure(ctx, s.js.CreateStream, config)
	}
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // Another bridge may be first.
		return nil, err
	}
	return s.Update(ctx, edit)
}

// Update hands the stream's configuration to edit, which may refuse it or change it.
// It stores any change, and returns the stream's [Stream.Info].
func (s *Stream) Update(ctx context.Context, edit func(*jetstream.StreamConfig) error) (*jetstream.StreamInfo, error) {
	info, err := s.Info(ctx)
	if err != nil {
		return nil, err
	}
	config := info.Config
	config.Subjects, config.Metadata = slices.Clone(config.Subjects), maps.Clone(config.Metadata)
	if err := edit(&config); err != nil {
		return nil, err
	}
	if reflect.DeepEqual(config, info.Config) {
		return info, nil
	}
	if err := s.configure(ctx, s.js.UpdateStream, config); err != nil {
		return nil, err
	}
	return s.Info(ctx)
}

func (s *Stream) configure(ctx context.Context, send func(context.Context, jetstream.StreamConfig) (jetstream.Stream, error), config jetstream.StreamConfig) error {
	ctx, cancel := context.WithTimeout(ctx, 2*s.timeout)
	defer cancel()
	if _, err := send(ctx, config); err != nil {
		return fmt.Errorf("set up stream %s: %w", s.name, err)
	}
	return nil
}
