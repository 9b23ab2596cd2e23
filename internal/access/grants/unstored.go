package grants

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// A revocation is unstored if the stream lost it, or refused it (as when it is full). Every
// bridge that knows of one applies it, tries to store it after each poll, and announces it
// to the other bridges for as long as that fails. An announcement is a notification
// whose body is the record.

const (
	// maxUnstored limits the refused revocations that a bridge holds.
	maxUnstored = 10_000
	// A bridge announces up to maxAnnounced revocations in each announceEvery.
	maxAnnounced  = 1000
	announceEvery = time.Second
)

// The causes for which revocations are unstored.
const (
	causeStorageFull = "storage_full"
	causeStreamFull  = "stream_full"
	causeOther       = "other"
)

func causeOf(err error) string {
	switch {
	case natsio.IsOutOfStorage(err):
		return causeStorageFull
	case natsio.IsFull(err):
		return causeStreamFull
	}
	return causeOther
}

// Unstored counts the revocations that apply but are not stored, by the cause of the last
// failed write. Every cause is present.
func (s *Store) Unstored() map[string]int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	counts := map[string]int{causeStorageFull: 0, causeStreamFull: 0, causeOther: 0}
	counts[causeOf(s.lastWriteError)] = s.table.CountUnstored()
	return counts
}

// applyRefused applies a revocation that JetStream refused, here and on the other
// bridges. It returns the refusal for the client, which must still repeat its request.
func (s *Store) applyRefused(ctx context.Context, r access.Record, cause error) error {
	why := s.refusalOfWrite(s.accessConfig, cause)
	r.Restored = true
	s.mu.Lock()
	s.lastWriteError = cause
	s.mu.Unlock()
	s.queueUnstored(r)
	s.announce(r)
	if s.syncForClient(ctx) != nil {
		return why
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.table.Knows(r) {
		return why
	}
	return refusal.New(why.Code, "%s; the running bridges apply the revocation meanwhile, but would forget it if all stopped", why.Reason)
}

func (s *Store) announce(r access.Record) {
	body, _ := encode(r)                    // It cannot fail, as the record has been encoded or decoded before.
	_ = s.nc.Publish(s.notifySubject, body) // If this is lost, it is repeated.
}

// notified handles a notification from any bridge.
func (s *Store) notified(body []byte) {
	if r, err := decode(body); err == nil && r.Revokes {
		s.queueUnstored(r)
	}
	s.pollSoon()
}

// queueUnstored queues an unstored revocation for the next poll.
func (s *Store) queueUnstored(r access.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queued) < maxUnstored && !s.table.Knows(r) {
		s.queued = append(s.queued, r)
	}
}

// applyUnstored adds the revocations that were queued before the last poll began. If that poll
// failed, the table may yet read an older grant, take it for a later one, and drop a revocation.
// So the revocations stay queued until a poll succeeds, and are then added again.
func (f *follower) applyUnstored(queued []access.Record, caughtUp bool) {
	if len(queued) == 0 {
		return
	}
	var revoked []access.Key
	room := maxUnstored - f.table.CountUnstored()
	f.mu.Lock()
	for _, r := range queued {
		if len(revoked) < room && f.table.AddUnstored(r, time.Now()) {
			revoked = append(revoked, r.Key)
		}
	}
	if caughtUp {
		f.queued = slices.Delete(f.queued, 0, len(queued))
	}
	f.mu.Unlock()
	f.enforce(revoked)
}

// writeBack stores the unstored revocations, so that they outlive this process and reach
// the bridges that lack them. It stops in time for the next poll.
func (f *follower) writeBack(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pollEvery/2)
	defer cancel()
	for r := range f.table.Unstored {
		body, _ := encode(r) // It cannot fail, as the record has been encoded or decoded before.
		// The write must not replace a record that another bridge has stored since the last poll.
		// The subject's last known message is a record, or else a tombstone or an unreadable one.
		subjectToken := subjectTokenOf(r.Key)
		seq, _ := f.table.Latest(r.Key)
		_, err := f.publish(ctx, subjectIn(f.accessConfig, subjectToken), body, jetstream.WithExpectLastSequencePerSubject(max(seq, f.nonRecords[subjectToken].seq)))
		switch {
		case err == nil:
			f.pollSoon()
		case ctx.Err() != nil:
			return
		case !natsio.IsConflict(err):
			f.writeBackFailed(err)
			return
		}
	}
}

func (f *follower) writeBackFailed(err error) {
	f.mu.Lock()
	f.lastWriteError = err
	f.mu.Unlock()
	f.writeFailures.Do(func() {
		f.log.Error("cannot store some revocations; they apply, but would be forgotten if every bridge stopped", "stream", f.accessConfig.Name, "cause", causeOf(err), "error", err)
	})
	if time.Since(f.announcedAt) < announceEvery {
		return
	}
	f.announcedAt = time.Now()
	announced := 0
	for r := range f.table.Unstored { // The order is random, so each has its turn.
		if f.announce(r); announced == maxAnnounced-1 {
			return
		}
		announced++
	}
}
