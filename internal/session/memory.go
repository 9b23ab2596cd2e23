package session

import "github.com/jetbridge/jetbridge/internal/port"

const (
	defaultMaxClientBytes = 64 << 20
	// ownBytes is what a session may hold without drawing on the limit that all share.
	// So clients that use that limit up do not lock out the ordinary ones.
	ownBytes = 16 << 10
	// subscriptionBytes is what a subscription takes beside its text.
	subscriptionBytes = 256
)

// memory is what the subscription counts for while the session holds it.
func (sub *Subscription) memory() int {
	return subscriptionBytes + len(sub.Name) + len(sub.Topic) + len(sub.Subject)
}

// Reserve counts n bytes that the transport holds for the client, or refuses them.
// Close releases what is still reserved.
func (s *Session) Reserve(n int) error {
	s.stream.feed.Lock()
	defer s.stream.feed.Unlock()
	if why := s.reserve(n); why != nil {
		return why
	}
	return nil
}

// Release gives back bytes that were reserved.
func (s *Session) Release(n int) {
	s.stream.feed.Lock()
	defer s.stream.feed.Unlock()
	s.release(n)
}

// reserve changes what the session holds by n, which may be negative. The caller holds the feed's lock.
func (s *Session) reserve(n int) *port.Refusal {
	if s.closed {
		return nil
	}
	h := s.stream.hub
	if shared := int64(max(s.reserved+n, ownBytes) - max(s.reserved, ownBytes)); shared != 0 {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.clientBytes+shared > h.opts.MaxClientBytes {
			return port.Refuse(port.Full, "limits.max_client_bytes (%d) is reached", h.opts.MaxClientBytes)
		}
		h.clientBytes += shared
	}
	s.reserved += n
	return nil
}

func (s *Session) release(n int) { _ = s.reserve(-n) } // A decrease is never refused.

// reserveCredential counts a credential of n bytes in place of the session's last one.
func (s *Session) reserveCredential(n int) error {
	if err := s.Reserve(n - s.credentialBytes); err != nil {
		return err
	}
	s.credentialBytes = n
	return nil
}
