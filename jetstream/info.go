package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const requestTimeout = 2 * time.Second

var errChanged = errors.New("the stream was replaced or has lost messages")

func boundsOf(info *jetstream.StreamInfo) bridge.Bounds {
	b := bridge.Bounds{
		Epoch:  natsio.Epoch(info),
		Origin: originOf(info),
		First:  info.State.FirstSeq,
		Last:   natsio.Head(info),
		Settle: natsio.SettleTime(info),
		Term:   natsio.Term(info),
	}
	// Without a last message, NATS gives the zero time or that of 1970.
	if b.Last >= b.Origin && info.State.LastTime.Unix() > 0 {
		b.Newest = event.ProofOf(b.Last, info.State.LastTime)
	}
	if info.State.Msgs == 0 {
		b.First = b.Last + 1
	} else {
		b.Holes = b.Last - b.First + 1 - info.State.Msgs
	}
	return b
}

// followedInfo returns the stream's info. It fails if the stream is not the one being
// followed, or if its head is below the follower's position.
func (l *Stream) followedInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	followed := l.followed.Load() // Loaded before the request, as the follower may move past the answer's head.
	if followed == nil {
		return nil, errors.New("the stream is not being followed")
	}
	info, err := l.stream.Info(ctx)
	if err == nil {
		if b := boundsOf(info); b.Epoch == followed.Epoch && b.Last >= followed.ID {
			return info, nil
		}
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, err
	}
	wait.Signal(l.pollNow)
	return nil, errChanged
}

// Bounds implements [bridge.Log].
func (l *Stream) Bounds(ctx context.Context) (bridge.Bounds, error) {
	info, err := l.followedInfo(ctx)
	if err != nil {
		return bridge.Bounds{}, err
	}
	return boundsOf(info), nil
}
