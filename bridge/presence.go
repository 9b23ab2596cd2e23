package bridge

import (
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Presence counts the subscriptions that make an identity present on a subject. It is
// called under a feed's lock, so it must not block.
type Presence interface {
	// Join counts a subscription, or refuses it.
	Join(subject.Filter, access.Caller) *refusal.Error
	// Leave undoes a Join that succeeded.
	Leave(f subject.Filter, identity string)
}

// makesPresent is false for observers, anonymous readers, patterns and whole topics, which only watch.
// That includes a request for a whole topic whose permit is narrowed to the identity's own subject.
func (s *Session) makesPresent(sub *Subscription) bool {
	return sub.permit.Topic.Presence && !s.peer.Observer && s.signedIn() && !sub.WholeTopic() && sub.permit.Filter.OneSubject()
}

func (s *Session) joinPresence(sub *Subscription) *refusal.Error {
	if !s.makesPresent(sub) {
		return nil
	}
	return s.feed.bridge.opts.Presence.Join(sub.permit.Filter, s.lease.Caller())
}

func (s *Session) leavePresence(sub *Subscription) {
	if s.makesPresent(sub) {
		s.feed.bridge.opts.Presence.Leave(sub.permit.Filter, s.viewer.Identity)
	}
}
