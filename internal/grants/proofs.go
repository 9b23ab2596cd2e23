package grants

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// proofMemory outlasts the time for which a DPoP proof is in date, with a minute
// to spare for replicas whose clocks differ.
const proofMemory = 3 * time.Minute

// proofStream leaves the replay check to JetStream's duplicate detection, which is
// atomic across replicas. One subject per identity keeps any one from filling it.
func proofStream(name, root string, replicas int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:                 name + "_PROOFS",
		Description:          "jetbridge: DPoP proofs that were used",
		Subjects:             []string{root + ".proofs.*"},
		Storage:              jetstream.FileStorage,
		Replicas:             replicas,
		MaxAge:               proofMemory,
		Duplicates:           proofMemory,
		MaxMsgs:              1_000_000,
		MaxMsgsPerSubject:    10_000,
		MaxMsgSize:           1 << 10,
		Discard:              jetstream.DiscardNew,
		DiscardNewPerSubject: true,
	}
}

// Spend reports whether this is the first use, on any replica, of a DPoP proof.
// Every error is a *port.Refusal.
func (s *Store) Spend(ctx context.Context, identity, proof string) (bool, error) {
	subject, id := subjectIn(s.proofs, digest(identity)), jetstream.WithMsgID(digest(proof))
	ack, err := s.publish(ctx, subject, nil, id, jetstream.WithRetryAttempts(0))
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		// Most bridges never see a proof, so the first one makes the stream.
		if _, err = s.ensure(ctx, s.proofs); err == nil {
			ack, err = s.publish(ctx, subject, nil, id)
		}
	}
	if err != nil {
		return false, s.refusal(s.proofs, err)
	}
	return !ack.Duplicate, nil
}
