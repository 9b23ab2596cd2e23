package sidecar

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/postgres"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/metrics"
)

// Migration returns the SQL that lets a bridge with these settings follow Postgres.
func Migration(cfg *config.Config) string {
	var topics []postgres.Topic
	for _, t := range cfg.Topics {
		topics = append(topics, relayedTopic(t, ""))
	}
	return postgres.Migration(topics)
}

func relayedTopic(t config.Topic, natsSubject string) postgres.Topic {
	return postgres.Topic{
		Name:           t.Name,
		Table:          (*postgres.Table)(t.Table),
		NATSSubject:    natsSubject,
		OwnedBySubject: t.Owner == "subject",
		KeepsState:     t.State && !t.Presence,
		Presence:       t.Presence,
	}
}

// mountRelay wires the relay from Postgres, if there is one.
func (a *assembly) mountRelay() error {
	if a.cfg.Postgres.URL == "" {
		if slices.ContainsFunc(a.cfg.Topics, func(t config.Topic) bool { return t.Table != nil }) {
			a.logger.Warn("a topic has a table, but postgres.url is not set, so this bridge does not relay its changes")
		}
		return nil
	}
	database, err := postgres.ParseURL(a.cfg.Postgres.URL)
	if err != nil {
		return err
	}
	var streams []postgres.Stream
	for _, s := range a.streams {
		relayed := postgres.Stream{Name: s.Name, Feed: a.bridge.Feed(s.Name), State: a.keepers[s.Name]}
		for _, t := range s.topics {
			relayed.Topics = append(relayed.Topics, relayedTopic(t, s.subjects.ToNATS(t.Name, "")))
		}
		streams = append(streams, relayed)
	}
	a.relay = postgres.New(a.js, postgres.Options{
		Database:          database,
		Streams:           streams,
		Origin:            natsOrigin(a.cfg),
		AllowUnboundedWAL: a.cfg.Postgres.AllowUnboundedWAL,
		MaxEventBytes:     a.cfg.Limits.MaxEventBytes,
		Check:             a.bridge.Catalog().Check,
		OnRowSchemas:      a.describeTables,
		Logger:            a.logger,
	})
	a.tasks = append(a.tasks, a.relay.Run)
	a.metrics.OnScrape(a.reportRelay)
	return nil
}

// natsOrigin identifies the NATS that holds the streams, by its URL or data directory and its domain.
// It is a digest, as a URL may hold a password.
func natsOrigin(cfg *config.Config) string {
	dir, _ := filepath.Abs(cfg.NATS.Embedded.DataDir) // It fails only without a working directory.
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q", cmp.Or(cfg.NATS.URL, dir), cfg.NATS.Domain)))
}

// describeTables puts the schemas of the tables' rows into the /schema document.
func (a *assembly) describeTables(schemas postgres.RowSchemas) {
	document, err := a.bridge.Catalog().Describe(schemas)
	if err != nil {
		a.logger.Warn("cannot describe the tables' rows in /schema", "error", err)
		return
	}
	a.describedTables.Store(&document)
}

func (a *assembly) schemaDocument() []byte {
	if document := a.describedTables.Load(); document != nil {
		return *document
	}
	return a.bridge.Catalog().Document()
}

func (a *assembly) awaitCommitted(ctx context.Context, topic string) error {
	if a.relay == nil {
		return nil
	}
	return a.relay.AwaitCommitted(ctx, a.bridge.StreamOf(topic), topic)
}

func (a *assembly) eraseParked(ctx context.Context, f subject.Filter) error {
	if a.relay == nil {
		return nil
	}
	if err := a.relay.EraseParked(ctx, f); err != nil {
		a.logger.Warn("cannot erase a subject's parked rows", "topic", f.Topic, "error", err)
		return refusal.New(refusal.Unavailable, "the erasure is not finished, as Postgres did not remove the parked rows; send it again, or see the bridge's log")
	}
	return nil
}

func (a *assembly) postgresStatus() any {
	if a.relay == nil {
		return nil
	}
	return a.relay.Status()
}

func (a *assembly) reportRelay(m metrics.Scrape) {
	s := a.relay.Status()
	m.Bool("jetbridge_postgres_ready", "1 while Postgres answers, a bridge relays each stream, and each table fits its topic.", s.Ready)
	m.Gauge("jetbridge_outbox_age_seconds", "About how far the relay is behind Postgres's log.", s.AgeSeconds)
	m.Gauge("jetbridge_outbox_parked", "Rows in jetbridge.parked.", float64(s.Parked))
	m.Bool("jetbridge_relay_active", "1 while this bridge relays from Postgres.", s.Active)
	m.Counter("jetbridge_relay_published_total", "Messages that this bridge has published from Postgres.", s.Published)
	m.Counter("jetbridge_relay_parked_total", "Rows that this bridge has parked.", s.ParkedHere)
	var retained, idle float64
	for _, slot := range s.Slots {
		if retained = max(retained, float64(slot.RetainedBytes)); !slot.Active {
			idle++
		}
	}
	m.Gauge("jetbridge_postgres_retained_bytes", "The log that Postgres keeps for the slots of all bridges in the database.", retained)
	m.Gauge("jetbridge_postgres_idle_slots", "Those of the slots that no bridge follows.", idle)
	for _, t := range s.Tables {
		m := m.With("topic", t.Topic)
		m.Bool("jetbridge_postgres_loading", "1 while the table is being compared with the state.", t.Load.Running)
		m.Gauge("jetbridge_postgres_loaded_rows", "Rows that the latest load has read.", float64(t.Load.Rows))
	}
}
