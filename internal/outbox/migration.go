package outbox

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// version is that of the tables in schema.sql.
const version = 1

var (
	//go:embed schema.sql
	schemaSQL string
	//go:embed triggers.sql
	triggersSQL string
)

// Topic is what the database knows of a declared topic.
type Topic struct {
	Name string `json:"name"`
	// Table is nil for a topic that only jetbridge.publish writes to.
	Table *Table `json:"table,omitempty"`
}

// Table names the table whose rows are a topic's entities. Names are exact, and are never read as SQL.
type Table struct {
	Name    string   `json:"name"`
	Subject []string `json:"subject,omitempty"`
	Columns []string `json:"columns"`
}

// Migration returns the SQL that creates or updates the outbox and the triggers. It is
// one statement, so it is atomic with or without a transaction around it.
func Migration(topics []Topic) string {
	// The names are data in one JSON literal. With no dollar sign inside, none can end a quote.
	declared := strings.ReplaceAll(jsonText(topics), "$", `\u0024`)
	return "-- The outbox and the triggers of jetbridge. It is safe to run this again.\n" +
		"do $jetbridge$\ndeclare\n  declared constant jsonb := $json$" + declared + "$json$;\n  topic record;\nbegin\n\n" +
		schemaSQL + "\n" + triggersSQL + "\nend $jetbridge$;"
}

// Removal is the SQL that undoes a [Migration].
const Removal = `-- Removes the triggers of jetbridge and its outbox, with any rows that are still queued or parked.
drop schema if exists jetbridge cascade;`

func jsonText(v any) string {
	text, _ := json.Marshal(v) // Every caller passes strings and numbers.
	return string(text)
}

const migrate = "apply the output of jetbridge sql"

// Verify reports the first way in which the database does not match the topics.
func (db *DB) Verify(ctx context.Context, topics []Topic) error {
	var found int
	if err := db.queryRow(ctx, `select version from jetbridge.relay`, nil, &found); err != nil {
		return err
	}
	if found != version {
		return fmt.Errorf("the schema jetbridge has version %d, but this release needs version %d; upgrade jetbridge", found, version)
	}
	for _, t := range topics {
		if t.Table == nil {
			continue
		}
		if err := db.verifyTable(ctx, t); err != nil {
			return fmt.Errorf("topic %s: %w", t.Name, err)
		}
	}
	return nil
}

func (db *DB) verifyTable(ctx context.Context, t Topic) error {
	var exists, sameKey, current, watched bool
	var missing *string
	err := db.queryRow(ctx, `
		select exists (select from pg_class where oid = t.relation),
			(select c from unnest($3::text[] || $4::text[]) c where not exists (
				select from pg_attribute where attrelid = t.relation and attname::text = c and not attisdropped) limit 1),
			t.key_columns = array(
				select a.attname::text from pg_constraint p, unnest(p.conkey) with ordinality k (attnum, n), pg_attribute a
				where p.conrelid = t.relation and p.contype = 'p' and a.attrelid = t.relation and a.attnum = k.attnum order by k.n),
			t.settings = $2::jsonb,
			(select count(*) = 2 from pg_trigger where tgrelid = t.relation and tgenabled in ('O', 'A')
				and tgname in ('jetbridge_' || t.suffix, 'jetbridge-truncate_' || t.suffix))
		from jetbridge.topics t where t.name = $1 and t.settings->>'name' = $2::jsonb->>'name'`,
		[]any{t.Name, jsonText(t.Table), t.Table.Subject, t.Table.Columns}, &exists, &missing, &sameKey, &current, &watched)
	switch name := t.Table.Name; {
	case errors.Is(err, pgx.ErrNoRows):
		return fmt.Errorf("the migration does not cover the table %s; %s", name, migrate)
	case err != nil:
		return err
	case !exists:
		return fmt.Errorf("the table %s was dropped after the migration; create it if need be, and %s", name, migrate)
	case missing != nil:
		return fmt.Errorf("the table %s has no column %s; change the settings, and %s", name, *missing, migrate)
	case !sameKey:
		return fmt.Errorf("the primary key of the table %s was changed or dropped after the migration; %s", name, migrate)
	case !current:
		return fmt.Errorf("the triggers on the table %s were made for other settings; %s", name, migrate)
	case !watched:
		return fmt.Errorf("the triggers on the table %s are missing or disabled; %s", name, migrate)
	}
	return nil
}
