package natsio

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// Head is the newest sequence that the stream has given out, or the one before its first.
func Head(info *jetstream.StreamInfo) uint64 {
	return max(info.State.LastSeq, max(info.Config.FirstSeq, 1)-1)
}

// Checkpoint identifies a message by its sequence and time, such as the last one that a follower has
// read. A stream that is rolled back keeps its epoch and reuses sequences, but not with the same timestamps.
type Checkpoint struct {
	Seq    uint64
	Stored time.Time
}

// Contradicts reports whether m is another message under the checkpoint's sequence.
func (c Checkpoint) Contradicts(m Checkpoint) bool {
	return m.Seq == c.Seq && !m.Stored.Equal(c.Stored)
}

// RolledBack reports whether the stream has lost messages since a follower reached position.
// last is the last message that the follower read, and info is a fresh answer with the epoch that it followed.
func (s *Stream) RolledBack(ctx context.Context, info *jetstream.StreamInfo, position uint64, last Checkpoint) (bool, error) {
	if Head(info) < position {
		if err := wait.Sleep(ctx, SettleTime(info)); err != nil {
			return false, err
		}
		again, err := s.Info(ctx)
		if err != nil {
			return false, err
		}
		if Term(again) != Term(info) {
			return false, ErrNoLeader // The first answer came from a deposed leader.
		}
		// If the head has reached position now, the leader may only have applied some writes later than
		// the replica that was followed. If last is among those writes, its time decides that below.
		if Head(again) < position || last.Seq <= Head(info) {
			return true, nil
		}
	}
	if last.Seq == 0 {
		return false, nil
	}
	// The stream may have grown past the position again.
	m, _, err := s.Next(ctx, last.Seq, "")
	return last.Contradicts(m.Checkpoint), err
}
