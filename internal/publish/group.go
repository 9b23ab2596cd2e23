package publish

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/natsio"
	"github.com/jetbridge/jetbridge/internal/port"
)

// NATS syncs an atomic batch to disk once. So single messages that arrive while others
// are being stored wait for a moment, and are then stored together as one batch. If NATS
// refuses that batch, it has stored none of them, and each is tried on its own.

const (
	// groupWriters is how many messages or groups are stored at a time before others wait.
	groupWriters     = 2
	maxGroupMessages = 256
	// maxGroupedBytes is the size of the largest message that joins a group.
	maxGroupedBytes = 16 << 10
	// batchHeaderBytes is ample for the headers that a batch adds to a message.
	batchHeaderBytes = 128
	// maxGroupWait is how long a message waits for a writer before it goes on its own.
	maxGroupWait = 250 * time.Millisecond
)

// errAlone tells a request that its message was not stored, and must be tried on its own.
var errAlone = errors.New("not stored with a group")

// group holds the messages that wait to be stored together.
type group struct {
	writers chan struct{} // a semaphore

	mu      sync.Mutex
	waiting []*member
}

// member is one request's message. Whoever takes it out of the group sets its result and closes done.
type member struct {
	msg     *nats.Msg
	receipt Receipt
	err     error
	done    chan struct{}
}

// storeSingle is store for one message.
func (p *Publisher) storeSingle(ctx context.Context, m *nats.Msg) (Receipt, error) {
	select {
	case p.group.writers <- struct{}{}:
		defer func() { <-p.group.writers }()
	default:
		if p.mayJoinGroup(ctx, m) {
			if receipt, err := p.joinGroup(ctx, m); !errors.Is(err, errAlone) {
				return receipt, err
			}
		}
	}
	return p.store(ctx, []*nats.Msg{m})
}

func (p *Publisher) mayJoinGroup(ctx context.Context, m *nats.Msg) bool {
	if sizeOf(m)+batchHeaderBytes > int64(min(maxGroupedBytes, p.opts.MaxMessageBytes)) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, maxGroupWait)
	defer cancel()
	info, err := p.stream.RecentInfo(ctx)
	return err == nil && info.Config.AllowAtomicPublish
}

// joinGroup waits until another request has stored the message, or this one may store the group.
func (p *Publisher) joinGroup(ctx context.Context, m *nats.Msg) (Receipt, error) {
	g, me := &p.group, &member{msg: m, done: make(chan struct{})}
	g.mu.Lock()
	g.waiting = append(g.waiting, me)
	g.mu.Unlock()

	select {
	case <-me.done:
	case g.writers <- struct{}{}:
		p.storeGroup(ctx, g.take(me, maxGroupMessages))
		<-g.writers
	case <-time.After(maxGroupWait):
		if len(g.take(me, 1)) > 0 {
			return Receipt{}, errAlone
		}
	}
	<-me.done
	return me.receipt, me.err
}

// take removes up to n members, with me among them. It takes none if another request has taken me.
func (g *group) take(me *member, n int) []*member {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, me)
	if i < 0 {
		return nil
	}
	g.waiting = slices.Delete(g.waiting, i, i+1)
	others := min(n-1, len(g.waiting))
	taken := append(slices.Clone(g.waiting[:others]), me)
	g.waiting = slices.Delete(g.waiting, 0, others)
	return taken
}

func (p *Publisher) storeGroup(ctx context.Context, members []*member) {
	if len(members) == 0 {
		return
	}
	msgs := make([]*nats.Msg, len(members))
	for i, m := range members {
		msgs[i] = m.msg
	}
	var all Receipt
	var err error
	if len(msgs) == 1 {
		all, err = p.store(ctx, msgs)
	} else if ack, batchErr := p.storeBatch(ctx, msgs); batchErr == nil {
		all, err = receipt(ack.Sequence, len(msgs), false), p.checkStream(ack.Stream)
	} else if err = batchErr; storedNothing(err) {
		err = errAlone
	}
	for i, m := range members {
		if m.err = err; err == nil {
			m.receipt = Receipt{all.IDs[i : i+1], all.Duplicate}
		}
		close(m.done)
	}
}

// storedNothing reports whether a batch was refused as a whole. After any other error,
// such as a timeout, its messages may have been stored.
func storedNothing(err error) bool {
	if _, refused := errors.AsType[*port.Refusal](err); refused || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		return true
	}
	switch natsio.ErrorCode(err) {
	case jetstreamext.JSErrCodeBatchPublishDuplicateMsgID, codeIDInProcess, jetstreamext.JSErrCodeAtomicPublishTooManyInflight,
		jetstreamext.JSErrCodeBatchPublishIncomplete, jetstreamext.JSErrCodeBatchPublishNotEnabled,
		jetstreamext.JSErrCodeBatchPublishExceedsLimit, jetstream.JSErrCodeStreamMessageExceedsMaximum:
		return true
	}
	// A stream that discards new messages may have room for some of them.
	return natsio.IsFull(err)
}
