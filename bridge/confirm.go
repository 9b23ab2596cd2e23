package bridge

import "sync/atomic"

// A write that succeeds has only reached a buffer. A WebSocket's pong shows more: that the
// client has read all that came before the ping.

// numberedPing is a session's latest ping.
type numberedPing struct {
	// sent is its number, which is 0 before the first. The feed's lock guards it.
	sent uint64
	// answered is the number in the client's latest answer.
	answered atomic.Uint64
}

// NumberPing returns the number for a ping that follows every event that Next has returned.
// Call it between two calls of Next.
func (s *Session) NumberPing() uint64 {
	s.feed.mu.RLock() // As in Next, anything else that touches the session takes the write lock.
	defer s.feed.mu.RUnlock()
	note := func(subs []*Subscription) {
		for _, sub := range subs {
			p := &sub.progress
			p.confirmed, p.pinged = s.confirmed(p), p.last
		}
	}
	for _, g := range s.groups {
		note(g.subs)
	}
	note(s.past)
	s.lastPing.sent++
	return s.lastPing.sent
}

// Answered reports that the client has answered the ping with a number from [Session.NumberPing].
func (s *Session) Answered(number uint64) { s.lastPing.answered.Store(number) }

// confirmed returns the id of a subscription's last event that the client is known to have read.
func (s *Session) confirmed(p *progress) uint64 {
	if s.lastPing.answered.Load() == s.lastPing.sent {
		return p.pinged
	}
	return p.confirmed
}
