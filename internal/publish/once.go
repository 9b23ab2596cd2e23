package publish

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// digestHeader tells a retry from another body under the same key.
const digestHeader = "Jetbridge-Digest"

var errOtherBody = refusal.New(refusal.Invalid, "this Idempotency-Key was already used with another body; use a new key")

// setMessageIDs makes a retry store nothing. The stream's own duplicate check does the
// work: it holds across bridges, and is committed with the messages. The last message's
// id is derived from the key. In a batch, the first one's is derived from the key and the body.
func setMessageIDs(msgs []*nats.Msg, key string) {
	var bodies [][]byte
	for _, m := range msgs {
		bodies = append(bodies, m.Data)
	}
	first, last := msgs[0], msgs[len(msgs)-1]
	id, body := digest([]byte(last.Subject), []byte(key)), digest(bodies...)
	first.Header.Set(jetstream.MsgIDHeader, id+body)
	last.Header.Set(jetstream.MsgIDHeader, id)
	last.Header.Set(digestHeader, body)
}

func digest(parts ...[]byte) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		h.Write(part)
	}
	return base64.RawURLEncoding.EncodeToString(h.Sum(nil)[:18])
}

// findDuplicate returns the sequence that the stream remembers for m's id, or 0.
// JetStream tells that only in the answer to a publish. So this publishes the id with an
// invalid rollup header, which the stream refuses right after its duplicate check.
func (p *Publisher) findDuplicate(ctx context.Context, m *nats.Msg) (uint64, error) {
	ack, err := p.js.PublishMsg(ctx, &nats.Msg{Subject: m.Subject, Header: nats.Header{
		jetstream.MsgIDHeader: m.Header[jetstream.MsgIDHeader],
		jetstream.MsgRollup:   {"never"},
	}})
	switch {
	case natsio.ErrorCode(err) == codeRollupFailed:
		return 0, nil
	case err != nil:
		return 0, err
	}
	return ack.Sequence, nil
}

// answerRetry answers a request whose key was used before. The earlier request ended at the sequence last.
func (p *Publisher) answerRetry(ctx context.Context, msgs []*nats.Msg, last uint64) (Receipt, error) {
	stored, _, err := p.stream.Next(ctx, last, "")
	same := true
	switch {
	case err != nil:
		return Receipt{}, err
	case stored.Seq == last:
		same = stored.Header.Get(digestHeader) == msgs[len(msgs)-1].Header.Get(digestHeader)
	case len(msgs) > 1:
		// Retention has removed the messages, but the stream still remembers their ids.
		first, err := p.findDuplicate(ctx, msgs[0])
		if err != nil {
			return Receipt{}, err
		}
		same = first != 0
	}
	if !same {
		return Receipt{}, errOtherBody
	}
	return receipt(last, len(msgs), true), nil
}
