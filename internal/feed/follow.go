package feed

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

// Attach implements [port.Follower].
func (f *Feed) Attach(_ context.Context, a port.Attachment) error {
	f.Lock()
	defer f.Unlock()
	if f.generation.began.IsZero() || a.Break != port.Unbroken {
		f.generation.cache.clear(0)
		f.generation.holes.waiters.notify()
		f.generation = &generation{
			began: time.Now(), epoch: a.Epoch, origin: a.Origin, from: a.From, position: a.From, last: a.Last,
			managed: a.Managed, cache: newCache(f.opts.CacheBytes, a.From), holes: holeList{checked: time.Now(), waiters: waitList{}},
			eventsByTopic: map[string]uint64{},
		}
		f.rejected.forget(func(id uint64) bool { return id > a.From }) // The log may use these ids again.
		if a.Break == port.StreamReplaced {
			f.listener.Restarted(Replaced)
		} else {
			f.listener.Restarted(RolledBack)
		}
	}
	f.generation.last = max(f.generation.last, a.Last)
	f.detached = nil
	f.signalChange()
	return nil
}

// Detach implements [port.Follower].
func (f *Feed) Detach(cause error) {
	f.Lock()
	defer f.Unlock()
	f.detached = cause
	f.signalChange()
}

// Append implements [port.Follower].
func (f *Feed) Append(p port.Page) {
	p = f.withoutRemoved(p)
	var rejected []string // the topic of each
	// Only this goroutine changes the generation and its position, so it reads them without the lock.
	g := f.generation
	entries := f.decode(g.position, p, func(m port.Message, why error) {
		topic, _ := f.opts.Catalog.Route(f.opts.Stream, m)
		rejected = append(rejected, topic.Name)
		f.rejected.add(m, why)
	})

	f.Lock()
	defer f.Unlock()
	for _, topic := range rejected {
		f.rejectedByTopic[topic]++
	}
	g.holes.blank(entries) // They may have been removed while they were decoded.
	for _, e := range entries {
		if e.Kind == Valid {
			g.eventsByTopic[e.Topic]++
		}
	}
	g.learn(p, entries)
	g.cache.append(entries, p.Through)
	g.position = p.Through
	f.listener.Appended(entries)
	f.signalChange()
}

// learn notes what a page shows about the log.
func (g *generation) learn(p port.Page, entries []*Entry) {
	g.first = max(g.first, p.First)
	g.last = max(g.last, p.Last, p.Through)
	for _, e := range entries {
		if e.IsGap() {
			g.holes.highest = max(g.holes.highest, e.ID)
		}
	}
}
