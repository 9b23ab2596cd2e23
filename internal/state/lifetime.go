package state

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

// An older NATS server can give the event stream a new epoch though nothing was replaced.
// The state would then drop its entities. So where [natsio.EpochCanChange], the store's metadata
// holds the event stream's [natsio.Lifetime], which tells a new epoch from a replacement.

const (
	lifetimeKey = "jetbridge.events-lifetime"
	// recordLifetimeEvery is for a bridge behind a leaf node, which does not notice the
	// server's restart. Any other bridge records the lifetime when it reconnects.
	recordLifetimeEvery = 5 * time.Minute
	// quietAfter is how long the event stream must be idle before the lifetime is extended past
	// its newest message. The stream keeps that message's timestamp even after removing the message.
	quietAfter = time.Second
)

// lifetimeRecorder keeps the stored lifetime recent, with few writes.
type lifetimeRecorder struct {
	sync.Mutex
	// needed is true if the event stream was last found to need a lifetime.
	needed bool
	// checkedAt is when the event stream's info was last asked for. recordedAt is when
	// the lifetime was last stored, refused by NATS, or found not to be needed.
	checkedAt, recordedAt time.Time
	// reconnects is the connection's count of reconnects at recordedAt, and serverTime is the server's time then.
	reconnects uint64
	serverTime time.Time
}

// recordLifetime extends the stored lifetime if that is due, or if the bridge is stopping.
// After a failure it stays due.
func (s *store) recordLifetime(ctx context.Context, stopping bool) {
	r := &s.lifetime
	r.Lock()
	defer r.Unlock()
	reconnects := s.js.Conn().Stats().Reconnects
	due := reconnects != r.reconnects || time.Since(r.recordedAt) > recordLifetimeEvery || stopping && r.needed
	if !due && (!r.needed || time.Since(r.checkedAt) < quietAfter) {
		return
	}
	r.checkedAt = time.Now()
	events, err := s.events.Info(ctx)
	if err != nil {
		return
	}
	// Unless it is due, record only if there is a new message, and the stream has been quiet since.
	if last := events.State.LastTime; !due && (!last.After(r.serverTime) || events.TimeStamp.Sub(last) < quietAfter) {
		return
	}
	if r.needed = natsio.EpochCanChange(events); r.needed {
		_, err = s.stream.Update(ctx, func(config *jetstream.StreamConfig) error {
			if config.Metadata == nil {
				config.Metadata = map[string]string{}
			}
			config.Metadata[lifetimeKey] = natsio.ParseLifetime(config.Metadata[lifetimeKey]).Extend(events).String()
			return nil
		})
	}
	if err == nil || natsio.ErrorCode(err) != 0 { // A refusal would only be repeated.
		r.recordedAt, r.reconnects, r.serverTime = time.Now(), reconnects, events.TimeStamp
	}
}

// isSameStream reports whether before and now are an earlier and the current epoch of one event stream.
func (s *store) isSameStream(ctx context.Context, before, now string) (bool, error) {
	storeInfo, err := s.stream.Info(ctx)
	if err != nil || storeInfo.Config.Metadata[lifetimeKey] == "" {
		return false, err
	}
	events, err := s.events.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return natsio.Epoch(events) == now && natsio.ParseLifetime(storeInfo.Config.Metadata[lifetimeKey]).Extend(events).HadEpoch(before), nil
}

// adoptEpoch moves the journal to the epoch that the backlog begins with, if that is only
// a new name for the same stream. It keeps the cursor, and reports whether it moved.
func (t *topic) adoptEpoch(ctx context.Context) (bool, error) {
	s := t.backlog.first()
	if s == nil || !s.restarted || s.through.Epoch == t.journal.last.Epoch {
		return false, nil
	}
	if same, err := t.keeper.store.isSameStream(ctx, t.journal.last.Epoch, s.through.Epoch); !same {
		return false, err
	}
	next := t.header()
	next.Epoch = s.through.Epoch
	if err := t.appendRecord(ctx, nil, next); err != nil {
		return false, err
	}
	t.logger.Info("NATS gave the stream a new creation time without replacing it; the state is kept", "epoch", next.Epoch)
	t.restartTail(ctx)
	return true, nil
}
