package session

import "github.com/jetbridge/jetbridge/internal/port"

// newTopicStats returns the figures of a stream's topics, at zero.
func (h *Hub) newTopicStats(stream string) map[string]*port.TopicStats {
	stats := map[string]*port.TopicStats{}
	for _, topic := range h.opts.Catalog.Spec(stream).Topics {
		stats[topic] = new(port.TopicStats)
	}
	return stats
}

// countRefusal counts a refused subscription, if its topic is on the stream. The caller holds the lock.
func (st *stream) countRefusal(topic string) {
	if stats := st.topics[topic]; stats != nil {
		stats.Refusals++
	}
}

// TopicStats returns the figures of every topic.
func (h *Hub) TopicStats() map[string]port.TopicStats {
	all := map[string]port.TopicStats{}
	for _, st := range h.streams {
		st.feed.Lock()
		for topic, counted := range st.topics {
			stats := *counted
			stats.Rejected = st.feed.RejectedOf(topic)
			all[topic] = stats
		}
		st.feed.Unlock()
	}
	return all
}
