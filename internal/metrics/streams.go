package metrics

import "github.com/prometheus/client_golang/prometheus"

// RegisterStream adds the gauges of one stream.
func RegisterStream(registry prometheus.Registerer, name string, ready func() error, position func() uint64) {
	gauge := func(metric, help string, value func() float64) {
		opts := prometheus.GaugeOpts{Name: metric, Help: help, ConstLabels: prometheus.Labels{"stream": name}}
		registry.MustRegister(prometheus.NewGaugeFunc(opts, value))
	}
	gauge("jetbridge_stream_ready", "1 while the bridge follows the stream.", func() float64 {
		if ready() != nil {
			return 0
		}
		return 1
	})
	gauge("jetbridge_stream_position", "The id up to which the bridge has followed the stream.", func() float64 { return float64(position()) })
}
