package publish

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/port"
)

// digestHeader tells a retry from another body under the same key.
const digestHeader = "Jetbridge-Digest"

var errOtherBody = port.Refuse(port.Invalid, "this Idempotency-Key was already used with another body; use a new key")

// markOnce leaves idempotency to the stream's own duplicate check, which holds across
// bridges and commits with the messages. The last message's id stands for the key. In
// a batch, the first one's stands for the key with this body.
func markOnce(msgs []*nats.Msg, key string) {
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

// find returns the sequence that the stream remembers for m's id, or 0. JetStream
// tells that only in the answer to a publish, so this makes one that it can never
// store: the duplicate check comes before the refusal of a meaningless rollup.
func (p *Publisher) find(ctx context.Context, m *nats.Msg) (uint64, error) {
	ack, err := p.js.PublishMsg(ctx, &nats.Msg{Subject: m.Subject, Header: nats.Header{
		jetstream.MsgIDHeader: m.Header[jetstream.MsgIDHeader],
		jetstream.MsgRollup:   {"never"},
	}})
	switch {
	case codeOf(err) == codeRollupFailed:
		return 0, nil
	case err != nil:
		return 0, err
	}
	return ack.Sequence, nil
}

// earlier answers a request whose key was used before, by one that ended at the sequence last.
func (p *Publisher) earlier(ctx context.Context, msgs []*nats.Msg, last uint64) (Receipt, error) {
	stored, err := p.askLeader(ctx, last)
	same := true
	switch {
	case err == nil:
		same = stored.Header.Get(digestHeader) == msgs[len(msgs)-1].Header.Get(digestHeader)
	case !errors.Is(err, nats.ErrMsgNotFound):
		return Receipt{}, err
	case len(msgs) > 1:
		// Retention has removed the messages, but the stream still remembers their ids.
		first, err := p.find(ctx, msgs[0])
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

// askLeader reads a message through the older client, which asks the stream's leader.
// The newer one asks any replica, which may not have the message yet.
func (p *Publisher) askLeader(ctx context.Context, seq uint64) (*nats.RawStreamMsg, error) {
	js, err := p.js.Conn().JetStream(nats.Domain(p.js.Options().Domain))
	if err != nil {
		return nil, err
	}
	return js.GetMsg(p.opts.Stream, seq, nats.Context(ctx))
}
