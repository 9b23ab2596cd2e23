package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Finding is the result of one check: a Detail of what was found, or else an Err that says how to fix it.
type Finding struct {
	Name   string
	Detail string
	Err    error
}

// server is what the relay needs to know of Postgres's settings and of its own role.
type server struct {
	version                                               int
	walLevel, maxSlotWALKeepSize, synchronousStandbyNames string
	inRecovery, mayReplicate, hasFreeSlot                 bool
}

func (p *pool) readServer(ctx context.Context) (s server, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = p.QueryRow(ctx, `
		select current_setting('server_version_num')::int, current_setting('wal_level'), coalesce(current_setting('max_slot_wal_keep_size', true), '-1'),
			current_setting('synchronous_standby_names'), pg_is_in_recovery(),
			exists (select from pg_roles where rolname = session_user and (rolreplication or rolsuper)
				or rolname = 'rds_replication' and pg_has_role(oid, 'member')),
			(select count(*) from pg_replication_slots) < current_setting('max_replication_slots')::int`,
	).Scan(&s.version, &s.walLevel, &s.maxSlotWALKeepSize, &s.synchronousStandbyNames, &s.inRecovery, &s.mayReplicate, &s.hasFreeSlot)
	if err = explainConnect(err); err != nil && strings.Contains(err.Error(), "unsupported startup parameter") {
		err = fmt.Errorf("%w; postgres.url must lead to Postgres itself, as a pooler cannot pass on its log", err)
	}
	return s, err
}

// serverFindings checks all that following a slot needs. With needsSlot, it also checks what creating one needs.
func (r *Relay) serverFindings(s server, needsSlot bool) []Finding {
	role := r.opts.Database.role()
	finding := func(name, detail string, ok bool, problem string, args ...any) Finding {
		if ok {
			return Finding{Name: name, Detail: detail}
		}
		return Finding{Name: name, Err: fmt.Errorf(problem, args...)}
	}
	findings := []Finding{
		finding("Postgres", fmt.Sprintf("version %d.%d", s.version/10000, s.version%10000), s.version >= 140000, "jetbridge needs Postgres 14 or later"),
		finding("Postgres wal_level", "logical", s.walLevel == "logical",
			"wal_level is %s; run: alter system set wal_level = logical, and restart Postgres", s.walLevel),
		finding("Postgres role", role+" may replicate", s.mayReplicate, "the role %s may not read the log; run: alter role %[1]s replication", role),
		finding("Postgres max_slot_wal_keep_size", s.maxSlotWALKeepSize, !needsSlot || s.maxSlotWALKeepSize != "-1" || r.opts.AllowUnboundedWAL,
			"max_slot_wal_keep_size is unlimited, so a slot could fill the disk; run: alter system set max_slot_wal_keep_size = '10GB', and then: select pg_reload_conf()"),
	}
	if s.inRecovery {
		findings[0].Err = errors.New("the server is a standby; postgres.url must lead to the primary")
	}
	if err := r.opts.Database.checkNotWaitedFor(s); err != nil {
		findings = append(findings, Finding{Name: "Postgres synchronous_standby_names", Err: err})
	}
	return findings
}

// checkNotWaitedFor refuses a server that would take the relay for a synchronous standby.
func (d Database) checkNotWaitedFor(s server) error {
	names := strings.FieldsFunc(strings.ToLower(s.synchronousStandbyNames), func(r rune) bool { return strings.ContainsRune(`(), "`, r) })
	if slices.Contains(names, "*") || slices.Contains(names, strings.ToLower(d.config.ConnConfig.RuntimeParams["application_name"])) {
		return fmt.Errorf("synchronous_standby_names (%s) matches the bridge, so the app's commits could wait for it; list the standbys there by name", s.synchronousStandbyNames)
	}
	return nil
}

func (p *pool) checkMigration(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var appliedVersion int
	var outboxInPublication, writable bool
	err := p.QueryRow(ctx, `
		select coalesce((select version from jetbridge.relay), 1),
			exists (select from pg_publication p join pg_publication_rel m on m.prpubid = p.oid
				where p.pubname = 'jetbridge' and p.pubinsert and m.prrelid = to_regclass('jetbridge.outbox')),
			(select bool_and(has_table_privilege(c.oid, kind)) from pg_class c, unnest('{select,insert,update,delete}'::text[]) kind
				where c.relnamespace = 'jetbridge'::regnamespace and c.relkind = 'r')`).Scan(&appliedVersion, &outboxInPublication, &writable)
	switch {
	case err != nil:
		return p.explain(err)
	case appliedVersion > schemaVersion:
		return fmt.Errorf("the schema jetbridge has version %d, but this release knows only %d; upgrade jetbridge", appliedVersion, schemaVersion)
	case appliedVersion < schemaVersion || !outboxInPublication:
		return fmt.Errorf("%w; %s", errNoMigration, applyMigration)
	case !writable:
		return fmt.Errorf("the role %s may not write to the schema jetbridge; run: %s", p.role(), p.grants())
	}
	return nil
}

// failures joins the errors of all findings. Some fixes need a restart of Postgres, so the operator should see them all at once.
func failures(findings []Finding) (joined error) {
	for _, f := range findings {
		if f.Err != nil && joined != nil {
			joined = fmt.Errorf("%w. Also, %w", joined, f.Err)
		} else if f.Err != nil {
			joined = f.Err
		}
	}
	return joined
}

// Check tries all that the relay needs of Postgres, and changes nothing. It needs neither Run nor NATS.
func (r *Relay) Check(ctx context.Context) []Finding {
	db, err := r.opts.Database.open(1)
	if err != nil {
		return []Finding{{Name: "Postgres", Err: err}}
	}
	defer db.close()
	s, err := db.readServer(ctx)
	if err != nil {
		return []Finding{{Name: "Postgres", Err: err}}
	}
	findings := r.serverFindings(s, true)
	if s.mayReplicate && s.walLevel == "logical" {
		findings = append(findings, db.checkReplication(ctx, s))
	}
	if err := db.checkMigration(ctx); err != nil {
		return append(findings, Finding{Name: "Postgres migration", Err: err})
	}
	findings = append(findings, Finding{Name: "Postgres migration", Detail: fmt.Sprint("version ", schemaVersion)})
	tables := inspector{db: db}
	for _, topic := range r.tableTopics() {
		finding := Finding{Name: "topic " + topic.Name, Detail: "follows the table " + topic.Table.Name}
		if t, err := tables.inspect(ctx, topic); err != nil {
			finding.Err = err
		} else if err := t.trouble(topic, db.role()); err != nil {
			finding.Err = fmt.Errorf("%w%s", err, db.suggestNames(ctx, t, topic.Table))
		}
		findings = append(findings, finding)
	}
	return findings
}

// suggestNames returns a sentence that helps to correct a misspelt table or column, or else nothing.
// The sentence is kept out of table.problem, which is stored in the stream and so should name only what the settings name.
func (p *pool) suggestNames(ctx context.Context, t *table, settings *Table) string {
	if t.OID == 0 { // There is no such table.
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		rows, _ := p.Query(ctx, `
			select nspname || '.' || relname from pg_class c join pg_namespace n on n.oid = c.relnamespace
			where relkind in ('r', 'p') and relpersistence = 'p' and lower(relname) = lower($1) order by 1 limit 3`,
			settings.Name[strings.LastIndex(settings.Name, ".")+1:])
		if alike, err := pgx.CollectRows(rows, pgx.RowTo[string]); err == nil && len(alike) > 0 {
			return ". Did you mean " + strings.Join(alike, " or ") + "?"
		}
		return ". The database is " + p.name()
	}
	if !slices.ContainsFunc(settings.named(), func(name string) bool { return t.column(name) == nil }) {
		return ""
	}
	var names []string
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	return ". Its columns are " + strings.Join(names, ", ")
}

// trouble returns what keeps a topic from equalling its table.
func (t *table) trouble(topic *Topic, role string) error {
	if t.problem != nil || !topic.KeepsState {
		return t.problem
	}
	return t.unreadable(role)
}

func (p *pool) checkReplication(ctx context.Context, s server) Finding {
	finding := Finding{Name: "Postgres replication", Detail: "connects"}
	l, err := p.connectToLog(ctx, "")
	if finding.Err = err; err != nil {
		return finding
	}
	_ = l.conn.Close(ctx) // It has done its job.
	var hasSlot bool
	if finding.Err = p.QueryRow(ctx, `select exists `+ourSlots).Scan(&hasSlot); finding.Err == nil && !hasSlot && !s.hasFreeSlot {
		finding.Err = errNoFreeSlot
	}
	return finding
}
