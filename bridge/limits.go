package bridge

import (
	"github.com/jetbridge/jetbridge/internal/refusal"
)

const (
	// ownBytes is what a session may hold without drawing on the limit that all share.
	// So clients that use that limit up do not lock out the ordinary ones.
	ownBytes = 16 << 10
	// subscriptionBytes is what a subscription takes beside its text.
	subscriptionBytes = 256
)

// memory is the number of bytes that a session reserves for the subscription.
func (sub *Subscription) memory() int {
	return subscriptionBytes + len(sub.Name) + len(sub.Topic) + len(sub.Subject)
}

// Reserve counts n bytes that the transport holds for the client, or refuses them.
// Close releases what is still reserved.
func (s *Session) Reserve(n int) error {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if why := s.reserve(n); why != nil {
		return why
	}
	return nil
}

// Release gives back bytes that were reserved.
func (s *Session) Release(n int) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.release(n)
}

// reserve changes what the session holds by n, which may be negative. The caller holds the feed's lock.
func (s *Session) reserve(n int) *refusal.Error {
	if s.closed {
		return nil
	}
	if why := s.feed.bridge.addClientBytes(max(s.reserved+n, ownBytes) - max(s.reserved, ownBytes)); why != nil {
		return why
	}
	s.reserved += n
	return nil
}

// addClientBytes changes the bytes that count towards the limit of all clients together. n may be negative.
func (b *Bridge) addClientBytes(n int) *refusal.Error {
	if n == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.clientBytes+int64(n) > b.opts.MaxClientBytes {
		return refusal.New(refusal.Full, "limits.max_client_bytes (%d) is reached", b.opts.MaxClientBytes)
	}
	b.clientBytes += int64(n)
	return nil
}

// WhileReserving counts n bytes for a client that has no session yet, for as long as wait runs. It may refuse instead.
func (b *Bridge) WhileReserving(n int, wait func() (Caller, error)) (Caller, error) {
	n = max(n-ownBytes, 0)
	if why := b.addClientBytes(n); why != nil {
		return Caller{}, why
	}
	defer b.addClientBytes(-n) //nolint:errcheck // A decrease is never refused.
	return wait()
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

// addConnection refuses a connection that would pass a limit.
func (b *Bridge) addConnection(identity string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.connections >= b.opts.MaxConnections:
		return refusal.New(refusal.Full, "limits.max_connections (%d) is reached", b.opts.MaxConnections)
	case b.byIdentity[identity] >= b.opts.MaxConnectionsPerIdentity:
		return refusal.New(refusal.Full, "limits.max_connections_per_identity (%d) is reached", b.opts.MaxConnectionsPerIdentity)
	}
	b.connections++
	if identity != "" {
		b.byIdentity[identity]++
	}
	return nil
}

func (b *Bridge) removeConnection(identity string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.connections--
	if b.byIdentity[identity]--; b.byIdentity[identity] <= 0 {
		delete(b.byIdentity, identity)
	}
}
