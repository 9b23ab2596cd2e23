package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

// Attach implements [Follower].
func (f *Feed) Attach(_ context.Context, a Attachment) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.generation.began.IsZero() || a.Break != Unbroken {
		f.generation.cache.clear(0) // A cursor may keep the old generation in memory.
		f.generation.erased.waiters.notify()
		f.generation = &generation{
			number: f.generation.number + 1, began: time.Now(), epoch: a.Epoch, origin: a.Origin, from: a.From, position: a.From, first: a.First, last: a.Last,
			started: a.From == a.Last, managed: a.Managed, cache: newCache(f.cacheBytes, a.From), proofs: newProofTable(f.cacheBytes),
			erased: erasures{checkedAt: time.Now(), waiters: waitList{}}, eventsByTopic: map[string]uint64{},
		}
		f.generation.noteMessage(a.Newest)
		f.rejected.reset() // The log may have used any of their ids again.
		if a.Break == StreamReplaced {
			f.restartSessions(CauseReplaced)
		} else { // A rollback, or the first Attach, when there is no subscription to tell.
			f.restartSessions(CauseRolledBack)
		}
	}
	f.generation.last = max(f.generation.last, a.Last)
	f.detached = nil
	f.signalChange()
	return nil
}

// Detach implements [Follower].
func (f *Feed) Detach(cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.detached = cause
	f.signalChange()
}

// Append implements [Follower].
func (f *Feed) Append(p Page) {
	// Only this goroutine changes the generation and its position, so it reads them without the lock.
	g := f.generation
	if p = g.unfinished.complete(g.position, p); p.Through == g.position {
		return
	}
	arrived := p.Messages // Even those that were removed since give proofs.
	p = f.withoutRemoved(p)
	var rejected []string // the topic of each
	entries := f.decode(g.position, p, func(m event.Message, why error) {
		topic, _ := f.bridge.catalog.Route(f.name, m)
		rejected = append(rejected, topic.Name)
		f.rejected.add(m, why)
	})

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, topic := range rejected {
		f.rejectedByTopic[topic]++
	}
	g.holes.clearRemoved(entries) // They may have been removed while they were decoded.
	for _, e := range entries {
		if e.kind == eventEntry {
			g.eventsByTopic[e.Topic]++
		}
	}
	for i := range arrived {
		g.noteMessage(event.ProofOf(arrived[i].ID, arrived[i].Stored))
	}
	g.noteMessage(p.Newest) // The page may end in a gap, and a proof must reach the position.
	g.learn(p, entries)
	g.cache.append(entries, p.Through)
	g.position, g.started = p.Through, true
	f.fanOut(entries)
	f.signalChange()
}

// learn notes what a page shows of the log's first and last ids, and of its highest removed id.
func (g *generation) learn(p Page, entries []*entry) {
	g.first = max(g.first, p.First)
	g.last = max(g.last, p.Last, p.Through)
	for _, e := range entries {
		if e.isGap() {
			g.holes.highest = max(g.holes.highest, e.ID)
		}
	}
}
