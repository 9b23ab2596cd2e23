package jetstream

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

const (
	pullMessages   = 2048
	pullBytes      = 4 << 20
	pullExpiry     = 10 * time.Second
	heartbeatEvery = time.Second
	// consumerLifetime is how long NATS keeps the consumer of a bridge that was killed.
	consumerLifetime = 30 * time.Second
)

// puller reads one short-lived consumer, a request at a time, which bounds what is
// in flight. The library's ordered consumer is not used: it skips silently when it
// recreates itself, and loops on a stored message that looks like a status.
type puller struct {
	log     *Stream
	name    string
	sub     *nats.Subscription
	replies chan *nats.Msg

	maxMessages, maxBytes int // what each request asks for
	got, gotBytes         int // what the current request has brought
}

func (l *Stream) newPuller(ctx context.Context, from uint64, limits jetstream.StreamConsumerLimits) (*puller, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := l.js.CreateConsumer(ctx, l.opts.Name, jetstream.ConsumerConfig{
		Description:       "jetbridge follower",
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       from,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: min(consumerLifetime, cmp.Or(limits.InactiveThreshold, consumerLifetime)),
	})
	if err != nil {
		return nil, fmt.Errorf("create a consumer on stream %s: %w", l.opts.Name, err)
	}
	p := &puller{log: l, name: consumer.CachedInfo().Name, maxBytes: pullBytes}
	// The server puts its max_request_batch into the consumer's configuration.
	p.maxMessages = min(pullMessages, cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, pullMessages))
	p.replies = make(chan *nats.Msg, pullMessages+64) // The extra room is for status replies.
	p.sub, err = l.nc.ChanSubscribe(l.nc.NewInbox(), p.replies)
	return p, err
}

func (p *puller) request() error {
	p.got, p.gotBytes = 0, 0
	body := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}`, p.maxMessages, p.maxBytes, pullExpiry, heartbeatEvery)
	return p.log.nc.PublishRequest(p.log.stream.API("CONSUMER.MSG.NEXT")+"."+p.name, p.sub.Subject, body)
}

// handle takes one reply, and asks for more when it ends a request. The message's
// ID is 0 if the reply was a status.
func (p *puller) handle(reply *nats.Msg) (event.Message, error) {
	// Only the reply subject tells a message from a status: a producer chooses the rest.
	if reply.Reply == "" {
		return event.Message{}, p.handleStatus(reply.Header.Get("Status"), reply.Header.Get("Description"))
	}
	meta, err := reply.Metadata()
	if err != nil {
		return event.Message{}, fmt.Errorf("read a message's sequence: %w", err)
	}
	m := p.log.message(natsio.Message{
		Checkpoint: natsio.Checkpoint{Seq: meta.Sequence.Stream, Stored: meta.Timestamp},
		Subject:    reply.Subject, Header: reply.Header, Body: reply.Data,
	})
	// The client leaves Header nil if it cannot parse the headers, but still counts them in Size.
	m.BadHeader = reply.Header == nil && reply.Size() > len(reply.Subject)+len(reply.Reply)+len(reply.Data)
	p.got++
	if p.gotBytes += reply.Size(); p.got == p.maxMessages || p.gotBytes == p.maxBytes {
		err = p.request()
	}
	return m, err
}

// handleStatus asks for more if the status ended a request, and fails if it ended the consumer.
func (p *puller) handleStatus(code, description string) error {
	switch {
	case code == "100", strings.HasPrefix(description, "Batch Completed"): // A heartbeat, or the end of a request that handle has renewed.
		return nil
	case code == "408": // The request has expired.
		return p.request()
	case strings.HasPrefix(description, "Message Size Exceeds MaxBytes"):
		if p.got == 0 {
			p.maxBytes *= 2 // one message is larger than a whole request
		}
		return p.request()
	}
	return fmt.Errorf("the consumer has ended: %s %s", code, description)
}

// close deletes the consumer at once, as a stream may limit their number. It does not
// wait for the answer: NATS removes the consumer after consumerLifetime in any case.
func (p *puller) close() {
	l := p.log
	_ = p.sub.Unsubscribe()
	if l.nc.IsConnected() {
		_ = l.nc.PublishRequest(l.stream.API("CONSUMER.DELETE")+"."+p.name, l.nc.NewInbox(), nil)
	}
}
