package bridge

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// Session is one reader of one stream. Subscribe and Unsubscribe are for one
// goroutine at a time, and so is Next. The rest is safe for concurrent use, except where
// ReplaceCaller, Wrote and NumberPing say otherwise.
type Session struct {
	feed   *Feed
	viewer access.Viewer
	lease  *access.Lease
	epoch  string
	wake   func()
	peer   Peer
	opened int64 // in Unix nanoseconds
	// written is the number of the last batch that is known to have been written.
	written  atomic.Uint64
	lastPing numberedPing
	// credentialBytes is the part of reserved that is for the credential.
	credentialBytes int

	// The feed's lock guards the rest. Next changes them under only the read lock, so what may run beside it takes the write lock.
	groups   []*group
	main     *group   // of the subscriptions that have caught up, or nil
	behind   []*group // the groups that are not live, next to be served first
	subCount int      // the subscriptions in all groups
	loan     loan
	moves    int // counts the calls of group.replay that moved a cursor

	reserved int  // bytes held for the client
	closed   bool // Close has run; a session may end long before that

	queue       *[]queued // nil while nothing waits
	queuedBytes int
	commits     *commits
	pingDue     bool
	waking      bool           // a timer will signal the session
	signalled   bool           // Next is due to be called
	ended       *refusal.Error // why the session ended, or nil
	endedAt     event.Position // the safe cursor when the session ended

	batches   uint64               // counts the calls of Next
	past      []*Subscription      // that have ended: the latest maxEnded, and all that ended with the session
	refused   []SubscriptionRecord // of a request that was refused as a whole
	whyClosed *refusal.Error       // for the connection's record; it may differ from ended, which the reader gets
	admitted  bool                 // Open has succeeded
	forgotten bool                 // the identity was erased, so the close is not remembered
}

// Open starts a session on a stream; the empty name is that of the default one. wake
// is called when Next has something new to return. It is called from any goroutine
// and under a lock, so it must not block. Close the session after use.
func (b *Bridge) Open(ctx context.Context, streamName string, c access.Caller, peer Peer, wake func()) (_ *Session, err error) {
	defer func() { err = access.RefuseAs(c.Identity, err) }()
	f := b.Feed(streamName)
	if f == nil {
		return nil, refusal.New(refusal.Invalid, "there is no stream %.60q", streamName)
	}
	if err := b.addConnection(c.Identity); err != nil {
		return nil, err
	}
	s := &Session{feed: f, viewer: c.Viewer(), wake: wake, peer: peer, opened: b.uniqueNow()}
	f.mu.Lock()
	s.epoch, f.sessions[s] = f.position().Epoch, struct{}{}
	following := f.following()
	f.mu.Unlock()
	if !following {
		s.Close()
		return nil, ErrUnavailable
	}

	if err := s.reserveCredential(c.Memory()); err != nil {
		s.Close()
		return nil, err
	}
	lease, err := b.guard.Open(ctx, c, s)
	f.mu.Lock()
	s.lease = lease
	if err == nil && s.ended != nil {
		err = s.ended
	}
	if s.admitted = err == nil; s.admitted {
		s.logConnected()
	}
	f.mu.Unlock()
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close releases the session.
func (s *Session) Close() {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.closed {
		return
	}
	s.signalled = true // So wake is not called again.
	if s.lease != nil {
		s.lease.Close()
	}
	s.end(ErrUnavailable)
	if s.admitted {
		f.bridge.remember(s.describeClosed(), !s.forgotten)
	}
	s.release(s.reserved)
	s.loan.close()
	s.closed = true
	delete(f.sessions, s)
	delete(f.held, s)
	delete(f.awaitingCommit, s)
	f.bridge.removeConnection(s.viewer.Identity)
}

// Epoch is the stream's epoch when the session opened.
func (s *Session) Epoch() string { return s.epoch }

func (s *Session) signedIn() bool { return s.viewer.Identity != "" }

// Ping asks for a Ping item.
func (s *Session) Ping() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.pingDue = true
	s.signal()
}

// End ends the session, and drops its queued events. The first reason wins, and the reader gets it in a final Ended item.
func (s *Session) End(why *refusal.Error) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.end(why)
}

func (s *Session) end(why *refusal.Error) {
	if s.ended != nil {
		return
	}
	s.ended, s.endedAt = why, s.feed.generation.at(s.safeCursor())
	s.whyClosed = cmp.Or(s.whyClosed, why)
	for _, sub := range s.subscriptions() {
		s.drop(sub, nil)
	}
	s.signal()
}

// DropWithdrawn implements [access.Holder].
func (s *Session) DropWithdrawn() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	for _, sub := range s.subscriptions() {
		if sub.permit.Withdrawn() {
			s.drop(sub, sub.permit.Refusal())
			s.pushUnsubscribed(sub)
		}
	}
}

// pushUnsubscribed queues an Unsubscribed item ahead of the first event that is dropped for a withdrawn
// permit. A later event would move a cursor that subscriptions share past the dropped one, and
// a reader that was cut off before the notice would never learn of it.
func (s *Session) pushUnsubscribed(sub *Subscription) {
	s.push(Item{Kind: Unsubscribed, Sub: sub, Why: sub.permit.Refusal()})
	queue := *s.queue
	last := len(queue) - 1
	at := last
	for i := last - 1; i >= 0; i-- {
		if q := queue[i]; q.entry != nil && q.sub.permit.Withdrawn() {
			at = i
		} else if q.notice != nil && q.notice.Sub == sub && q.notice.Kind == Confirmed {
			break // The reader must hear that the subscription began, before it hears that it ended.
		}
	}
	*s.queue = slices.Insert(queue[:last], at, queue[last])
	s.unqueue(at+1, func(q queued) bool { return q.notice != nil && q.notice.Sub == sub })
}

func (s *Session) subscriptions() []*Subscription {
	subs := make([]*Subscription, 0, s.subCount)
	for _, g := range s.groups {
		subs = append(subs, g.subs...)
	}
	return subs
}

// drop ends a subscription. Next skips the events that are queued for it. why is nil if the whole session ends.
func (s *Session) drop(sub *Subscription, why *refusal.Error) {
	s.keepEnded(sub, why)
	sub.stats.Subscriptions--
	s.subCount--
	s.release(sub.memory())
	s.feed.subscribers.remove(sub)
	s.leavePresence(sub)
	s.lease.Release(sub.permit)
	g := sub.group
	if g.subs = without(g.subs, sub); len(g.subs) == 0 {
		s.groups = without(s.groups, g)
		g.stopCatchingUp()
		if g == s.main {
			s.main = nil
		}
	}
}

func without[T comparable](list []T, v T) []T {
	i := slices.Index(list, v)
	return slices.Delete(list, i, i+1)
}
