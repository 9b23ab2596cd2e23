package support

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/nats/peers"
)

const (
	// readTimeout limits a bridge's read of an event, so that it can still wait for a pong, and have
	// half a second left for its answer to arrive.
	readTimeout = peers.AnswerTimeout - pongWait - time.Second/2
	// listMissingFor is how long a bridge that has gone is listed as missing.
	listMissingFor = time.Hour
)

// question goes to every bridge. It asks for a list of connections, and perhaps also about an event.
type question struct {
	List  *selection `json:"list,omitzero"`
	Event *inquiry   `json:"event,omitzero"`
}

// answer is what one bridge knows.
type answer struct {
	Connections []Connection `json:"connections,omitzero"`
	More        bool         `json:"more,omitzero"` // it has further connections to list
	Finding     finding      `json:"finding,omitzero"`
}

// IsDenied reports whether a NATS error says that bridges are not permitted to ask each other.
func IsDenied(err error) bool {
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), `"_JETBRIDGE.`) && strings.Contains(err.Error(), ".support.")
}

// Run answers the other bridges until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	if err := s.forgetRequests.Listen(ctx, s.forget); err != nil {
		return err
	}
	return s.exchange.Run(ctx)
}

// answer returns this bridge's answer to a question.
func (s *Service) answer(ctx context.Context, q question) (a answer, err error) {
	if q.Event != nil {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		if a.Finding, err = s.examine(ctx, *q.Event); err != nil {
			return a, err
		}
	}
	if q.List != nil {
		a.Connections, a.More = s.list(*q.List)
	}
	return a, nil
}

// recentlyMissing returns the missing bridges that have not been gone for long.
func recentlyMissing(missing []peers.Missing) []peers.Missing {
	return slices.DeleteFunc(append([]peers.Missing{}, missing...), func(m peers.Missing) bool {
		return !m.LastSeen.IsZero() && time.Since(m.LastSeen) > listMissingFor
	})
}

// Forget has every bridge that NATS reaches drop what it remembers of an identity.
func (s *Service) Forget(identity string) {
	s.forget(identity)
	if s.exchange.Permitted() {
		// A bridge that misses this forgets the connections within a day. It learns of the erased grants from their stream,
		// but not of those that a revocation had replaced, whose key stays stored anyway.
		_ = s.forgetRequests.Send(identity)
	}
}

func (s *Service) forget(identity string) {
	s.bridge.Forget(identity)
	s.opts.History.forget(identity)
}
