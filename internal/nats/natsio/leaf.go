package natsio

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// The leader sends a message as base64 in JSON, which makes it a third larger. A leaf
// node drops its connection to the hub if that exceeds its max_payload. Direct Get sends
// a message as it is, so this file takes large messages from there.

// replyOverhead is ample for the JSON around a message, with its subject.
const replyOverhead = 8 << 10

func replyBytes(messageBytes int64) int64 { return messageBytes/3*4 + replyOverhead }

// largestReply is the size of the leader's reply with the largest message that the stream takes.
func (s *Stream) largestReply(info *jetstream.StreamInfo) int64 {
	if limit := info.Config.MaxMsgSize; limit > 0 {
		return replyBytes(int64(limit))
	}
	return replyBytes(s.js.Conn().MaxPayload())
}

// isRemote reports whether the stream's leader is outside the connected server's cluster.
func (s *Stream) isRemote(info *jetstream.StreamInfo) bool {
	nc, c := s.js.Conn(), info.Cluster
	return c != nil && c.Leader != nc.ConnectedServerName() && (c.Name == "" || c.Name != nc.ConnectedClusterName())
}

// nextOverLeaf is [Stream.Next] for when the leader's reply could exceed a leaf node's max_payload.
func (s *Stream) nextOverLeaf(ctx context.Context, request getRequest) (Message, bool, error) {
	for pause := 10 * time.Millisecond; pause < time.Second/2; pause *= 2 {
		// The leader is asked first, so a message that it counts should be on its way to every replica.
		info, err := s.Info(ctx)
		if err != nil || info.State.Msgs == 0 || info.State.LastSeq < request.Seq {
			return Message{}, false, err
		}
		request.Seq = max(request.Seq, info.State.FirstSeq)
		messages, _, err := s.direct(ctx, s.js.Conn(), request, false)
		if err != nil {
			return Message{}, false, err
		}
		if len(messages) > 0 {
			return s.checkWithLeader(ctx, request, messages[0])
		}
		if err := wait.Sleep(ctx, pause); err != nil {
			return Message{}, false, err
		}
	}
	return s.askLeader(ctx, request) // Most likely there is no such message.
}

// checkWithLeader returns the leader's answer to the request that a replica answered with m. It does not ask for m itself if m is large.
func (s *Stream) checkWithLeader(ctx context.Context, request getRequest, m Message) (Message, bool, error) {
	if replyBytes(int64(event.HeaderSize(m.Header)+len(m.Body))) <= s.js.Conn().MaxPayload() {
		return s.askLeader(ctx, request)
	}
	// The leader is asked for each sequence before m, in case the replica lacks one. That is skipped with
	// a filter, as those sequences then hold other subjects' messages, which may be large too.
	for seq := request.Seq; seq < m.Seq && request.NextFor == ">"; seq++ {
		if earlier, found, err := s.askLeader(ctx, getRequest{Seq: seq}); found || err != nil {
			return earlier, found, err
		}
	}
	return m, true, nil
}
