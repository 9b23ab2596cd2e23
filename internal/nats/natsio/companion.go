package natsio

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	companionPoll = 3 * time.Second
	// maxCompanionPause is the longest wait after a failure. It is long so that a missing permission does not fill the log.
	maxCompanionPause = 10 * time.Minute
	// creationTime is how long a new replicated stream is left alone. A cluster describes a stream before it has
	// answered the request that created it. If an update arrives in between, both requests may get no answer.
	creationTime = 2 * time.Second
)

// Companion is a stream that a bridge keeps beside its events, such as that of the state or the
// grants. This type only claims the stream and sets its replicas. The package that uses the stream creates it.
type Companion struct {
	Stream *Stream
	// Events are the event streams that the companion serves. It gets at least as many replicas as any of them.
	Events []*Stream
	// Replicas, unless zero, is what the settings ask for. Only then can the companion's number of
	// replicas go down. [Companion.Keep] sets it to zero once it has been applied.
	Replicas int
	Claim    Claim
	Logger   *slog.Logger

	// epoch is that of the stream that was last claimed.
	epoch string
}

// Name returns the name of the stream.
func (c *Companion) Name() string { return c.Stream.name }

// CheckOnce returns a [*ClaimError] if the stream serves another app, or another error if
// NATS gives no trusted answer. It changes nothing.
func (c *Companion) CheckOnce(ctx context.Context) error {
	info, err := c.Stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	config := info.Config
	config.Metadata = maps.Clone(config.Metadata)
	_, err = c.Claim.Take(&config)
	return err
}

// Check repeats [Companion.CheckOnce] until NATS answers. It returns nil if ctx ends first.
func (c *Companion) Check(ctx context.Context) error {
	for warned := false; ; {
		err := c.CheckOnce(ctx)
		switch _, refused := errors.AsType[*ClaimError](err); {
		case err == nil || refused:
			return err
		case !warned && !errors.Is(err, ErrDisconnected) && ctx.Err() == nil:
			c.Logger.Warn("waiting for the stream", "stream", c.Stream.name, "cause", err)
			warned = true
		}
		if wait.Sleep(ctx, 50*time.Millisecond) != nil {
			return nil
		}
	}
}

// Keep claims the stream, and keeps its number of replicas in step with the event streams', until
// ctx ends. Its only error is a [*ClaimError].
func (c *Companion) Keep(ctx context.Context) error {
	for pause := companionPoll; ; {
		err := c.adjust(ctx)
		if _, refused := errors.AsType[*ClaimError](err); refused {
			return err
		}
		switch {
		case err == nil, errors.Is(err, jetstream.ErrStreamNotFound), errors.Is(err, ErrDisconnected), ctx.Err() != nil:
			pause = companionPoll
		default:
			pause = min(2*pause, maxCompanionPause)
			c.Logger.Warn("cannot bring a stream in step with the events", "stream", c.Stream.name, "error", err)
		}
		if wait.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

// RunWithCompanions calls run once the first companion is known not to serve another app. Meanwhile
// it runs [Companion.Keep] for each companion, but only after ready returns nil, so a bridge that is
// refused at start-up claims nothing.
func RunWithCompanions(ctx context.Context, run func(context.Context) error, ready func() error, companions ...*Companion) error {
	if err := companions[0].Check(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return run(ctx) })
	for _, c := range companions {
		group.Go(func() error {
			for ready() != nil {
				if wait.Sleep(ctx, 50*time.Millisecond) != nil {
					return nil
				}
			}
			return c.Keep(ctx)
		})
	}
	return group.Wait()
}

// adjust is one round of [Companion.Keep].
func (c *Companion) adjust(ctx context.Context) error {
	eventReplicas, allAnswered := 1, true
	for _, events := range c.Events {
		if info, err := events.RecentInfo(ctx); err == nil {
			eventReplicas = max(eventReplicas, info.Config.Replicas)
		} else {
			allAnswered = false // That stream's follower reports the error.
		}
	}
	if len(c.Claim.Roots) == 0 && eventReplicas == 1 && c.Replicas == 0 {
		return nil // There is no topic to claim, and no replica to add or remove.
	}
	info, err := c.Stream.Info(ctx)
	if err != nil {
		return err
	}
	if info.Config.Replicas > 1 && info.TimeStamp.Sub(info.Created).Abs() < creationTime {
		return nil
	}
	// The claim applies once for each epoch, and c.Replicas once in all, so that bridges with different
	// settings do not keep undoing each other's.
	if Epoch(info) != c.epoch {
		if _, err := c.Stream.Update(ctx, func(config *jetstream.StreamConfig) error {
			_, err := c.Claim.Take(config)
			return err
		}); err != nil {
			return err
		}
		c.epoch = Epoch(info)
	}
	want := max(info.Config.Replicas, eventReplicas, c.Replicas)
	if c.Replicas > 0 && allAnswered { // An event stream that did not answer may need the present replicas.
		want = max(eventReplicas, c.Replicas)
	}
	if want != info.Config.Replicas {
		_, err = c.Stream.Update(ctx, func(config *jetstream.StreamConfig) error {
			config.Replicas = want
			return nil
		})
	}
	if err == nil && allAnswered {
		c.Replicas = 0
	}
	return err
}
