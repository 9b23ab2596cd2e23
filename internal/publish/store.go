package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// The server's error codes for which the libraries have no name.
const (
	codeHeadersTooLarge jetstream.ErrorCode = 10097
	codeRollupFailed    jetstream.ErrorCode = 10111
	codeIDInProcess     jetstream.ErrorCode = 10158
)

// errBusy says that nothing was stored, and that another try may succeed.
var errBusy = errors.New("busy")

func busy(cause string) error {
	return errors.Join(errBusy, refusal.New(refusal.Unavailable, "%s, so nothing was stored; try again", cause))
}

// store makes one try to store a request's messages, as an atomic batch if there are several.
func (p *Publisher) store(ctx context.Context, msgs []*nats.Msg) (Receipt, error) {
	if len(msgs) == 1 {
		ack, err := p.js.PublishMsg(ctx, msgs[0])
		switch {
		case err != nil:
			return Receipt{}, err
		case ack.Duplicate:
			return p.answerRetry(ctx, msgs, ack.Sequence)
		}
		return receipt(ack.Sequence, 1, false), p.checkStream(ack.Stream)
	}

	batchReceipt, err := p.storeBatch(ctx, msgs[0], func() []*nats.Msg { return msgs[1:] })
	if natsio.ErrorCode(err) == jetstreamext.JSErrCodeBatchPublishDuplicateMsgID {
		last, err := p.findDuplicate(ctx, msgs[len(msgs)-1])
		if err != nil {
			return Receipt{}, err
		}
		if last == 0 {
			return Receipt{}, busy("the Idempotency-Key is just leaving the duplicate window")
		}
		return p.answerRetry(ctx, msgs, last)
	}
	return batchReceipt, err
}

// storeBatch waits for a place among the batches in flight, and then calls sendBatch if the server has atomic batches.
func (p *Publisher) storeBatch(ctx context.Context, first *nats.Msg, rest func() []*nats.Msg) (Receipt, error) {
	select {
	case p.batches <- struct{}{}:
		defer func() { <-p.batches }()
	case p.sharedBatches <- struct{}{}:
		defer func() { <-p.sharedBatches }()
	case <-ctx.Done():
		return Receipt{}, busy("too many batches are waiting")
	}
	info, err := p.stream.RecentInfo(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return Receipt{}, jetstream.ErrNoStreamResponse
	} else if err != nil {
		return Receipt{}, busy("the stream is out of reach")
	}
	if version := natsio.VersionOf(info.Config); !version.HasAtomicBatches() {
		return Receipt{}, refusal.New(refusal.Invalid, "nats-server %s cannot store an array all or nothing; upgrade it to 2.12 or later, or send one message at a time", version)
	}
	return p.sendBatch(ctx, first, rest)
}

// sendBatch sends an atomic batch. Once NATS has accepted the first message, it calls rest, which must return at least one more.
func (p *Publisher) sendBatch(ctx context.Context, first *nats.Msg, rest func() []*nats.Msg) (Receipt, error) {
	batch, err := jetstreamext.NewBatchPublisher(p.js)
	if err != nil {
		return Receipt{}, err
	}
	if err := batch.AddMsg(first); err != nil {
		return Receipt{}, err
	}
	msgs := rest()
	for _, m := range msgs[:len(msgs)-1] {
		if err := batch.AddMsg(m); err != nil {
			return Receipt{}, err
		}
	}
	ack, err := batch.CommitMsg(ctx, msgs[len(msgs)-1])
	if err != nil {
		return Receipt{}, err
	}
	return receipt(ack.Sequence, 1+len(msgs), false), p.checkStream(ack.Stream)
}

// checkStream compares the stream that acknowledged a publish with ours. The header
// Nats-Expected-Stream would check beforehand, but would count towards the message's size.
func (p *Publisher) checkStream(ackedBy string) error {
	if ackedBy != p.opts.Stream {
		return refusal.New(refusal.Unavailable, "the subject belongs to the stream %s, not to %s, so no subscriber gets the message; see stream.subject_prefix", ackedBy, p.opts.Stream)
	}
	return nil
}

// explain turns the error of a try into what the producer is told.
func (p *Publisher) explain(ctx context.Context, msgs []*nats.Msg, err error) error {
	if _, ok := errors.AsType[*refusal.Error](err); ok {
		return err
	}
	switch natsio.ErrorCode(err) {
	case jetstreamext.JSErrCodeAtomicPublishTooManyInflight:
		return busy("the stream has as many batches in flight as it allows")
	case codeIDInProcess:
		return busy("a request with this Idempotency-Key is still being stored")
	case jetstreamext.JSErrCodeBatchPublishIncomplete, jetstream.JSErrCodeStreamMessageExceedsMaximum:
		// NATS answers only a batch's first and last message. If it drops one between them
		// for its size, it reports only that the batch is incomplete.
		if err := p.checkSizes(ctx, msgs); err != nil {
			return err
		}
		return busy("NATS dropped the batch")
	case jetstreamext.JSErrCodeBatchPublishNotEnabled:
		return refusal.New(refusal.Invalid, "the stream %s cannot store an array all or nothing; set allow_atomic on it, or send one message at a time", p.opts.Stream)
	case jetstreamext.JSErrCodeBatchPublishUnsupportedHeader:
		return refusal.New(refusal.Invalid, "nats-server 2.12.0 cannot store an array with an Idempotency-Key; upgrade it to 2.12.1 or later, or send one message at a time")
	case jetstreamext.JSErrCodeBatchPublishExceedsLimit:
		return refusal.New(refusal.TooLarge, "the array has more messages than the NATS server's max_batch_size; split it")
	case codeHeadersTooLarge:
		return refusal.New(refusal.TooLarge, "the Jetbridge-* headers are larger than the 64 KiB that NATS allows")
	case 0: // The error did not come from JetStream.
		if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse) {
			return refusal.New(refusal.Unavailable, "no stream takes the subject now, so nothing was stored; try again")
		}
		return fmt.Errorf("%w: %w", refusal.New(refusal.Unavailable, "NATS did not answer, so the messages may or may not be stored; try again with the same Idempotency-Key"), err)
	}
	return refusal.New(refusal.Unavailable, "NATS refused the messages: %v", err)
}

func (p *Publisher) checkSizes(ctx context.Context, msgs []*nats.Msg) error {
	info, err := p.stream.Info(ctx)
	if err != nil {
		return busy("NATS refused the messages")
	}
	limit := int64(info.Config.MaxMsgSize)
	for i, m := range msgs {
		if limit > 0 && sizeOf(m) > limit {
			return refusal.New(refusal.TooLarge, "message at index %d: it is larger than the stream's max_msg_size (%d bytes)", i, limit)
		}
	}
	return nil
}
