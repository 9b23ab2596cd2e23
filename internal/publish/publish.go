// Package publish stores messages for producers that have no NATS client. It validates a request's messages
// first, and stores all or none of them. With an Idempotency-Key, a retry within the stream's duplicate window stores nothing.
package publish

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/charset"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// publishTimeout bounds a request, with its waiting and its retries.
	publishTimeout = 10 * time.Second
	// maxBatches limits the atomic batches that this process has in flight, but each stream may always have one.
	// NATS allows 50 at once for a stream, from all its clients.
	maxBatches = 8
	// maxHeaderCopies limits the request's headers times its messages, as each message gets them all.
	maxHeaderCopies = 32_000
	// batchIDBytes is the length of the id that jetstreamext gives a batch.
	batchIDBytes = 22
)

// ErrNotJSON is wrapped by the error for a body that cannot be read at all.
var ErrNotJSON = errors.New("the body is not JSON")

// Options configure a [Publisher].
type Options struct {
	Stream   string
	Subjects *subject.Map
	// MaxBatch bounds the messages of one request.
	MaxBatch int
	// MaxMessageBytes is the limit that Check applies to a message with its headers.
	MaxMessageBytes int
	// Check validates a message as the bridge will.
	Check func(topic, subject string, header map[string][]string, body []byte) error
}

// Publisher is safe for concurrent use.
type Publisher struct {
	js     jetstream.JetStream
	stream *natsio.Stream
	opts   Options
	// batches and sharedBatches are semaphores, and a batch in flight holds a place in one of them.
	// batches has this stream's own place. sharedBatches is common to all streams, and its capacity may be zero.
	batches, sharedBatches chan struct{}
	group                  group
}

// NewForStreams returns a publisher for each of several streams, by the stream's name. They
// share the limit on batches in flight. Each keeps one batch of that limit for itself,
// so a stream that does not answer cannot hold up the others. It does no I/O.
func NewForStreams(js jetstream.JetStream, streams []Options) map[string]*Publisher {
	shared := make(chan struct{}, max(maxBatches-len(streams), 0))
	publishers := map[string]*Publisher{}
	for _, opts := range streams {
		publishers[opts.Stream] = &Publisher{
			js: js, stream: natsio.NewStream(js, opts.Stream, publishTimeout), opts: opts,
			batches: make(chan struct{}, 1), sharedBatches: shared, group: group{turn: make(chan struct{}, 1)},
		}
	}
	return publishers
}

// Request is what a producer sent.
type Request struct {
	Topic, Subject string
	// Header is the request's. Its Jetbridge-* headers are copied to every message.
	Header map[string][]string
	// Key is the Idempotency-Key. Unless it is empty, a retry stores nothing.
	Key string
	// Body is one message or an array of them. It is empty for a mark, such as a declared loss.
	Body []byte
}

// Receipt names the stored messages.
type Receipt struct {
	IDs []uint64
	// Duplicate is true if an earlier request with the same Idempotency-Key stored them.
	Duplicate bool
}

func receipt(last uint64, n int, duplicate bool) Receipt {
	ids := make([]uint64, n)
	for i := range ids {
		ids[i] = last - uint64(n-1-i) // Nothing comes between the messages of an atomic batch.
	}
	return Receipt{ids, duplicate}
}

// Publish returns once JetStream has stored the messages. An error that the producer
// should read is a [refusal.Error], or wraps [ErrNotJSON].
func (p *Publisher) Publish(ctx context.Context, r Request) (Receipt, error) {
	msgs, err := p.prepare(r)
	if err != nil {
		return Receipt{}, err
	}
	// The caller cannot cancel: NATS would count an abandoned batch against the stream's limit until it timed out.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishTimeout)
	defer cancel()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		if !p.js.Conn().IsConnected() {
			return Receipt{}, refusal.New(refusal.Unavailable, "NATS is out of reach, so nothing was stored; try again")
		}
		var receipt Receipt
		if len(msgs) == 1 {
			receipt, err = p.storeSingle(ctx, r.Topic, msgs[0])
		} else {
			receipt, err = p.store(ctx, msgs)
		}
		if err == nil {
			return receipt, nil
		}
		if err = p.explain(ctx, msgs, err); !errors.Is(err, errBusy) {
			return Receipt{}, err
		}
		// A late try could time out, which would leave the producer unsure whether the messages were stored.
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < publishTimeout/2 {
			return Receipt{}, err
		}
		time.Sleep(pause/2 + rand.N(pause))
	}
}

// prepare turns a request into the messages to store, and checks each as it will be stored.
func (p *Publisher) prepare(r Request) ([]*nats.Msg, error) {
	bridgeHeaders := nats.Header{}
	for name, values := range r.Header {
		if name = http.CanonicalHeaderKey(name); event.IsForBridge(name) {
			bridgeHeaders[name] = append(bridgeHeaders[name], values...)
		}
	}
	if bridgeHeaders[event.DigestHeader] != nil {
		return nil, refusal.New(refusal.Invalid, "only the bridge sets the %s header; leave it out", event.DigestHeader)
	}
	bodies, isArray := [][]byte{nil}, false
	if len(r.Body) > 0 || !isMark(bridgeHeaders) {
		var err error
		if bodies, isArray, err = split(r.Body, p.opts.MaxBatch); err != nil {
			return nil, err
		}
	}
	subject := p.opts.Subjects.ToNATS(r.Topic, r.Subject)
	if len(bridgeHeaders)*len(bodies) > maxHeaderCopies {
		return nil, refusal.New(refusal.TooLarge, "%d Jetbridge-* headers on each of %d messages are over the limit of %d in all; split the array", len(bridgeHeaders), len(bodies), maxHeaderCopies)
	}
	msgs := make([]*nats.Msg, len(bodies))
	for i, body := range bodies {
		msgs[i] = &nats.Msg{Subject: subject, Header: maps.Clone(bridgeHeaders), Data: body}
	}
	if r.Key != "" {
		setMessageIDs(msgs, r.Key)
	}
	for i, m := range msgs {
		if len(msgs) > 1 {
			// The library sets these itself. Here they stand in for its own, as they count towards the size.
			m.Header.Set(jetstreamext.BatchIDHeader, strings.Repeat("0", batchIDBytes))
			m.Header.Set(jetstreamext.BatchSeqHeader, strconv.Itoa(i+1))
			if i == len(msgs)-1 {
				m.Header.Set(jetstreamext.BatchCommitHeader, "1")
			}
		}
		if err := p.check(r, m); err != nil {
			// An unknown topic is the fault of the request, not of one message.
			if why := refusal.From(err); isArray && why.Code != refusal.UnknownTopic {
				return nil, refusal.New(why.Code, "message at index %d: %s", i, why.Reason)
			}
			return nil, err
		}
	}
	return msgs, nil
}

// isMark reports whether the headers call for a message with no body. Jetbridge-Source does not:
// it may be on every request, and an empty body would then be stored unnoticed.
func isMark(header nats.Header) bool {
	return header[event.LostHeader] != nil || header[event.EntityHeader] != nil || header[event.CompleteHeader] != nil
}

func (p *Publisher) check(r Request, m *nats.Msg) error {
	if err := p.opts.Check(r.Topic, r.Subject, m.Header, m.Data); err != nil {
		return err
	}
	if limit := p.js.Conn().MaxPayload(); limit > 0 && sizeOf(m) > limit {
		return refusal.New(refusal.TooLarge, "the message is larger than the NATS server's max_payload (%d bytes)", limit)
	}
	return nil
}

// sizeOf counts as the server's limits do: the headers and the body.
func sizeOf(m *nats.Msg) int64 { return int64(m.Size() - len(m.Subject)) }

// split returns the messages of a body, each byte for byte as it was sent.
func split(body []byte, maxBatch int) (bodies [][]byte, isArray bool, err error) {
	if !utf8.Valid(body) {
		return nil, false, fmt.Errorf("%w: it is not UTF-8", ErrNotJSON)
	}
	whole := charset.ToUTF8(body)
	if !json.Valid(whole) {
		err := json.Unmarshal(whole, new(json.RawMessage)) // for the cause
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("%w, at byte %d", err, syntax.Offset)
		}
		return nil, false, fmt.Errorf("%w: %w; send one message or an array of them", ErrNotJSON, err)
	}
	if whole = bytes.TrimSpace(whole); whole[0] != '[' {
		return [][]byte{whole}, false, nil
	}
	// One at a time, so that millions of tiny elements are refused before they take memory.
	dec := json.NewDecoder(bytes.NewReader(whole))
	var element json.RawMessage // Its memory is reused: the messages are slices of the body.
	for _, err = dec.Token(); err == nil && dec.More(); {
		if len(bodies) == maxBatch {
			return nil, true, refusal.New(refusal.TooLarge, "the array has more messages than limits.max_publish_batch (%d); split it", maxBatch)
		}
		if err = dec.Decode(&element); err == nil {
			end := int(dec.InputOffset())
			bodies = append(bodies, whole[end-len(element):end:end])
		}
	}
	if err == nil && len(bodies) == 0 {
		err = refusal.New(refusal.Invalid, "the array is empty; send at least one message")
	}
	return bodies, true, err
}
