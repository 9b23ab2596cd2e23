package bridge

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"
)

// Connections ranges over the open and the remembered connections of an identity, or of all
// if it is empty. It starts with the newest that was opened no later than from, unless that is
// zero. It takes a feed's lock only briefly, so each connection is described at a slightly later time.
func (b *Bridge) Connections(identity string, from time.Time) iter.Seq[*Connection] {
	type candidate struct { // It has either open or closed.
		opened int64
		open   *Session
		closed *Connection
	}
	return func(yield func(*Connection) bool) {
		var candidates []candidate
		for _, s := range b.sessionsOf(identity) {
			candidates = append(candidates, candidate{opened: s.opened, open: s})
		}
		// The closed ones come second, so that one that closes meanwhile is found twice and not missed.
		for _, c := range b.closed.of(identity) {
			candidates = append(candidates, candidate{opened: c.Opened.UnixNano(), closed: c})
		}
		candidates = slices.DeleteFunc(candidates, func(e candidate) bool { return !from.IsZero() && e.opened > from.UnixNano() })
		slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.opened, a.opened) })
		for _, e := range slices.CompactFunc(candidates, func(a, b candidate) bool { return a.opened == b.opened }) {
			c := e.closed
			if c == nil {
				c = e.open.snapshot()
			}
			if c != nil && !yield(c) {
				return
			}
		}
	}
}

// sessionsOf returns the open sessions of an identity, or all if it is empty.
func (b *Bridge) sessionsOf(identity string) (all []*Session) {
	for _, f := range b.feeds {
		f.mu.Lock()
		all = slices.AppendSeq(slices.Grow(all, len(f.sessions)), maps.Keys(f.sessions))
		f.mu.Unlock()
	}
	return slices.DeleteFunc(all, func(s *Session) bool { return identity != "" && s.viewer.Identity != identity })
}

// snapshot describes the session as it is now. It returns nil if the session has closed and
// is not to be remembered. The caller does not hold the lock.
func (s *Session) snapshot() *Connection {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	switch {
	case s.closed && s.forgotten:
		return nil
	case s.closed:
		return s.describeClosed()
	}
	c := s.describe()
	c.Subscriptions = s.records()
	return c
}

// Generation returns the number of a stream's generation. A new one begins when the stream is first followed, replaced or rolled back.
// Ids of different generations cannot be compared.
func (b *Bridge) Generation(stream string) int {
	f := b.Feed(stream)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.generation.number
}

// Forgotten returns the time up to which an identity's past may be incomplete. [Bridge.Connections] has
// every connection and subscription that ended later.
func (b *Bridge) Forgotten(identity string) time.Time {
	return time.Unix(0, b.closed.forgottenOf(identity).Load())
}

// Ping pings an identity's connections, except observers and those whose transport has no pong.
func (b *Bridge) Ping(identity string) {
	for _, s := range b.sessionsOf(identity) {
		if s.peer.Answers() && !s.peer.Observer {
			s.Ping()
		}
	}
}

// Forget drops what is remembered of an identity, and will not remember the connections that it has now.
func (b *Bridge) Forget(identity string) {
	if identity == "" {
		return
	}
	for _, s := range b.sessionsOf(identity) {
		s.feed.mu.Lock()
		s.forgotten = true
		s.feed.mu.Unlock()
	}
	b.closed.forget(identity)
}
