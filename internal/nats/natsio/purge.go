package natsio

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// Purge removes the messages of a NATS subject or pattern whose sequence is below a given one.
// An empty subject stands for all.
func (s *Stream) Purge(ctx context.Context, subject string, below uint64) error {
	if below <= 1 {
		return nil // To the server, 0 means everything.
	}
	stream, _, err := s.lookUp(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(below))
}
