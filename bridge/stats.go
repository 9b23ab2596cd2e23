package bridge

import (
	"maps"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// Stats are the bridge's gauges, and its counters since it started.
type Stats struct {
	Position      event.Position // how far the bridge has followed the stream
	Connections   int
	Subscriptions int
	CatchingUp    int // groups of subscriptions that are behind, and not live
	CacheBytes    int64
	ClientBytes   int64 // what counts towards the limit on the memory held for clients
	PongTimeouts  uint64
	SavedBytes    uint64 // what compression kept off the network
	EventsIn      uint64
	EventsOut     uint64
	Rejected      uint64
	LogReads      uint64            // pages fetched from the stream
	Truncated     map[string]uint64 // by cause; every cause is present
	Refusals      map[refusal.Code]uint64
}

// TopicStats are a topic's gauge, and its counters since the bridge started.
type TopicStats struct {
	Subscriptions                                      int
	EventsIn, EventsOut, Rejected, Truncated, Refusals uint64
}

// CountRefusal records that a caller was turned away.
func (b *Bridge) CountRefusal(code refusal.Code) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refusals[code]++
}

// CountPongTimeout records that a socket was closed because it did not answer pings.
func (b *Bridge) CountPongTimeout() { b.pongTimeouts.Add(1) }

// CountSaved records bytes that compression kept off the network.
func (b *Bridge) CountSaved(bytes int) { b.savedBytes.Add(uint64(bytes)) }

// Stats adds up the figures of all streams. The position is that of the default one.
func (b *Bridge) Stats() Stats {
	b.mu.Lock()
	total := Stats{Connections: b.connections, Refusals: maps.Clone(b.refusals), Truncated: map[string]uint64{}}
	total.ClientBytes, total.PongTimeouts, total.SavedBytes = b.clientBytes, b.pongTimeouts.Load(), b.savedBytes.Load()
	b.mu.Unlock()
	for i, f := range b.feeds {
		s := f.Stats()
		if i == 0 {
			total.Position = s.Position
		}
		total.CacheBytes += s.CacheBytes
		total.LogReads += s.LogReads

		f.mu.Lock()
		total.CatchingUp += int(f.catchingUp.Load())
		for name, topic := range f.topics {
			total.Subscriptions += topic.Subscriptions
			total.EventsIn += topic.EventsIn
			total.EventsOut += topic.EventsOut
			total.Rejected += f.rejectedByTopic[name]
		}
		for _, cause := range Causes {
			total.Truncated[string(cause)] += f.truncated[cause]
		}
		f.mu.Unlock()
	}
	return total
}

// countRefusal counts a refused subscription, if its topic is on the stream. The caller holds the lock.
func (f *Feed) countRefusal(topic string) {
	if stats := f.topics[topic]; stats != nil {
		stats.Refusals++
	}
}

// TopicStats returns the figures of every topic.
func (b *Bridge) TopicStats() map[string]TopicStats {
	all := map[string]TopicStats{}
	for _, f := range b.feeds {
		f.mu.Lock()
		for topic, counted := range f.topics {
			stats := *counted
			stats.Rejected = f.rejectedByTopic[topic]
			all[topic] = stats
		}
		f.mu.Unlock()
	}
	return all
}
