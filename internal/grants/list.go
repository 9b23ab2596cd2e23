package grants

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/access"
)

// List returns an identity's grants and revocations, with all that any bridge stored before the call.
func (s *Store) List(ctx context.Context, identity string) ([]access.Listed, error) {
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.table.List(identity), nil
}
