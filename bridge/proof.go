package bridge

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/event"
)

// A stream that is restored from a copy, or loses writes in a power cut, keeps its epoch and
// uses ids again. So a cursor may come with a proof, which names a message at or after it by
// id and time. If the stream has another message under that id, the cursor means nothing.

const (
	// cacheBytesPerProof sizes the table of proofs, which takes a 64th as much as the cache.
	cacheBytesPerProof = 1 << 10
	// maxProofReads bounds the reads of the log for proofs that the table lacks.
	maxProofReads = 16
)

// proofTable has the proofs of the newest messages, so that most resumes need no read of
// the log. A message's slot follows from its id. The feed's lock guards it.
type proofTable []event.Proof

func newProofTable(cacheBytes int64) proofTable {
	return make(proofTable, 1+cacheBytes/cacheBytesPerProof)
}

func (t proofTable) add(p event.Proof) {
	if slot := &t[p.ID%uint64(len(t))]; p.ID >= slot.ID {
		*slot = p
	}
}

func (t proofTable) find(id uint64) (_ event.Proof, found bool) {
	p := t[id%uint64(len(t))]
	return p, p.ID == id
}

// noteMessage records the proof of a message that the generation has, or had.
func (g *generation) noteMessage(p event.Proof) {
	if g.proofs.add(p); p.ID > g.newest.ID {
		g.newest = p
	}
}

// proofCheck is the result of comparing a proof with the stream.
type proofCheck uint8

const (
	proofHolds        proofCheck = iota
	proofContradicted            // the stream has another message under that id
	proofRemoved                 // the message was removed, so a rollback cannot be ruled out
)

// checkProof compares a proof with the stream, whose bounds must reach the proof's id. The zero proof holds.
func (f *Feed) checkProof(ctx context.Context, g *generation, b Bounds, p event.Proof) (proofCheck, error) {
	if p.IsZero() || p == b.Newest {
		return proofHolds, nil
	}
	f.mu.Lock()
	actual, found := g.proofs.find(p.ID)
	f.mu.Unlock()
	if !found && p.ID >= b.First {
		var err error
		if actual, err = f.readProof(ctx, g, p.ID); err != nil {
			return 0, ErrUnavailable
		}
	}
	switch {
	case actual.ID != p.ID:
		return proofRemoved, nil
	case actual != p:
		return proofContradicted, nil
	}
	return proofHolds, nil
}

// readProof returns the proof of a message in the log, or the zero proof if it was removed.
func (f *Feed) readProof(ctx context.Context, g *generation, id uint64) (event.Proof, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	if err := f.proofReads.Acquire(ctx, 1); err != nil {
		return event.Proof{}, err
	}
	defer f.proofReads.Release(1)
	page, err := f.log.Read(ctx, id-1, id)
	if err != nil || len(page.Messages) == 0 {
		return event.Proof{}, err
	}
	p := event.ProofOf(id, page.Messages[0].Stored)
	f.mu.Lock()
	defer f.mu.Unlock()
	g.proofs.add(p)
	return p, nil
}
