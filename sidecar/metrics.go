package sidecar

import (
	"github.com/jetbridge/jetbridge/internal/web/metrics"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// reportBridge reports the figures of the whole bridge, of each stream and of each topic.
func (a *assembly) reportBridge(m metrics.Scrape) {
	s := a.bridge.Stats()
	m.With("version", a.opts.Version).Gauge("jetbridge_build_info", "Always 1; the label holds the version.", 1)
	m.Bool("jetbridge_ready", "1 while /readyz answers 200.", a.ready() == nil)
	m.Gauge("jetbridge_position", "The id up to which the bridge has followed the default stream.", float64(s.Position.ID))
	m.Gauge("jetbridge_connections", "Open connections, WebSocket and SSE.", float64(s.Connections))
	m.Gauge("jetbridge_subscriptions", "Subscriptions on the open connections.", float64(s.Subscriptions))
	m.Gauge("jetbridge_catching_up", "Groups of subscriptions that are replaying or slow. A connection may have several.", float64(s.CatchingUp))
	m.Gauge("jetbridge_cache_bytes", "Memory held by recent events.", float64(s.CacheBytes))
	m.Gauge("jetbridge_client_bytes", "Memory that counts towards limits.max_client_bytes.", float64(s.ClientBytes))
	m.Counter("jetbridge_pong_timeouts_total", "Sockets closed because they answered no ping within limits.pong_timeout.", s.PongTimeouts)
	m.Counter("jetbridge_compression_saved_bytes_total", "Bytes that permessage-deflate kept off the network.", s.SavedBytes)
	m.Counter("jetbridge_events_in_total", "Valid events read from the stream as they arrived.", s.EventsIn)
	m.Counter("jetbridge_events_out_total", "Events handed to connections, live and on replay.", s.EventsOut)
	m.Counter("jetbridge_rejected_total", "Messages that broke a rule and reached nobody.", s.Rejected)
	m.Counter("jetbridge_log_reads_total", "Pages fetched from the stream for readers beyond the cache.", s.LogReads)
	for cause, n := range s.Truncated {
		m.With("cause", cause).Counter("jetbridge_truncated_total", "Times that a subscriber was told truncated.", n)
	}
	// Every code is reported from zero, as increase() cannot see a series' first step.
	for code := range wire.Outcomes {
		m.With("reason", string(code)).Counter("jetbridge_refusals_total", "Sockets, subscriptions and requests turned away.", s.Refusals[code])
	}
	for _, stream := range a.streams {
		m, feed := m.With("stream", stream.Name), a.bridge.Feed(stream.Name)
		m.Bool("jetbridge_stream_ready", "1 while the bridge follows the stream.", feed.Ready() == nil)
		m.Gauge("jetbridge_stream_position", "The id up to which the bridge has followed the stream.", float64(feed.Stats().Position.ID))
		index := stream.log.IndexStats()
		m.Gauge("jetbridge_index_position", "The id up to which the stream's subjects are indexed, or 0.", float64(index.Through))
		m.Counter("jetbridge_index_reads_total", "Pages of one subject that were read with the index's help.", index.Reads)
	}
	// The settings name the topics, so the series are bounded.
	for topic, s := range a.bridge.TopicStats() {
		m := m.With("topic", topic)
		m.Gauge("jetbridge_topic_subscriptions", "Open subscriptions to the topic.", float64(s.Subscriptions))
		m.Counter("jetbridge_topic_events_in_total", "Valid events of the topic read from the stream as they arrived.", s.EventsIn)
		m.Counter("jetbridge_topic_events_out_total", "Events of the topic handed to connections, live and on replay.", s.EventsOut)
		m.Counter("jetbridge_topic_rejected_total", "Messages of the topic that failed validation.", s.Rejected)
		m.Counter("jetbridge_topic_truncated_total", "Times that a subscriber of the topic was told truncated.", s.Truncated)
		m.Counter("jetbridge_topic_refusals_total", "Subscriptions to the topic that were refused.", s.Refusals)
	}
}
