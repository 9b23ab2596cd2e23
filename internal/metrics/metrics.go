// Package metrics shows the bridge's figures to Prometheus. No label ever holds
// text that a caller or a producer chose.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/jetbridge/jetbridge/internal/port"
)

// codes are exported from zero, as increase() cannot see a series' first step.
var codes = []port.Code{
	port.Invalid, port.Unauthorized, port.BadOrigin, port.Revoked, port.Forbidden, port.UnknownTopic,
	port.Expired, port.TooLarge, port.Restarting, port.Full, port.Unavailable,
}

// Register adds the bridge's metrics, and those of the Go runtime and the process.
func Register(registry prometheus.Registerer, version string, stats func() port.Stats, ready func() error) {
	registry.MustRegister(
		collector{version, stats, ready},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
}

// RegisterLag adds the histogram of delivery lag, and returns the function that records into it.
func RegisterLag(registry prometheus.Registerer) func(time.Duration) {
	lag := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "jetbridge_delivery_lag_seconds",
		Help:    "Time from the stream storing a live event to its write to a socket, for the oldest event of each write.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
	})
	registry.MustRegister(lag)
	// The stream's clock may be ahead of ours, and a histogram's sum must not fall.
	return func(d time.Duration) { lag.Observe(max(d, 0).Seconds()) }
}

// Handler serves what is registered.
func Handler(registry prometheus.Gatherer) http.Handler {
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collector reads the bridge's figures once per scrape, so that they agree with
// each other and cost nothing in between.
type collector struct {
	version string
	stats   func() port.Stats
	ready   func() error
}

// Describe declares nothing, which makes this an unchecked collector.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	plain := func(kind prometheus.ValueType, name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, value)
	}
	labelled := func(kind prometheus.ValueType, name, help, label, labelValue string, value uint64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, []string{label}, nil), kind, float64(value), labelValue)
	}

	s := c.stats()
	var ready float64
	if c.ready() == nil {
		ready = 1
	}
	labelled(gauge, "jetbridge_build_info", "Always 1; the label holds the version.", "version", c.version, 1)
	plain(gauge, "jetbridge_ready", "1 while the bridge follows the stream and is not draining.", ready)
	plain(gauge, "jetbridge_position", "The id up to which the bridge has followed the stream.", float64(s.Position.ID))
	plain(gauge, "jetbridge_connections", "Open sockets.", float64(s.Connections))
	plain(gauge, "jetbridge_subscriptions", "Subscriptions on the open sockets.", float64(s.Subscriptions))
	plain(gauge, "jetbridge_catching_up", "Readers that are behind the live position.", float64(s.CatchingUp))
	plain(gauge, "jetbridge_cache_bytes", "Memory held by recent events.", float64(s.CacheBytes))
	plain(gauge, "jetbridge_client_bytes", "Memory that counts towards limits.max_client_bytes.", float64(s.ClientBytes))
	plain(counter, "jetbridge_pong_timeouts_total", "Sockets closed because they answered no ping within limits.pong_timeout.", float64(s.PongTimeouts))
	plain(counter, "jetbridge_events_in_total", "Valid events read from the stream as they arrived.", float64(s.EventsIn))
	plain(counter, "jetbridge_events_out_total", "Events handed to sockets, live and on replay.", float64(s.EventsOut))
	plain(counter, "jetbridge_rejected_total", "Messages that broke a rule and reached nobody.", float64(s.Rejected))
	plain(counter, "jetbridge_log_reads_total", "Pages fetched from the stream for readers beyond the cache.", float64(s.LogReads))
	for cause, n := range s.Truncated {
		labelled(counter, "jetbridge_truncated_total", "Times that a subscriber was told truncated.", "cause", cause, n)
	}
	for _, code := range codes {
		labelled(counter, "jetbridge_refusals_total", "Sockets, subscriptions and requests turned away.", "reason", string(code), s.Refusals[code])
	}
}
