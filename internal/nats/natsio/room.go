package natsio

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// The room is the storage in NATS that no stream has reserved with its max_bytes. NATS does not tell a
// client how much there is, but it refuses a stream whose max_bytes would not fit. So a stream is created
// with about the largest max_bytes that fits, and is then cut down to its part of that.

// partsKey, in a stream's metadata, says that its max_bytes is still to be divided, and by what.
const partsKey = "jetbridge.divide-max-bytes"

// EnsurePartOfRoom is [Stream.Ensure], but gives a new stream one of several equal parts of
// the storage that nobody has reserved, and at most its max_bytes. edit must call [TakePart].
func (s *Stream) EnsurePartOfRoom(ctx context.Context, config jetstream.StreamConfig, parts int64, edit func(*jetstream.StreamConfig) error) (*jetstream.StreamInfo, error) {
	config.Metadata = maps.Clone(config.Metadata)
	config.Metadata[partsKey] = strconv.FormatInt(parts, 10)
	for config.MaxBytes *= parts; ; config.MaxBytes = config.MaxBytes / 4 * 3 {
		info, err := s.Ensure(ctx, config, edit)
		if !HasNoRoom(err) && !noPeerHasRoom(err) || config.MaxBytes < minStreamBytes {
			return info, err
		}
		s.awaitRefusalCleared(ctx)
	}
}

// awaitRefusalCleared waits after a creation that found no room. A cluster may have assigned the stream to
// a server by out-of-date figures. Until it has undone that assignment, it refuses the stream at any size.
func (s *Stream) awaitRefusalCleared(ctx context.Context) {
	for giveUp := time.Now().Add(eventStreamWait); time.Now().Before(giveUp); {
		if _, err := s.Info(ctx); err == nil || errors.Is(err, jetstream.ErrStreamNotFound) || wait.Sleep(ctx, 20*time.Millisecond) != nil {
			return
		}
	}
}

// TakePart cuts config's max_bytes down to the stream's part, if [Stream.EnsurePartOfRoom] has left that
// to do. The stream may have been created by this process, or by one that has died.
func TakePart(config *jetstream.StreamConfig) {
	if parts, _ := strconv.ParseInt(config.Metadata[partsKey], 10, 64); parts > 0 && config.MaxBytes > parts {
		config.MaxBytes /= parts
		if VersionOf(*config).DropsWhatNoLongerFits() {
			config.MaxBytes = -1 // Unlimited, as a default limit could stop the server from loading the stream.
		}
	}
	delete(config.Metadata, partsKey)
}

// AwaitSize returns the stream's max_bytes and its age, once the stream exists and [TakePart] has nothing
// left to do. It gives up with 0 after the timeout, as the stream may never be created.
func (s *Stream) AwaitSize(ctx context.Context, timeout time.Duration) (maxBytes int64, age time.Duration, _ error) {
	for giveUp := time.Now().Add(timeout); time.Now().Before(giveUp); {
		info, err := s.Info(ctx)
		if err == nil && info.Config.Metadata[partsKey] == "" {
			return info.Config.MaxBytes, info.TimeStamp.Sub(info.Created), nil
		}
		// Any error may be temporary: a stream that has just been created on a cluster has no leader yet.
		if err := wait.Sleep(ctx, 20*time.Millisecond); err != nil {
			return 0, 0, err
		}
	}
	return 0, 0, nil
}
