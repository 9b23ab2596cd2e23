package jetstream

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

const (
	// duplicateWindow is NATS's default for how long a stream remembers a Nats-Msg-Id.
	duplicateWindow = 2 * time.Minute
	// siblingWait is how long a new stream waits for its siblings to reserve their storage. It
	// allows for a few requests that a starting cluster leaves unanswered.
	siblingWait = 15 * time.Second
)

// create makes the stream, unless another bridge has just done so, and then applies edit to its configuration.
func (l *Stream) create(ctx context.Context, cfg jetstream.StreamConfig, edit func(*jetstream.StreamConfig) error) (*jetstream.StreamInfo, error) {
	if deleted := l.lastConfig; deleted != nil {
		// The stream was deleted, and gets back the limits that it had, whoever set them. If NATS now
		// refuses them, the next try uses the options instead.
		cfg.MaxAge, cfg.MaxBytes, cfg.MaxMsgs, cfg.Replicas = deleted.MaxAge, deleted.MaxBytes, deleted.MaxMsgs, deleted.Replicas
		info, err := l.stream.Ensure(ctx, cfg, edit)
		if natsio.HasNoRoom(err) || natsio.ErrorCode(err) == errCodeNotClustered {
			l.lastConfig = nil
		}
		return info, err
	}
	if l.opts.MaxBytes != 0 || l.opts.DefaultMaxBytes == 0 {
		return l.stream.Ensure(ctx, cfg, edit)
	}
	// With n event streams, NATS's unreserved storage is divided into 2n+1 parts. Each event stream
	// gets one, which leaves over half for the companions and other streams.
	parts, giveUp := int64(3), time.Now().Add(siblingWait)
	for _, sibling := range l.siblings {
		if sibling.InUse {
			parts += 2
		}
		if !sibling.ReservesFirst {
			continue
		}
		// A new stream measures the unreserved storage by briefly reserving nearly all of it (natsio/room.go).
		// So this stream waits for the sibling, and takes the same size if the sibling has just measured.
		size, age, _ := natsio.NewStream(l.js, sibling.Name, requestTimeout).AwaitSize(ctx, time.Until(giveUp)) // The sibling's own follower reports an error.
		if sibling.DefaultSize && size > 0 && age < time.Minute {
			cfg.MaxBytes = size
			return l.stream.EnsureWithinRoom(ctx, cfg, edit)
		}
	}
	cfg.MaxBytes = l.opts.DefaultMaxBytes
	return l.stream.EnsurePartOfRoom(ctx, cfg, parts, edit)
}

// applyLimits sets the limits that the options give, and leaves the others as they are.
func (l *Stream) applyLimits(cfg *jetstream.StreamConfig, spec bridge.Spec) {
	if age := max(cmp.Or(l.opts.MaxAge, cfg.MaxAge), 0); age != cfg.MaxAge {
		if cfg.Duplicates < duplicateWindow {
			cfg.Duplicates = 0 // The server picks two minutes, or less if max_age or its own limit is less.
		}
		if cfg.MaxAge = age; age > 0 {
			cfg.Duplicates = min(cfg.Duplicates, age)
		}
	}
	cfg.MaxBytes = cmp.Or(l.opts.MaxBytes, cfg.MaxBytes)
	cfg.MaxMsgs = cmp.Or(l.opts.MaxMsgs, cfg.MaxMsgs)
	cfg.Replicas = cmp.Or(l.opts.Replicas, cfg.Replicas)
	cfg.MaxMsgSize = int32(min(spec.MaxEventBytes, 1<<31-1))
}
