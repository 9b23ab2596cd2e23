package jetstream

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

// A new process reads the newest messages of the stream again, up to these bounds. That fills
// its cache for clients that reconnect, and its list of rejected messages.
const (
	warmMessages = 1000
	warmBytes    = 8 << 20
)

// attach finds or creates the stream, and returns a consumer that starts where following goes on.
// It tells the bridge that position, and whether the stream was replaced or rolled back.
func (f *follower) attach(ctx context.Context) (*puller, error) {
	if !f.everAttached() {
		if err := f.refuseMovedTopics(ctx, f.spec); err != nil {
			return nil, err
		}
	}
	info, err := f.ensure(ctx, f.spec, f.highestID, !f.everAttached())
	if err != nil {
		return nil, err
	}
	a, err := f.resumePoint(ctx, info)
	if err != nil {
		return nil, err
	}
	p, err := f.newPuller(ctx, a.From+1, info.Config.ConsumerLimits)
	if err != nil {
		return nil, err
	}
	// The stream may have been replaced just before the consumer was created.
	again, err := f.stream.Info(ctx)
	if err == nil && boundsOf(again).Epoch != a.Epoch {
		err = errChanged
	}
	if err == nil && a.Break != bridge.Unbroken {
		f.followed.Store(nil) // Reads must fail until the bridge knows of the new generation.
	}
	if err == nil {
		err = f.to.Attach(ctx, a)
	}
	if err != nil {
		p.close()
		return nil, err
	}

	switch a.Break {
	case bridge.StreamReplaced:
		f.opts.Logger.Error("the stream was replaced; every subscriber is told that it is truncated", "was_at", f.at.ID, "head", a.Last)
	case bridge.StreamRolledBack:
		f.opts.Logger.Error("the stream lost messages that it had acknowledged, and will reuse their ids; connected subscribers are told that they are truncated",
			"was_at", f.at.ID, "head", a.Last)
	}
	if a.Break != bridge.Unbroken {
		f.checkpoint.Seq = 0 // That message is of the old generation. Its time stays, for resumePoint.
		if a.From == a.Last && info.State.Msgs > 0 {
			f.checkpoint = natsio.Checkpoint{Seq: a.Last, Stored: info.State.LastTime}
		}
	}
	f.index.Reset(a.From) // Even with no Break, there may have been a rollback that could not be detected.
	if a.Epoch != f.at.Epoch {
		f.logStream(info, f.spec)
	}
	f.highestID = max(f.highestID, a.Last)
	f.head = a.Last
	f.moveTo(event.Position{Epoch: a.Epoch, ID: a.From})
	return p, nil
}

func (f *follower) everAttached() bool { return f.at.Epoch != "" }

// resumePoint decides after which id following goes on, and whether the stream was replaced or rolled back.
func (f *follower) resumePoint(ctx context.Context, info *jetstream.StreamInfo) (bridge.Attachment, error) {
	a := bridge.Attachment{Bounds: boundsOf(info), From: f.at.ID, Managed: !f.opts.Adopt}
	state := info.State
	switch {
	case !f.everAttached():
		warmIDs := min(warmMessages, a.Last+1-a.First)
		if state.Bytes > 0 {
			warmIDs = min(warmIDs, 1+warmBytes*state.Msgs/state.Bytes)
		}
		a.From = a.Last - warmIDs
	case a.Epoch != f.at.Epoch:
		// A stream with only new messages is followed from its start. One that was
		// restored from a backup would repeat what subscribers have had.
		a.Break, a.From = bridge.StreamReplaced, a.Last
		if state.FirstTime.After(f.checkpoint.Stored) {
			a.From = a.First - 1
		}
	default:
		rolledBack, err := f.stream.RolledBack(ctx, info, f.at.ID, f.checkpoint)
		if err != nil {
			return a, err
		}
		if rolledBack {
			a.Break, a.From = bridge.StreamRolledBack, a.Last
		}
	}
	return a, nil
}
