package publish

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

var errKeyReused = refusal.New(refusal.Invalid, "this Idempotency-Key was already used with another body, audience or mark; use a new key")

// setMessageIDs makes a retry store nothing. The stream's own duplicate check does the work: it holds
// across bridges, and is committed with the messages. The last message's Nats-Msg-Id is derived from the
// subject and the key. In a batch, the first one's also has a digest of the request, so that answerRetry
// can tell a retry from another request with the same key even after the messages have expired.
func setMessageIDs(msgs []*nats.Msg, key string) {
	parts := meaningOf(msgs[0].Header)
	for _, m := range msgs {
		parts = append(parts, m.Data)
	}
	first, last := msgs[0], msgs[len(msgs)-1]
	id, requestDigest := digest([]byte(last.Subject), []byte(key)), digest(parts...)
	first.Header.Set(jetstream.MsgIDHeader, id+requestDigest)
	last.Header.Set(jetstream.MsgIDHeader, id)
	last.Header.Set(event.DigestHeader, requestDigest)
}

// meaningOf returns what the headers say about who gets which messages, in a form that does not
// depend on their order or spelling. A time, a source and the wording of a reason are left
// out, as a producer may write those anew for a retry.
func meaningOf(header nats.Header) (parts [][]byte) {
	var readers []string
	for _, list := range header[event.AudienceHeader] {
		for identity := range strings.SplitSeq(list, ",") {
			readers = append(readers, unescape(identity))
		}
	}
	slices.Sort(readers)
	for _, identity := range slices.Compact(readers) {
		parts = append(parts, []byte(event.AudienceHeader+":"+identity))
	}
	for _, name := range []string{event.LostHeader, event.CompleteHeader} {
		if len(header[name]) > 0 {
			parts = append(parts, []byte(name))
		}
	}
	for _, entity := range header[event.EntityHeader] {
		entityType, key, _ := strings.Cut(entity, ",")
		parts = append(parts, []byte(event.EntityHeader+":"+event.EntityValue(unescape(entityType), unescape(key))))
	}
	return parts
}

func unescape(text string) string {
	text, _ = url.PathUnescape(strings.Trim(text, " \t")) // The catalog refuses what is malformed.
	return text
}

func digest(parts ...[]byte) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		h.Write(part)
	}
	return base64.RawURLEncoding.EncodeToString(h.Sum(nil)[:18])
}

// findDuplicate returns the sequence that the stream remembers for m's Nats-Msg-Id, or 0.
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
	same := true // It stays so for a single message that the stream has removed, as nothing is left to compare.
	switch {
	case err != nil:
		return Receipt{}, err
	case stored.Seq == last:
		same = stored.Header.Get(event.DigestHeader) == msgs[len(msgs)-1].Header.Get(event.DigestHeader)
	case len(msgs) > 1:
		// Retention has removed the messages, but the stream still remembers each Nats-Msg-Id.
		firstSeq, err := p.findDuplicate(ctx, msgs[0])
		if err != nil {
			return Receipt{}, err
		}
		same = firstSeq != 0 // The first message's Nats-Msg-Id has the request's digest.
	}
	if !same {
		return Receipt{}, errKeyReused
	}
	return receipt(last, len(msgs), true), nil
}
