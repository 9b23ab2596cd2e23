package sidecar

import (
	"github.com/jetbridge/jetbridge/internal/query"
	"github.com/jetbridge/jetbridge/internal/web/metrics"
)

// newQueryRunner returns the one runner that the queries of all streams share, with its metrics.
func (a *assembly) newQueryRunner() *query.Runner {
	runner := query.NewRunner(a.metrics.Histogram("jetbridge_query_seconds", "Time that queries of the state took, waiting included."))
	a.metrics.OnScrape(func(m metrics.Scrape) {
		s := runner.Stats()
		m.Gauge("jetbridge_queries_in_progress", "Queries that are running or waiting.", float64(s.InProgress))
		m.Counter("jetbridge_query_rows_total", "Entities that queries have examined.", s.Rows)
	})
	return runner
}
