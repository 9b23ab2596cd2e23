package postgres

import (
	_ "embed"
	"encoding/json"
	"slices"
	"strings"
)

// schemaVersion is the version of the format in schema.sql.
const schemaVersion = 2

const applyMigration = "apply the output of jetbridge sql"

var (
	//go:embed schema.sql
	schemaSQL string
	//go:embed publication.sql
	publicationSQL string
	//go:embed removal.sql
	removalSQL string
)

// Migration returns the SQL that creates or updates the publication and the schema
// jetbridge. It is one statement, so it is atomic with or without a transaction around it.
func Migration(topics []Topic) string {
	type declaration struct {
		Name    string   `json:"name"`
		Table   string   `json:"table,omitempty"`
		Columns []string `json:"columns,omitempty"`
		State   bool     `json:"state"`
	}
	declared := make([]declaration, len(topics))
	for i, t := range topics {
		declared[i] = declaration{Name: t.Name, State: t.KeepsState}
		if t.Table != nil {
			declared[i].Table, declared[i].Columns = t.Table.Name, t.Table.named()
		}
	}
	// The names are data in one JSON literal. With no dollar sign inside, none can end a quote.
	// Migration tools take a question mark for a parameter.
	text, _ := json.Marshal(declared) // It holds only strings.
	literal := strings.NewReplacer("$", `\u0024`, "?", `\u003f`).Replace(string(text))
	return `-- Lets jetbridge follow this database. It is safe to run this again.
do $jetbridge$
declare
  declared constant jsonb := $json$` + literal + `$json$;
  lock_wait constant text := current_setting('lock_timeout');
  published oid[] := '{}';
  item record;
  leaf record;
  missing text;
  is_new boolean;
  deadline timestamptz;
begin
perform set_config('client_min_messages', 'error', true);
perform pg_advisory_xact_lock(hashtext('jetbridge migration'));
-- The app's writes queue behind a statement that waits for a table's lock. So all waits end by a deadline, which
-- comes before Postgres would look for a deadlock and perhaps abort the app's transaction.
deadline := clock_timestamp() + interval '600 ms';
perform set_config('lock_timeout', greatest(1, extract(epoch from deadline - clock_timestamp()) * 1000)::int::text, true);

` + schemaSQL + "\n" + publicationSQL + `
perform set_config('lock_timeout', lock_wait, true);
end $jetbridge$;`
}

// Removal returns the SQL that undoes a [Migration] and drops the slots.
func Removal() string { return strings.TrimSpace(removalSQL) }

// named returns the columns that the settings name.
func (t *Table) named() []string { return slices.Concat(t.Subject, t.Readers, t.Columns) }
