package bridge

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/access"
)

// Who returns [access.Caller.Who] of the session's caller.
func (s *Session) Who() string { return s.Caller().Who() }

// Caller returns the session's caller as last confirmed.
func (s *Session) Caller() access.Caller { return s.lease.Caller() }

// ReplaceCaller gives the session a new credential of the same identity. It queues
// Unsubscribed for each subscription that the new credential does not allow, and then Authenticated.
// It must not run at the same time as Subscribe. After an error, end the session.
func (s *Session) ReplaceCaller(ctx context.Context, c access.Caller) error {
	if err := s.reserveCredential(c.Memory()); err != nil {
		return err
	}
	if err := s.lease.Replace(ctx, c); err != nil {
		return err
	}
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.push(Item{Kind: Authenticated})
	return nil
}
