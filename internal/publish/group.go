package publish

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

// NATS syncs an atomic batch to disk once. So single messages that arrive while many others
// are being stored wait for a moment, and are then stored together as one batch. If NATS
// refuses that batch, it has stored none of them, and each is tried on its own.

const (
	// minGroupMessages is about how many messages cost as much to store one by one as a batch does.
	// A batch has a fixed cost because a server with one replica stages each in files of its own.
	minGroupMessages = 8
	maxGroupMessages = 256
	// maxGroupedBytes is the size of the largest message that joins a group.
	maxGroupedBytes = 16 << 10
	// batchHeaderBytes is ample for the headers that a batch adds to a message.
	batchHeaderBytes = 128
	// maxGroupWait is how long a message waits for its turn before it goes on its own.
	maxGroupWait = 250 * time.Millisecond
)

// errStoreAlone tells a request that its message was not stored, and must be tried on its own.
var errStoreAlone = errors.New("not stored with a group")

// group holds the single messages, of different requests, that wait to be stored as one atomic batch.
// It is unrelated to a group of subscriptions.
type group struct {
	requests atomic.Int32  // how many requests with a single message are in progress, whether they wait here or not
	turn     chan struct{} // held by the request that is storing from the group
	// proven holds the topics to which a message has been stored, which shows that the bridge may publish there. Only their messages
	// join a group. NATS drops a forbidden message without an answer, so a batch that ended with one would time out.
	proven sync.Map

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

// storeSingle makes one try to store a single message: with a group if many such requests are in progress, or else on its own.
func (p *Publisher) storeSingle(ctx context.Context, topic string, m *nats.Msg) (Receipt, error) {
	defer p.group.requests.Add(-1)
	_, proven := p.group.proven.Load(topic)
	if p.group.requests.Add(1) > minGroupMessages && proven && p.mayJoinGroup(ctx, m) {
		if receipt, err := p.joinGroup(ctx, m); !errors.Is(err, errStoreAlone) {
			return receipt, err
		}
	}
	receipt, err := p.store(ctx, []*nats.Msg{m})
	if err == nil && !proven {
		p.group.proven.Store(topic, nil)
	}
	return receipt, err
}

func (p *Publisher) mayJoinGroup(ctx context.Context, m *nats.Msg) bool {
	if sizeOf(m)+batchHeaderBytes > int64(min(maxGroupedBytes, p.opts.MaxMessageBytes)) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, maxGroupWait)
	defer cancel()
	info, err := p.stream.RecentInfo(ctx)
	return err == nil && info.Config.AllowAtomicPublish &&
		(m.Header[jetstream.MsgIDHeader] == nil || natsio.VersionOf(info.Config).HasIDsInBatches())
}

// joinGroup waits until another request has stored the message, or until this request gets the turn and stores it.
// It returns errStoreAlone if the caller must store the message on its own.
func (p *Publisher) joinGroup(ctx context.Context, m *nats.Msg) (Receipt, error) {
	g, me := &p.group, &member{msg: m, done: make(chan struct{})}
	g.mu.Lock()
	g.waiting = append(g.waiting, me)
	g.mu.Unlock()

	select {
	case <-me.done:
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
		switch partner, left := g.leave(me, true); {
		case partner != nil:
			p.storeGroup(ctx, me, partner)
		case left:
			return p.store(ctx, []*nats.Msg{m})
		}
	case <-time.After(maxGroupWait):
		if _, left := g.leave(me, false); left {
			return Receipt{}, errStoreAlone
		}
	}
	<-me.done
	return me.receipt, me.err
}

// leave removes me from the group, and reports false if another request has already taken it. With pair,
// and if enough others wait to make a batch, it also removes and returns the one that has waited longest.
func (g *group) leave(me *member, pair bool) (partner *member, left bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, me)
	if i < 0 {
		return nil, false
	}
	if g.waiting = slices.Delete(g.waiting, i, i+1); pair && len(g.waiting)+1 >= minGroupMessages {
		partner = g.waiting[0]
		g.waiting = slices.Delete(g.waiting, 0, 1)
	}
	return partner, true
}

// take removes up to n of the members that have waited longest.
func (g *group) take(n int) []*member {
	g.mu.Lock()
	defer g.mu.Unlock()
	taken := slices.Clone(g.waiting[:min(n, len(g.waiting))])
	g.waiting = slices.Delete(g.waiting, 0, len(taken))
	return taken
}

// storeGroup opens a batch with the first message. NATS is slow to answer that, so further members are taken only
// afterwards, when more are waiting. A batch is committed by its last message, so second is reserved in case no others are left by then.
func (p *Publisher) storeGroup(ctx context.Context, first, second *member) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), publishTimeout) // The first request's own deadline may be near.
	defer cancel()
	members, opened := []*member{first, second}, false
	batchReceipt, err := p.storeBatch(ctx, first.msg, func() (rest []*nats.Msg) {
		members, opened = append(members, p.group.take(maxGroupMessages-2)...), true
		for _, m := range members[1:] {
			rest = append(rest, m.msg)
		}
		return rest
	})
	if !opened || storedNothing(err) { // A batch that was not opened cannot have been committed.
		err = errStoreAlone
	}
	for i, m := range members {
		if m.err = err; err == nil {
			m.receipt = Receipt{IDs: batchReceipt.IDs[i : i+1]}
		}
		close(m.done)
	}
}

// storedNothing reports whether a batch was refused as a whole. After any other error,
// such as a timeout, its messages may have been stored.
func storedNothing(err error) bool {
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		return true
	}
	switch natsio.ErrorCode(err) {
	case jetstreamext.JSErrCodeBatchPublishDuplicateMsgID, codeIDInProcess, jetstreamext.JSErrCodeAtomicPublishTooManyInflight,
		jetstreamext.JSErrCodeBatchPublishIncomplete, jetstreamext.JSErrCodeBatchPublishNotEnabled,
		jetstreamext.JSErrCodeBatchPublishExceedsLimit, jetstreamext.JSErrCodeBatchPublishUnsupportedHeader,
		jetstream.JSErrCodeStreamMessageExceedsMaximum:
		return true
	}
	// A stream that discards new messages may have room for some of them.
	return natsio.IsFull(err)
}
