package natsio

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	codeAccountFull    jetstream.ErrorCode = 10002
	codeServerFull     jetstream.ErrorCode = 10023
	codeNoPeerWithRoom jetstream.ErrorCode = 10005
	codeNoStorage      jetstream.ErrorCode = 10047
	codeInvalidConfig  jetstream.ErrorCode = 10052
	codeNeedsMaxBytes  jetstream.ErrorCode = 10113
	codeStreamTooLarge jetstream.ErrorCode = 10122

	// minStreamBytes is about the smallest max_bytes that is tried when NATS is short of room.
	minStreamBytes = 256 << 10
	// eventStreamWait is how long to wait for NATS to finish creating an event stream, or refusing it.
	eventStreamWait = 3 * time.Second
)

// NeedsMaxBytes reports whether the account refused a stream for having no max_bytes.
func NeedsMaxBytes(err error) bool { return ErrorCode(err) == codeNeedsMaxBytes }

// HasNoRoom reports whether the account or the server refused a stream for its max_bytes.
func HasNoRoom(err error) bool {
	return ErrorCode(err) == codeNoStorage || ErrorCode(err) == codeStreamTooLarge
}

// noPeerHasRoom reports whether a cluster refused a stream for its max_bytes. It gives the same code for peers that are offline.
func noPeerHasRoom(err error) bool {
	return ErrorCode(err) == codeNoPeerWithRoom && strings.Contains(err.Error(), "insufficient storage")
}

// IsOutOfStorage reports whether a message was refused because the server's
// max_file_store, or the account's limit on storage, is reached.
func IsOutOfStorage(err error) bool {
	return ErrorCode(err) == codeServerFull || ErrorCode(err) == codeAccountFull
}

// IsFull reports whether a stream refused a message because of one of its own limits.
func IsFull(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && strings.HasPrefix(api.Description, "maximum ")
}

// Share gives the size of a companion stream, for an account that requires max_bytes.
type Share struct {
	Events *Stream
	// The companion asks for the event stream's max_bytes divided by Divisor, and for at least MinBytes.
	Divisor, MinBytes int64
}

// EnsureShare is [Stream.Ensure], but gives a new stream at least the event stream's replicas,
// and its share if the account requires max_bytes. It settles for less if there is no room.
// Once such a stream is full, it refuses new messages and keeps the old ones.
func (s *Stream) EnsureShare(ctx context.Context, config jetstream.StreamConfig, share Share, edit func(*jetstream.StreamConfig) error) (*jetstream.StreamInfo, error) {
	info, err := s.Update(ctx, edit)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return info, err
	}
	if events, err := share.Events.Info(ctx); err == nil { // Otherwise a [Companion] adds them later.
		config.Replicas = max(config.Replicas, events.Config.Replicas)
	}
	if info, err = s.Ensure(ctx, config, edit); !NeedsMaxBytes(err) {
		return info, err
	}
	eventBytes, _, err := share.Events.AwaitSize(ctx, eventStreamWait) // The events reserve their room first.
	if err != nil {
		return nil, err
	}
	if eventBytes == 0 { // Reserving now could leave too little storage for the event stream.
		return nil, fmt.Errorf("stream %s is sized by stream %s, which is not there yet", s.name, share.Events.name)
	}
	config.MaxBytes = max(eventBytes/share.Divisor, share.MinBytes)
	config.Discard = jetstream.DiscardNew
	return s.EnsureWithinRoom(ctx, config, edit)
}

// EnsureWithinRoom is [Stream.Ensure], but gives a new stream less than its max_bytes if there is no room for that.
func (s *Stream) EnsureWithinRoom(ctx context.Context, config jetstream.StreamConfig, edit func(*jetstream.StreamConfig) error) (*jetstream.StreamInfo, error) {
	// A cluster goes by what its nodes last reported, and they report at most once a second.
	// So it may still count room that another stream has just given back.
	const retryDelay, maxRetries = 250 * time.Millisecond, 20
	for retries := 0; ; {
		info, err := s.Ensure(ctx, config, edit)
		switch {
		case !HasNoRoom(err) && !noPeerHasRoom(err):
			return info, err
		case noPeerHasRoom(err) && retries < maxRetries:
			retries++
			if err := wait.Sleep(ctx, retryDelay); err != nil {
				return nil, err
			}
		case config.MaxBytes/3 < minStreamBytes:
			return nil, fmt.Errorf("%w; lower stream.max_bytes, or raise the account's storage", err)
		default:
			config.MaxBytes /= 3
		}
	}
}
