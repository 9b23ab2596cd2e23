package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/jetbridge/jetbridge/internal/port"
)

// RegisterTopics adds the metrics by topic. The settings name the topics, so the series are bounded.
func RegisterTopics(registry prometheus.Registerer, stats func() map[string]port.TopicStats) {
	registry.MustRegister(topicCollector(stats))
}

type topicCollector func() map[string]port.TopicStats

// Describe declares nothing, which makes this an unchecked collector.
func (topicCollector) Describe(chan<- *prometheus.Desc) {}

func (stats topicCollector) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	for topic, s := range stats() {
		add := func(kind prometheus.ValueType, name, help string, value uint64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, []string{"topic"}, nil), kind, float64(value), topic)
		}
		add(gauge, "jetbridge_topic_subscriptions", "Open subscriptions to the topic.", uint64(s.Subscriptions))
		add(counter, "jetbridge_topic_events_in_total", "Valid events of the topic read from the stream as they arrived.", s.EventsIn)
		add(counter, "jetbridge_topic_events_out_total", "Events of the topic handed to connections, live and on replay.", s.EventsOut)
		add(counter, "jetbridge_topic_rejected_total", "Messages of the topic that failed validation.", s.Rejected)
		add(counter, "jetbridge_topic_truncated_total", "Times that a subscriber of the topic was told truncated.", s.Truncated)
		add(counter, "jetbridge_topic_refusals_total", "Subscriptions to the topic that were refused.", s.Refusals)
	}
}
