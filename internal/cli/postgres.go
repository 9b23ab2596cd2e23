package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/config"

	"github.com/jetbridge/jetbridge/internal/outbox"
	"github.com/jetbridge/jetbridge/sidecar"
)

const progressEvery = time.Second

type sqlCmd struct {
	settingsFlag
	Down bool `help:"Print the migration's removal instead."`
}

func (*sqlCmd) Help() string {
	return `The migration holds the outbox, the function jetbridge.publish, and triggers for each topic that has a table. It is safe to apply again, and must be whenever a table's settings change. This command reaches no server.

Example:

	jetbridge sql | psql -v ON_ERROR_STOP=1 "$DATABASE_URL"`
}

func (c *sqlCmd) Run(p Process) error {
	if c.Down {
		return p.println(outbox.Removal)
	}
	cfg, err := c.loadTopics()
	if err != nil {
		return err
	}
	var topics []outbox.Topic
	for _, t := range cfg.Topics {
		topics = append(topics, sidecar.OutboxTopic(t))
	}
	return p.println(outbox.Migration(topics))
}

type backfillCmd struct {
	settingsFlag
	Topic string `arg:"" help:"A topic that has a table."`
}

func (*backfillCmd) Help() string {
	return `The app can go on writing. While a bridge relays the outbox, this command waits until the topic is complete. It is safe to stop and to run again.

Example:

	jetbridge backfill issues`
}

func (c *backfillCmd) Run(ctx context.Context, p Process) error {
	cfg, err := c.loadTopics()
	if err != nil {
		return err
	}
	at := slices.IndexFunc(cfg.Topics, func(t config.Topic) bool { return t.Name == c.Topic })
	switch {
	case at < 0:
		return fmt.Errorf("%s declares no topic %q", c.source(), c.Topic)
	case cfg.Topics[at].Table == nil:
		return fmt.Errorf("%s: the topic %s has no table to read", c.source(), c.Topic)
	case cfg.Postgres.URL == "":
		return fmt.Errorf("%s has no postgres.url; set it, or JETBRIDGE_POSTGRES_URL", c.source())
	}
	address, err := outbox.ParseURL(cfg.Postgres.URL)
	if err != nil {
		return err
	}
	db, err := address.Open(1)
	if err != nil {
		return err
	}
	defer db.Close()

	var shownAt time.Time
	done, err := db.Backfill(ctx, sidecar.OutboxTopic(cfg.Topics[at]), func(now outbox.Progress) {
		if time.Since(shownAt) < progressEvery {
			return
		}
		shownAt = time.Now()
		line := fmt.Sprintf("%s: queued %d of %d rows", c.Topic, now.Queued, max(now.Total, now.Queued))
		if now.WaitingFor != "" {
			line += "; waiting for " + now.WaitingFor
		}
		fmt.Fprintln(p.Stderr, line)
	})
	switch {
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("stopped after queueing %d rows; run the backfill again to be sure that %s is complete", done.Queued, c.Topic)
	case err != nil:
		return err
	case !done.Published:
		return p.println(fmt.Sprintf("%s: queued %d rows; no bridge relays the outbox now, so they wait for jetbridge serve", c.Topic, done.Queued))
	}
	return p.println(fmt.Sprintf("%s: published %d rows; the topic is complete", c.Topic, done.Queued))
}
