package natsio

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

// Each ranges over the messages with the given sequences. It takes them from any replica, and asks the
// leader for those that are missing. If the leader lacks one too, Each yields the zero Message; see
// [Stream.Next] for what that proves. slow is as in [Query].
//
// It reads in windows (see windowReads) that double, so a caller who stops early wastes about as much as it used.
func (s *Stream) Each(ctx context.Context, seqs []uint64, slow bool) iter.Seq2[Message, error] {
	return s.each(ctx, seqs, true, slow)
}

// EachFromLeader is [Stream.Each] without Direct Get.
func (s *Stream) EachFromLeader(ctx context.Context, seqs []uint64) iter.Seq2[Message, error] {
	return s.each(ctx, seqs, false, false)
}

func (s *Stream) each(ctx context.Context, seqs []uint64, direct, slow bool) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for rest, size := seqs, 1; len(rest) > 0; rest, size = rest[size:], 2*size {
			info, err := s.RecentInfo(ctx)
			if err != nil {
				yield(Message{}, err)
				return
			}
			size = min(size, s.maxWindow(info), len(rest))
			window, found := rest[:size], map[uint64]Message{}
			// NATS picks a replica for each request, so one that is silent would hold up every window.
			if direct = direct && !hasStalledReplica(info) && !s.mayServeRemoved(info); direct {
				direct = s.directWindow(ctx, s.conn(slow), window, found)
			}
			lacking := lackingIn(found, window)
			answers, err := s.readWindow(ctx, lacking, "")
			if err != nil {
				yield(Message{}, err)
				return
			}
			for i, m := range answers {
				if m.Seq == lacking[i] {
					found[m.Seq] = m
				}
			}
			for _, seq := range window {
				if !yield(found[seq], nil) {
					return
				}
			}
		}
	}
}

func lackingIn(found map[uint64]Message, seqs []uint64) []uint64 {
	return slices.DeleteFunc(slices.Clone(seqs), func(seq uint64) bool { return found[seq].Seq == seq })
}

// directWindow sends a Direct Get for each sequence at once, and adds the messages to found. It
// repeats those that reached a mirror. It reports whether every request had an answer.
func (s *Stream) directWindow(ctx context.Context, nc *nats.Conn, seqs []uint64, found map[uint64]Message) (answered bool) {
	replies := make(chan *nats.Msg, len(seqs))
	sub, err := nc.ChanSubscribe(nc.NewInbox(), replies)
	if err != nil {
		return false
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	for try, mirrored := 0, true; try < directTries && mirrored; try++ {
		seqs, mirrored = lackingIn(found, seqs), false
		for _, seq := range seqs {
			if nc.PublishRequest(s.API("DIRECT.GET"), sub.Subject, getRequest{Seq: seq}.encode()) != nil {
				return false
			}
		}
		for range seqs {
			select {
			case reply := <-replies:
				if m, stream := directMessage(reply); stream == s.name {
					found[m.Seq] = m
				} else if stream != "" {
					mirrored = true
				}
			case <-time.After(directTimeout):
				return false
			case <-ctx.Done():
				return false
			}
		}
	}
	return true
}
