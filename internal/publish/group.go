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

	"github.com/jetbridge/jetbridge/internal/natsio"
)

// NATS syncs an atomic batch to disk once. So single messages that arrive while many others
// are being stored wait for a moment, and are then stored together as one batch. If NATS
// refuses that batch, it has stored none of them, and each is tried on its own.

const (
	// minGroupMessages cost about as much, one by one, as a batch does. A server with one
	// replica stages each batch in files of its own.
	minGroupMessages = 8
	maxGroupMessages = 256
	// maxGroupedBytes is the size of the largest message that joins a group.
	maxGroupedBytes = 16 << 10
	// batchHeaderBytes is ample for the headers that a batch adds to a message.
	batchHeaderBytes = 128
	// maxGroupWait is how long a message waits for its turn before it goes on its own.
	maxGroupWait = 250 * time.Millisecond
)

// errAlone tells a request that its message was not stored, and must be tried on its own.
var errAlone = errors.New("not stored with a group")

// group holds the messages that wait to be stored together.
type group struct {
	requests atomic.Int32  // for single messages, whether they wait here or not
	turn     chan struct{} // held by the request that is storing from the group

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
	defer p.group.requests.Add(-1)
	if p.group.requests.Add(1) > minGroupMessages && p.mayJoinGroup(ctx, m) {
		if receipt, err := p.joinGroup(ctx, m); !errors.Is(err, errAlone) {
			return receipt, err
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
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
		if others, ok := g.leave(me); ok && others+1 < minGroupMessages {
			return p.store(ctx, []*nats.Msg{m})
		} else if ok {
			p.storeGroup(ctx, me)
		}
	case <-time.After(maxGroupWait):
		if _, ok := g.leave(me); ok {
			return Receipt{}, errAlone
		}
	}
	<-me.done
	return me.receipt, me.err
}

// leave removes a member, and says how many others wait. It reports false if another request has taken it.
func (g *group) leave(me *member) (others int, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, me)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return len(g.waiting), i >= 0
}

// take removes up to n of the members that have waited longest.
func (g *group) take(n int) []*member {
	g.mu.Lock()
	defer g.mu.Unlock()
	taken := slices.Clone(g.waiting[:min(n, len(g.waiting))])
	g.waiting = slices.Delete(g.waiting, 0, len(taken))
	return taken
}

// storeGroup opens a batch with one member's message. NATS is slow to answer that, so the
// others are taken only afterwards, when there are more of them.
func (p *Publisher) storeGroup(ctx context.Context, first *member) {
	members := []*member{first}
	all, err := p.storeBatch(ctx, first.msg, func() (rest []*nats.Msg) {
		for _, m := range p.group.take(maxGroupMessages - 1) {
			members, rest = append(members, m), append(rest, m.msg)
		}
		return rest
	})
	if len(members) == 1 || storedNothing(err) { // A batch with no other message was never committed.
		err = errAlone
	}
	for i, m := range members {
		if m.err = err; err == nil {
			m.receipt = Receipt{IDs: all.IDs[i : i+1]}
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
		jetstreamext.JSErrCodeBatchPublishExceedsLimit, jetstream.JSErrCodeStreamMessageExceedsMaximum:
		return true
	}
	// A stream that discards new messages may have room for some of them.
	return natsio.IsFull(err)
}
