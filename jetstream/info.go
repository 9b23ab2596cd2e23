package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	requestTimeout = 2 * time.Second
	// lease is how recently a leader must have heard from a majority to be believed.
	// No other can be elected sooner than 4 s after, though a leader that is cut
	// off goes on naming itself for far longer.
	lease = 3500 * time.Millisecond
	// settle is ample for a leader that was paused to learn that it is deposed.
	settle = 1500 * time.Millisecond
)

var (
	errNoLeader = errors.New("the stream has no leader with a majority")
	errChanged  = errors.New("the stream was replaced or has lost messages")
)

// info asks for the stream's state, and accepts it only from a leader.
func (l *log) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	if !l.nc.IsConnected() {
		return nil, errDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := l.js.Stream(ctx, l.opts.Name)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, errors.New("JetStream does not answer; start nats-server with -js, or check nats.domain")
	}
	if err != nil {
		return nil, fmt.Errorf("ask for stream %s: %w", l.opts.Name, err)
	}
	info := stream.CachedInfo()
	if info.Cluster == nil {
		return info, nil
	}
	heard := 1
	for _, peer := range info.Cluster.Replicas {
		if peer.Active < lease && (peer.Active > 0 || peer.Current) {
			heard++
		}
	}
	if info.Config.Replicas > 1 && (info.Cluster.Leader == "" || heard <= info.Config.Replicas/2) {
		return nil, errNoLeader
	}
	return info, nil
}

func boundsOf(info *jetstream.StreamInfo) port.Bounds {
	state := info.State
	b := port.Bounds{
		// Created changes when the stream is replaced; from NATS 2.15, only then.
		Epoch:  strconv.FormatInt(info.Created.UnixNano(), 36),
		Origin: max(info.Config.FirstSeq, 1),
		First:  state.FirstSeq,
	}
	b.Last = max(state.LastSeq, b.Origin-1)
	if state.Msgs == 0 {
		b.First = b.Last + 1
	} else {
		b.Holes = b.Last - b.First + 1 - state.Msgs
	}
	if c := info.Cluster; c != nil && info.Config.Replicas > 1 {
		b.Settle, b.Term = settle, c.Leader
		if c.LeaderSince != nil {
			b.Term += " " + strconv.FormatInt(c.LeaderSince.UnixNano(), 10)
		}
	}
	return b
}

// followedInfo is info for the stream that is being followed, and for no other.
func (l *log) followedInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	followed := l.followed.Load() // before asking, so that the answer must cover it
	if followed == nil {
		return nil, errors.New("the stream is not being followed")
	}
	info, err := l.info(ctx)
	if err == nil {
		if b := boundsOf(info); b.Epoch == followed.Epoch && b.Last >= followed.ID {
			return info, nil
		}
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, err
	}
	select {
	case l.doubt <- struct{}{}:
	default:
	}
	return nil, errChanged
}

func (l *log) Bounds(ctx context.Context) (port.Bounds, error) {
	info, err := l.followedInfo(ctx)
	if err != nil {
		return port.Bounds{}, err
	}
	return boundsOf(info), nil
}
