// Package metrics shows the bridge's figures to Prometheus. No label ever holds
// text that a caller or a producer chose.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Labels are a series' labels, by name.
type Labels = prometheus.Labels

// Registry holds one bridge's metrics.
type Registry struct{ all *prometheus.Registry }

// New returns a registry with the metrics of the Go runtime and the process.
func New() Registry {
	all := prometheus.NewRegistry()
	all.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return Registry{all}
}

// Handler serves the metrics.
func (r Registry) Handler() http.Handler { return promhttp.HandlerFor(r.all, promhttp.HandlerOpts{}) }

// Counter adds a counter, and returns the function that increments it.
func (r Registry) Counter(name, help string, labels Labels) func() {
	counter := prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels})
	r.all.MustRegister(counter)
	return counter.Inc
}

// Histogram adds a histogram of seconds, and returns the function that records into it.
// Without buckets, it has Prometheus's default ones.
func (r Registry) Histogram(name, help string, buckets ...float64) func(time.Duration) {
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	r.all.MustRegister(histogram)
	// A duration between two clocks may be negative, and a histogram's sum must not fall.
	return func(d time.Duration) { histogram.Observe(max(d, 0).Seconds()) }
}

// OnScrape calls report at each scrape. Its figures then agree with each other, and cost nothing in between.
func (r Registry) OnScrape(report func(Scrape)) { r.all.MustRegister(collector(report)) }

type collector func(Scrape)

// Describe declares nothing, which makes this an unchecked collector.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (report collector) Collect(out chan<- prometheus.Metric) { report(Scrape{out: out}) }

// Scrape takes the figures of one scrape.
type Scrape struct {
	out    chan<- prometheus.Metric
	labels Labels
}

// With returns a scrape whose series have one label.
func (s Scrape) With(label, value string) Scrape { return Scrape{s.out, Labels{label: value}} }

// Gauge reports a value that may fall.
func (s Scrape) Gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), prometheus.GaugeValue, value)
}

// Bool reports a gauge that is 1 or 0.
func (s Scrape) Bool(name, help string, on bool) { s.Gauge(name, help, map[bool]float64{true: 1}[on]) }

// Counter reports a count since the process started.
func (s Scrape) Counter(name, help string, count uint64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), prometheus.CounterValue, float64(count))
}
