package sidecar

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/state/presence"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/metrics"
)

// newPresence returns the table in which sessions count who is present.
func (a *assembly) newPresence() *presence.Table {
	table := presence.NewTable(presence.Limits{MaxBytes: a.cfg.Limits.MaxPresenceBytes, MaxPerIdentity: a.cfg.Limits.MaxSubscriptions})
	a.metrics.OnScrape(func(m metrics.Scrape) {
		s := table.Stats()
		m.Gauge("jetbridge_presence_entries", "Pairs of identity and subject that are present through this bridge.", float64(s.Entries))
		m.Gauge("jetbridge_presence_bytes", "What those entries count towards limits.max_presence_bytes.", float64(s.Bytes))
		m.Counter("jetbridge_presence_writes_total", "Changes of presence that this bridge stored.", s.Writes)
	})
	return table
}

// mountPresence gives a writer to each stream that has a presence topic. Call it once a.keepers is set.
func (a *assembly) mountPresence() {
	for _, s := range a.streams {
		var topics []string
		for _, t := range s.topics {
			if t.Presence {
				topics = append(topics, t.Name)
			}
		}
		if topics == nil {
			continue
		}
		keeper := a.keepers[s.Name]
		writer := a.presence.NewWriter(a.js, presence.Options{
			Stream: s.Name, Subjects: s.subjects, Topics: topics, Catalog: a.bridge.Catalog(),
			Ready: a.bridge.Feed(s.Name).Ready,
			Read: func(ctx context.Context, topic string) (presence.View, error) {
				return keeper.Read(ctx, subject.Filter{Topic: topic})
			},
			MarkComplete: keeper.MarkRepaired,
			Logger:       a.logger.With("stream", s.Name),
		})
		a.tasks = append(a.tasks, writer.Run)
	}
}
