package app

import "github.com/prometheus/client_golang/prometheus"

func (a *app) mountHistory() {
	answers := prometheus.NewCounter(prometheus.CounterOpts{Name: "jetbridge_history_reads_total", Help: "Requests to /history that were answered."})
	a.registry.MustRegister(answers)
	a.router.MountHistory(a.readers(), answers.Inc)
}
