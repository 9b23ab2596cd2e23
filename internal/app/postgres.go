package app

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/httpapi"
	"github.com/jetbridge/jetbridge/internal/outbox"
	"github.com/jetbridge/jetbridge/internal/relay"
)

// OutboxTopic returns what Postgres knows of a topic.
func OutboxTopic(t config.Topic) outbox.Topic {
	return outbox.Topic{Name: t.Name, Table: (*outbox.Table)(t.Table)}
}

// mountRelay wires the relay from Postgres, if there is one.
func (a *app) mountRelay() error {
	if a.cfg.Postgres.URL == "" {
		if slices.ContainsFunc(a.cfg.Topics, func(t config.Topic) bool { return t.Table != nil }) {
			a.logger.Warn("a topic has a table, but postgres.url is not set, so this bridge does not relay its changes")
		}
		return nil
	}
	database, err := outbox.ParseURL(a.cfg.Postgres.URL)
	if err != nil {
		return err
	}
	var streams []relay.Stream
	for _, s := range a.streams {
		streams = append(streams, a.relayStream(s))
	}
	a.relay = relay.New(a.js, relay.Options{
		Database:      database,
		Streams:       streams,
		MaxEventBytes: a.cfg.Limits.MaxEventBytes,
		Logger:        a.logger,
	})
	a.tasks = append(a.tasks, a.relay.Run)
	return a.registry.Register(relayCollector{a.relay})
}

func (a *app) relayStream(s stream) relay.Stream {
	relayed := relay.Stream{Name: s.Name, Ready: a.hub.Feed(s.Name).Ready, Check: a.hub.Catalog().Check, State: a.keepers[s.Name]}
	for _, t := range s.topics {
		relayed.Topics = append(relayed.Topics, relay.Topic{
			Topic:          OutboxTopic(t),
			NATSSubject:    s.subjects.ToNATS(t.Name, ""),
			OwnedBySubject: t.Owner == "subject",
			KeepsState:     t.State && !t.Presence, // A message to a presence topic is parked, and its state lacks nothing.
			Wildcards:      t.Wildcards,
		})
	}
	return relayed
}

// outboxStatus is nil without a relay.
func (a *app) outboxStatus() *httpapi.OutboxStatus {
	if a.relay == nil {
		return nil
	}
	s := a.relay.Stats()
	return &httpapi.OutboxStatus{Ready: s.Ready, Active: s.Active, AgeSeconds: s.Backlog.Age.Seconds(), Parked: s.Backlog.Parked}
}

type relayCollector struct{ relay *relay.Relay }

// Describe declares nothing, which makes this an unchecked collector.
func (relayCollector) Describe(chan<- *prometheus.Desc) {}

func (c relayCollector) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	metric := func(kind prometheus.ValueType, name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, value)
	}
	s, truth := c.relay.Stats(), map[bool]float64{true: 1}
	metric(gauge, "jetbridge_postgres_ready", "1 while Postgres answers and its migration matches the settings.", truth[s.Ready])
	metric(gauge, "jetbridge_outbox_age_seconds", "How long the oldest row of the outbox has waited.", s.Backlog.Age.Seconds())
	metric(gauge, "jetbridge_outbox_parked", "Rows in jetbridge.parked.", float64(s.Backlog.Parked))
	metric(gauge, "jetbridge_relay_active", "1 while this bridge relays the outbox.", truth[s.Active])
	metric(counter, "jetbridge_relay_published_total", "Messages that this bridge has published from the outbox.", float64(s.Published))
	metric(counter, "jetbridge_relay_parked_total", "Rows that this bridge has parked.", float64(s.Parked))
}
