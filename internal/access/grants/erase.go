package grants

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// tombstone takes the place of an erased grant. Had the grant simply been deleted, every
// bridge would load the whole stream again, and log the grant as lost, with its identity.
type tombstone struct {
	Version int    `json:"v"`
	Op      string `json:"op"`
	// Replaces is the sequence of the grant.
	Replaces uint64 `json:"replaces"`
}

// erasedSeq returns the sequence of the grant that a message replaces, or 0 if it is not a tombstone.
func erasedSeq(body []byte) uint64 {
	var t tombstone
	if json.Unmarshal(body, &t) != nil || t.Version != literalVersion || t.Op != opErase {
		return 0
	}
	return t.Replaces
}

// EraseGrants removes the grants that were stored for an identity before the call. Its
// revocations stay. Every error is a *refusal.Error.
func (s *Store) EraseGrants(ctx context.Context, identity string) error {
	return s.erase(ctx, func(k access.Key) bool { return k.Identity == identity })
}

// EraseSubjectGrants removes every identity's grants that name nothing but erased subjects:
// those of a subject or a pattern that the filter covers. Wider grants stay, and so do grants
// of the whole topic and all revocations. Every error is a *refusal.Error.
func (s *Store) EraseSubjectGrants(ctx context.Context, erased subject.Filter) error {
	return s.erase(ctx, func(k access.Key) bool { return !k.Filter.WholeTopic() && erased.Covers(k.Filter) })
}

func (s *Store) erase(ctx context.Context, selected func(access.Key) bool) error {
	if err := s.syncForClient(ctx); err != nil {
		return err
	}
	s.mu.RLock()
	grants := s.table.Grants(selected)
	s.mu.RUnlock()
	if len(grants) == 0 {
		return nil
	}
	for _, g := range grants {
		body, _ := json.Marshal(tombstone{literalVersion, opErase, g.Seq}) // It holds no text that could fail.
		_, err := s.publish(ctx, subjectIn(s.accessConfig, subjectTokenOf(g.Key)), body, jetstream.WithExpectLastSequencePerSubject(g.Seq))
		// After a conflict, a later record has already replaced the grant.
		if err != nil && !natsio.IsConflict(err) {
			return s.refusalOfWrite(s.accessConfig, err)
		}
	}
	return s.notifyAndAwait(ctx)
}
