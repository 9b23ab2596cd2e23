package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/postgres"
	"github.com/jetbridge/jetbridge/sidecar"
)

const progressEvery = time.Second

type sqlCmd struct {
	settingsFlag
	Down bool `help:"Print the migration's removal instead, which also drops the slots."`
}

func (*sqlCmd) Help() string {
	return `The migration holds a publication, the tables' replica identities and the function jetbridge.publish. It is safe to apply again, and must be when a topic gets another table. This command reaches no server.

Example:

	jetbridge sql | psql -v ON_ERROR_STOP=1 "$DATABASE_URL"`
}

func (c *sqlCmd) Run(p Process) error {
	if c.Down {
		return p.println(postgres.Removal())
	}
	cfg, err := c.loadTopics()
	if err != nil {
		return err
	}
	return p.println(sidecar.Migration(cfg))
}

type backfillCmd struct {
	settingsFlag
	Topic string `arg:"" help:"A topic that has a table."`
	All   bool   `help:"Publish every row again, not only those that differ."`
}

func (*backfillCmd) Help() string {
	return `Asks the bridge that relays to compare the table with the state now, and waits until the topic is complete. The bridge does that by itself after any loss that it can see. A topic without state gets every row.

Example:

	jetbridge backfill issues`
}

func (c *backfillCmd) Run(ctx context.Context, p Process) error {
	cfg, err := c.loadTopics()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(cfg.Topics, func(t config.Topic) bool { return t.Name == c.Topic })
	switch {
	case i < 0:
		return fmt.Errorf("%s declares no topic %q", c.source(), c.Topic)
	case cfg.Topics[i].Table == nil:
		return fmt.Errorf("%s: the topic %s has no table to read", c.source(), c.Topic)
	case cfg.Postgres.URL == "":
		return fmt.Errorf("%s has no postgres.url; set it, or JETBRIDGE_POSTGRES_URL", c.source())
	}
	database, err := postgres.ParseURL(cfg.Postgres.URL)
	if err != nil {
		return err
	}
	shownAt := time.Now()
	result, err := database.Backfill(ctx, c.Topic, c.All, func(progress postgres.Progress) {
		if time.Since(shownAt) < progressEvery {
			return
		}
		shownAt = time.Now()
		line := fmt.Sprintf("%s: compared %d of about %d rows", c.Topic, progress.Rows, max(progress.Total, progress.Rows))
		if progress.WaitingFor != "" {
			line += "; waiting for " + progress.WaitingFor
		}
		fmt.Fprintln(p.Stderr, line)
	})
	if errors.Is(err, context.Canceled) {
		return errors.New("stopped waiting; a comparison that the bridge has begun goes on")
	} else if err != nil {
		return err
	}
	return p.println(fmt.Sprintf("%s: compared %d rows and published %d changes; the topic is complete", c.Topic, result.Rows, result.Published))
}
