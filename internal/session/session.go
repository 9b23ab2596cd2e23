package session

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/feed"
	"github.com/jetbridge/jetbridge/internal/port"
)

// Session is one reader of one stream. Subscribe and Unsubscribe are for one
// goroutine at a time, and so is Next. The rest is safe for concurrent use.
type Session struct {
	stream *stream
	viewer access.Viewer
	lease  *access.Lease
	epoch  string
	wake   func()
	peer   Peer
	opened int64 // in Unix nanoseconds
	// written is the number of the last batch that is known to have been written.
	written atomic.Uint64
	// credentialBytes is the part of reserved that is for the credential.
	credentialBytes int

	// The feed's lock guards the rest.
	groups []*group
	behind []*group // the groups that are not live, next to be served first
	count  int      // of subscriptions
	loan   feed.Loan
	moves  int // counts the steps of catching up in which a cursor moved

	reserved int // bytes held for the client
	closed   bool

	queue       *[]queued // nil while nothing waits
	queuedBytes int
	pingDue     bool
	signalled   bool // Next is due to be called
	ended       *port.Refusal
	endCursor   uint64 // the safe cursor when the session ended

	batches   uint64          // counts the calls of Next
	outdated  int             // how many items of the queue are from before the stream restarted
	past      []*Subscription // that have ended
	refused   []Reading       // of a request that was refused as a whole
	cause     *port.Refusal   // why the connection ends, as it is remembered
	admitted  bool            // Open has succeeded
	forgotten bool            // the identity was erased, so the close is not remembered
}

// Open starts a session on a stream; the empty name is that of the default one. wake
// is called when Next has something new to return. It is called from any goroutine
// and under a lock, so it must not block. Close the session after use.
func (h *Hub) Open(ctx context.Context, streamName string, c access.Caller, peer Peer, wake func()) (_ *Session, err error) {
	defer func() { err = access.RefuseAs(c.Identity, err) }()
	st := h.stream(streamName)
	if st == nil {
		return nil, port.Refuse(port.Invalid, "there is no stream %.60q", streamName)
	}
	if err := h.addConnection(c.Identity); err != nil {
		return nil, err
	}
	s := &Session{stream: st, viewer: c.Viewer(), wake: wake, peer: peer, opened: h.uniqueNow()}
	st.feed.Lock()
	s.epoch, st.sessions[s] = st.feed.Position().Epoch, struct{}{}
	following := st.feed.Following()
	st.feed.Unlock()
	if !following {
		s.Close()
		return nil, feed.ErrUnavailable
	}

	if err := s.reserveCredential(c.Memory()); err != nil {
		s.Close()
		return nil, err
	}
	lease, err := h.opts.Guard.Open(ctx, c, s)
	st.feed.Lock()
	s.lease = lease
	if err == nil && s.ended != nil {
		err = s.ended
	}
	if s.admitted = err == nil; s.admitted {
		s.logConnected()
	}
	st.feed.Unlock()
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close releases the session.
func (s *Session) Close() {
	st := s.stream
	st.feed.Lock()
	defer st.feed.Unlock()
	if s.closed {
		return
	}
	s.signalled = true
	if s.lease != nil {
		s.lease.Close()
	}
	s.end(feed.ErrUnavailable)
	if s.admitted {
		st.hub.remember(s.describeClosed(), !s.forgotten)
	}
	s.release(s.reserved)
	s.loan.Close()
	s.closed = true
	delete(st.sessions, s)
	delete(st.held, s)
	st.hub.removeConnection(s.viewer.Identity)
}

// Epoch is the stream's epoch when the session opened.
func (s *Session) Epoch() string { return s.epoch }

func (s *Session) signedIn() bool { return s.viewer.Identity != "" }

// Ping asks for a Ping item.
func (s *Session) Ping() {
	s.stream.feed.Lock()
	defer s.stream.feed.Unlock()
	s.pingDue = true
	s.signal()
}

// End ends the session, and drops its queued events. The first reason wins, and is the last item.
func (s *Session) End(why *port.Refusal) {
	s.stream.feed.Lock()
	defer s.stream.feed.Unlock()
	s.end(why)
}

func (s *Session) end(why *port.Refusal) {
	if s.ended != nil {
		return
	}
	s.ended, s.endCursor = why, s.safeCursor()
	s.cause = cmp.Or(s.cause, why)
	for _, sub := range s.subscriptions() {
		s.drop(sub, nil)
	}
	s.signal()
}

// DropWithdrawn implements [access.Holder].
func (s *Session) DropWithdrawn() {
	s.stream.feed.Lock()
	defer s.stream.feed.Unlock()
	for _, sub := range s.subscriptions() {
		if sub.permit.Withdrawn() {
			s.drop(sub, sub.permit.Refusal())
			s.push(Item{Kind: Unsubscribed, Sub: sub, Why: sub.permit.Refusal()})
		}
	}
}

func (s *Session) subscriptions() []*Subscription {
	subs := make([]*Subscription, 0, s.count)
	for _, g := range s.groups {
		subs = append(subs, g.subs...)
	}
	return subs
}

// drop ends a subscription. Next skips the events that are queued for it. why is nil if the whole session ends.
func (s *Session) drop(sub *Subscription, why *port.Refusal) {
	s.keepEnded(sub, why)
	sub.stats.Subscriptions--
	s.count--
	s.release(sub.memory())
	s.stream.index.remove(sub)
	s.leave(sub)
	s.lease.Release(sub.permit)
	g := sub.group
	if g.subs = without(g.subs, sub); len(g.subs) == 0 {
		s.groups = without(s.groups, g)
		g.stopCatchingUp()
	}
}

func without[T comparable](list []T, v T) []T {
	i := slices.Index(list, v)
	return slices.Delete(list, i, i+1)
}
