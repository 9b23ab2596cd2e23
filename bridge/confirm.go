package bridge

import "sync/atomic"

// A write that succeeds has only reached a buffer. A transport with pings that are answered
// learns more: the answer shows that the client has read all that came before the ping.

// probe is a session's latest ping.
type probe struct {
	// sent is its number, which is 0 before the first. The feed's lock guards it.
	sent uint64
	// answered is the number in the client's latest answer.
	answered atomic.Uint64
}

// Probe returns the number for a ping that follows every event that Next has returned.
// Call it between two calls of Next.
func (s *Session) Probe() uint64 {
	s.feed.mu.RLock() // As in Next, anything else that touches the session takes the write lock.
	defer s.feed.mu.RUnlock()
	mark := func(subs []*Subscription) {
		for _, sub := range subs {
			p := &sub.progress
			p.confirmed, p.probed = s.confirmed(p), p.last
		}
	}
	for _, g := range s.groups {
		mark(g.subs)
	}
	mark(s.past)
	s.probe.sent++
	return s.probe.sent
}

// Answered reports that the client has answered the ping with a number from [Session.Probe].
func (s *Session) Answered(number uint64) { s.probe.answered.Store(number) }

// confirmed returns the id of a subscription's last event that the client is known to have read.
func (s *Session) confirmed(p *progress) uint64 {
	if s.probe.answered.Load() == s.probe.sent {
		return p.probed
	}
	return p.confirmed
}
