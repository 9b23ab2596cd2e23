package grants

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

// proofMemory outlasts the time for which a DPoP proof is valid, with a minute
// to spare for bridges whose clocks differ.
const proofMemory = 3 * time.Minute

// proofStream leaves the replay check to JetStream's duplicate detection, which is
// atomic across bridges. Each identity has its own subject, whose limit keeps that
// identity from filling the stream.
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

// Spend reports whether this is the first use, on any bridge, of a DPoP proof.
// Every error is a *refusal.Error.
func (s *Store) Spend(ctx context.Context, identity, proof string) (bool, error) {
	first, err := s.spend(ctx, identity, proof)
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		// Most bridges never see a proof, so the stream is created only when one arrives.
		if _, err = s.ensure(ctx, s.proofsConfig); err == nil {
			first, err = s.spend(ctx, identity, proof)
		}
	}
	if err != nil {
		return false, s.refusalOfWrite(s.proofsConfig, err)
	}
	return first, nil
}

func (s *Store) spend(ctx context.Context, identity, proof string) (first bool, _ error) {
	info, err := s.proofsIO.RecentInfo(ctx)
	if err != nil {
		return false, err
	}
	ack, err := s.publish(ctx, subjectIn(s.proofsConfig, digest(identity)), nil, jetstream.WithMsgID(digest(proof)))
	if err != nil || ack.Duplicate {
		return false, err
	}
	if info.Config.Duplicates >= proofMemory {
		return true, nil
	}
	// The server limits the duplicate window, and would forget the proof while it is still
	// valid. So the proof also takes a subject of its own, which it holds until it expires.
	_, err = s.publish(ctx, subjectIn(s.proofsConfig, "used-"+digest(proof)), nil, jetstream.WithExpectLastSequencePerSubject(0))
	if natsio.IsConflict(err) {
		return false, nil
	}
	return err == nil, err
}
