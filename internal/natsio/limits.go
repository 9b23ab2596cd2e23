package natsio

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	codeNoPeerWithRoom jetstream.ErrorCode = 10005
	codeNoStorage      jetstream.ErrorCode = 10047
	codeInvalidConfig  jetstream.ErrorCode = 10052
	codeNeedsMaxBytes  jetstream.ErrorCode = 10113
	codeStreamTooLarge jetstream.ErrorCode = 10122

	minStreamBytes = 1 << 20
)

// NeedsMaxBytes reports whether the account refused a stream for having no max_bytes.
func NeedsMaxBytes(err error) bool { return ErrorCode(err) == codeNeedsMaxBytes }

// HasNoRoom reports whether the account or the server refused a stream for its max_bytes.
func HasNoRoom(err error) bool {
	return ErrorCode(err) == codeNoStorage || ErrorCode(err) == codeStreamTooLarge
}

// IsFull reports whether a stream refused a message because of one of its own limits.
func IsFull(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && strings.HasPrefix(api.Description, "maximum ")
}

// EnsureLimited is [Stream.Ensure] for an account that requires max_bytes. It asks for
// maxBytes, and settles for less if there is no room. A full stream refuses new
// messages, and keeps the old ones.
func (s *Stream) EnsureLimited(ctx context.Context, config jetstream.StreamConfig, maxBytes int64, edit func(*jetstream.StreamConfig) error) (*jetstream.StreamInfo, error) {
	config.Discard = jetstream.DiscardNew
	for config.MaxBytes = maxBytes; ; config.MaxBytes /= 3 {
		info, err := s.Ensure(ctx, config, edit)
		if !HasNoRoom(err) && ErrorCode(err) != codeNoPeerWithRoom {
			return info, err
		}
		if config.MaxBytes/3 < minStreamBytes {
			return nil, fmt.Errorf("%w; lower stream.max_bytes, or raise the account's storage", err)
		}
	}
}
