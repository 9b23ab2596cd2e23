package sidecar

import (
	"slices"

	"github.com/jetbridge/jetbridge/config"

	"github.com/jetbridge/jetbridge/internal/outbox"
	"github.com/jetbridge/jetbridge/internal/relay"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
	"github.com/jetbridge/jetbridge/internal/web/metrics"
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
	a.metrics.OnScrape(a.reportRelay)
	return nil
}

func (a *app) relayStream(s stream) relay.Stream {
	relayed := relay.Stream{Name: s.Name, Ready: a.bridge.Feed(s.Name).Ready, Check: a.bridge.Catalog().Check, State: a.keepers[s.Name]}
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

func (a *app) reportRelay(m metrics.Scrape) {
	s := a.relay.Stats()
	m.Bool("jetbridge_postgres_ready", "1 while Postgres answers and its migration matches the settings.", s.Ready)
	m.Gauge("jetbridge_outbox_age_seconds", "How long the oldest row of the outbox has waited.", s.Backlog.Age.Seconds())
	m.Gauge("jetbridge_outbox_parked", "Rows in jetbridge.parked.", float64(s.Backlog.Parked))
	m.Bool("jetbridge_relay_active", "1 while this bridge relays the outbox.", s.Active)
	m.Counter("jetbridge_relay_published_total", "Messages that this bridge has published from the outbox.", s.Published)
	m.Counter("jetbridge_relay_parked_total", "Rows that this bridge has parked.", s.Parked)
}
