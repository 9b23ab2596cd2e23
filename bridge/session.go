package bridge

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	// batchBytes is about how much a session queues before its cursors fall behind,
	// and how much one step of catching up gathers. It is what a stalled socket holds.
	batchBytes = 32 << 10
	// noticeBytes is what anything but an event counts for.
	noticeBytes = 128
)

// session is the bridge's side of one socket. The hub's lock guards it.
type session struct {
	hub      *hub
	identity string
	epoch    string
	wake     func()

	caller      Caller
	revocations int // counts those that named the identity, to notice one during a check
	confirms    int // counts the rechecks that renewed caller, for the same purpose
	watch       *watch

	cursors []*cursor
	behind  []*cursor // those that are not live, next to be served first
	held    int       // subscriptions
	page    *page     // the last one asked of the log
	waiting bool      // for that page

	queue       *[]queued // nil while nothing waits
	queuedBytes int
	pingDue     bool
	ended       *port.Refusal
	signalled   bool // Next is due to be called
}

// queued is an event for a subscription, or a notice.
type queued struct {
	sub    *subscription
	event  *entry
	notice *port.Item
}

// queues are pooled so that an idle session has none.
var queues = sync.Pool{New: func() any { return new([]queued) }}

func (h *hub) Open(ctx context.Context, c port.Caller, wake func()) (port.Session, error) {
	s := &session{hub: h, identity: c.Identity, caller: Caller(c), wake: wake}
	if err := h.register(s); err != nil {
		return nil, err
	}
	// Only now can a revocation find the session, so the caller is confirmed after it.
	if err := s.startWatch(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (h *hub) register(s *session) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.detached != nil:
		return errUnavailable
	case len(h.sessions) >= h.opts.MaxConnections:
		return port.Refuse(port.Full, "limits.max_connections (%d) is reached", h.opts.MaxConnections)
	case len(h.byName[s.identity]) >= h.opts.MaxConnectionsPerIdentity:
		return port.Refuse(port.Full, "limits.max_connections_per_identity (%d) is reached", h.opts.MaxConnectionsPerIdentity)
	}
	s.epoch = h.history.epoch
	h.sessions[s] = struct{}{}
	if s.identity != "" {
		if h.byName[s.identity] == nil {
			h.byName[s.identity] = map[*session]struct{}{}
		}
		h.byName[s.identity][s] = struct{}{}
	}
	return nil
}

func (s *session) Close() {
	h := s.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	s.signalled = true
	s.end(errUnavailable)
	delete(h.sessions, s)
	if delete(h.byName[s.identity], s); len(h.byName[s.identity]) == 0 {
		delete(h.byName, s.identity)
	}
}

func (s *session) Epoch() string { return s.epoch }

func (s *session) Send(label *port.Label, frame []byte) bool {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if label != nil && s.find(label) == nil {
		return false
	}
	s.push(port.Item{Kind: port.Frame, Bytes: frame})
	return true
}

func (s *session) Ping() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.pingDue = true
	s.signal()
}

func (s *session) End(why *port.Refusal) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.end(why)
}

func (s *session) end(why *port.Refusal) {
	if s.ended != nil {
		return
	}
	s.ended = why
	s.watch.stop()
	for _, sub := range s.subscriptions() {
		s.drop(sub)
	}
	s.signal()
}

func (s *session) subscriptions() []*subscription {
	subs := make([]*subscription, 0, s.held)
	for _, c := range s.cursors {
		subs = append(subs, c.subs...)
	}
	return subs
}

func (s *session) find(label *port.Label) *subscription {
	for _, c := range s.cursors {
		for _, sub := range c.subs {
			if sub.label == label {
				return sub
			}
		}
	}
	return nil
}

// drop ends a subscription. Next skips the events that are queued for it.
func (s *session) drop(sub *subscription) {
	sub.ended = true
	s.held--
	s.hub.stats.Subscriptions--
	s.hub.index.remove(sub)
	c := sub.cursor
	if c.subs = without(c.subs, sub); len(c.subs) == 0 {
		s.cursors = without(s.cursors, c)
		c.leaveBehind()
	}
}

func without[T comparable](list []T, v T) []T {
	i := slices.Index(list, v)
	return slices.Delete(list, i, i+1)
}

func (s *session) push(notice port.Item) {
	if s.ended == nil {
		s.enqueue(queued{notice: &notice}, noticeBytes+len(notice.Bytes))
	}
}

func (s *session) enqueue(q queued, size int) {
	if s.queue == nil {
		s.queue = queues.Get().(*[]queued)
		s.signal()
	}
	*s.queue = append(*s.queue, q)
	s.queuedBytes += size
}

func (s *session) signal() {
	if !s.signalled {
		s.signalled = true
		s.wake()
	}
}

func (s *session) Next(items []port.Item) (_ []port.Item, more bool) {
	h := s.hub
	b := batch{items: items}

	h.mu.Lock()
	oldest := s.drain(&b)
	if s.ended != nil {
		// No ping now: its cursor would pass the events that were just dropped.
		b.add(port.Item{Kind: port.Ended, Why: s.ended})
	} else {
		more = s.catchUp(&b)
		if s.pingDue {
			s.pingDue = false
			b.add(port.Item{Kind: port.Ping, ID: s.delivered()})
		}
	}
	s.signalled = more
	h.mu.Unlock()

	if oldest != nil && h.hooks.Lag != nil {
		h.hooks.Lag(time.Since(oldest.Stored))
	}
	return b.items, more
}

// drain moves the whole queue into the batch, and returns its first event.
func (s *session) drain(b *batch) (oldest *entry) {
	if s.queue == nil {
		return nil
	}
	for _, q := range *s.queue {
		switch {
		case q.notice != nil:
			b.items = append(b.items, *q.notice)
		case !q.sub.ended:
			b.items = append(b.items, port.Item{Kind: port.Delivered, Label: q.sub.label, Event: &q.event.Event})
			s.hub.stats.EventsOut++
			if oldest == nil {
				oldest = q.event
			}
		}
	}
	clear(*s.queue)
	*s.queue = (*s.queue)[:0]
	queues.Put(s.queue)
	s.queue, s.queuedBytes = nil, 0
	return oldest
}

// delivered is the id up to which every subscription is served, once the queue is empty.
func (s *session) delivered() uint64 {
	id := s.hub.position
	for _, c := range s.behind {
		id = min(id, c.at)
	}
	return id
}
