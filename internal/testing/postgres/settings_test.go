//go:build linux

package postgres

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestWhereDecidesWhichRowsExist(t *testing.T) {
	t.Parallel()
	filtered := func(where string) string {
		return settingsOf(strings.Replace(issuesTopic, "columns:", `where: "`+where+`", columns:`, 1))
	}
	a, b := start(t, issuesTable+`insert into issues values (1, 'a', '', 0, null), (2, 'a', '', 0, 'deleted'), (3, null, '', 0, 'deleted')`,
		filtered("issues.SECRET is null and 10 / (version + 1) > 0 -- a comment"))
	if s := readState(t, b, "issues"); len(s.Events) != 1 || !s.Complete {
		t.Fatalf("the state is %+v", s)
	}
	s := follow(b, "issues")
	a.exec(`update issues set title = 'unseen' where id = 2; update issues set secret = null where id = 2; update issues set secret = 'deleted' where id = 1;
		delete from issues where id = 1; insert into issues values (4, 'a', '', 0, 'deleted'), (5, 'a', '', 0, null)`)
	expect(t, s, "a insert 2", "a delete 1", "a insert 5")

	a.exec(`update issues set version = -1 where id = 5`)
	expectTruncated(t, s)
	wantParts(t, a.text(`select string_agg(key || ' ' || reason, '; ') from jetbridge.parked`), "5 ERROR: division by zero")

	a.exec(`create function visible(bigint) returns bool immutable return true`)

	// Other settings need no migration.
	restart := func(where string) {
		b.Stop()
		b.WriteFile("jetbridge.yaml", filtered(where))
		b.Start()
	}
	for where, problem := range map[string]string{
		"id > extract(epoch from now())": "table.where must depend on the row alone",
		"id in (select id from issues)":  "cannot use subquery",
		"visible(id)":                    "could be redefined unnoticed",
		"gone is null":                   "does not exist",
	} {
		restart(where)
		awaitProblem(t, b, problem)
	}
	restart("tenant is not null")
	a.awaitTable(b)
}

func TestARowGoesToEachOfItsReaders(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), `
		create table issues (id int primary key, title text, reporter text, assignee int, watchers text[], invited jsonb);
		insert into issues values (1, 'first', 'ann@acme.com', 7, '{ann@acme.com,NULL,""}', '["cy", 7]')`, `
auth: {jwt: {secret: a-secret-of-at-least-thirty-two-bytes}}
topics: [{name: mine, state: true, owner: subject, table: {name: issues, readers: [reporter, assignee, watchers, invited], columns: [title]}}]`)
	a.migrate()
	b := a.serve("")
	sockets := map[string]*rig.Socket{}
	for _, identity := range []string{"ann@acme.com", "7", "cy", "di"} {
		token := a.launch("token", "--sub", identity)
		wantExit(t, token, 0)
		sockets[identity] = follow(b, "mine&since=0", "Authorization", "Bearer "+strings.TrimSpace(token.Output()))
	}
	expect(t, sockets["cy"], "cy insert 1")
	a.exec(`update issues set watchers = '{di}', invited = null; update issues set title = 'second'; update issues set assignee = null, reporter = null; delete from issues`)
	for identity, operations := range map[string][]string{
		"ann@acme.com": {"insert", "update", "delete"}, "7": {"insert", "update", "delete"}, "cy": {"delete"}, "di": {"insert", "update", "delete"},
	} {
		for _, operation := range operations {
			expect(t, sockets[identity], identity+" "+operation+" 1")
		}
	}
	b.WaitMetric("jetbridge_relay_published_total", 12) // One is the mark that ended the first load.
	b.WaitMetric("jetbridge_outbox_parked", 0)
}

func TestTheSchemaDescribesTheRows(t *testing.T) {
	t.Parallel()
	a, b := start(t, `
		create type status as enum ('open', 'done');
		create domain label as varchar(9);
		create table t (id bigint primary key, title label not null, status status, score float8, tags text[] not null, due date, done bool, doc jsonb, secret text);
		insert into t values (1, 'a', 'open', 'NaN', '{x,NULL}', 'today', true, '[1]'), (2, 'b', null, 1.5, '{}', null, null, null)`,
		settingsOf(`{name: t, reach: published, state: true, table: {name: t, columns: [id, title, status, score, tags, due, done, doc]}}`))
	var described struct {
		Events []struct {
			PayloadSchema json.RawMessage `json:"payload_schema"`
		}
	}
	await := func(text string) {
		rig.Eventually(t, "/schema to have "+text, func() bool { return strings.Contains(b.Get("/schema").Body, text) })
		b.Get("/schema").Decode(t, &described)
	}
	await(`"enum":["open","done",null]`)
	rule, err := schema.Compile(nil, described.Events[0].PayloadSchema, schema.Options{})
	must(t, err)
	s := follow(b, "t&since=0")
	for range 2 {
		data := string(s.Expect("event").Data)
		if _, err := rule.Check([]byte(data), 64); err != nil {
			t.Errorf("%s: %v", data, err)
		}
		for _, wrong := range []string{`"title":null`, `"title":1`} {
			bad := regexp.MustCompile(`"title":"."`).ReplaceAllString(data, wrong)
			if _, err := rule.Check([]byte(bad), 64); err == nil {
				t.Errorf("the schema accepts %s", bad)
			}
		}
	}
	if strings.Contains(string(described.Events[0].PayloadSchema), "secret") {
		t.Error("the schema names a column that is not listed")
	}
	a.exec(`alter type status add value 'blocked'`)
	await(`"blocked"`)
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable+`
		create table keyless (id int, tenant text, title text, version int);
		create table deferred (like keyless, primary key (id) deferrable);
		create unlogged table fleeting (like issues including all);
		create table parent (like issues including all); create table child () inherits (parent)`, "")
	for _, c := range []struct{ old, new, want string }{
		{"public.issues", "public.Issues", "topic issues: there is no table public.Issues"},
		{"[tenant]", "[tenant_id]", "the table public.issues has no column tenant_id"},
		{"title", "ctid", "has no column ctid"},
		{"public.issues", "keyless", "the table keyless has no primary key"},
		{"public.issues", "deferred", "is deferrable"},
		{"public.issues", "fleeting", "unlogged"},
		{"public.issues", "parent", "the table child inherits from parent"},
	} {
		a.settings = settingsOf(strings.Replace(issuesTopic, c.old, c.new, 1))
		if err := a.tryMigrate(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if left := a.text(`select to_regnamespace('jetbridge')`); left != "" {
		t.Error("a migration that failed left its schema behind")
	}
	a.settings = settingsOf(issuesTopic, "{name: chat, reach: published}")
	wantExit(t, a.launch("backfill", "isues"), 1, `no topic "isues"`)
	wantExit(t, a.launch("backfill", "chat"), 1, "has no table")
	wantExit(t, a.launch("backfill", "issues"), 1, "the migration is missing", "jetbridge sql")
}

// The test runs each statement that the bridge prints, from a server with default settings.
func TestEachErrorHasTheStatementThatFixesIt(t *testing.T) {
	t.Parallel()
	requireSuite(t)
	server, err := newServer(t, "fsync=off")
	must(t, err)
	t.Cleanup(server.Close)
	must(t, server.Start())
	a := newApp(t, server, issuesTable+someIssues+`alter table issues enable row level security`, settingsOf(issuesTopic))
	must(t, server.Exec(a.name, `create role bridge login`, `alter system set synchronous_standby_names = '*'`, `alter system set synchronous_commit = local`))
	asBridge := *a
	asBridge.url = strings.Replace(a.url, a.name+"@", "bridge@", 1) + "&keepalives=1&gssencmode=disable"
	b := asBridge.bridge("")
	b.Start()
	fix := func(printed string) {
		t.Helper()
		rig.Eventually(t, "the status to say "+printed, func() bool {
			return strings.Contains(strings.ReplaceAll(statusOf(t, b), `\"`, `"`), printed)
		})
		if readState(t, b, "issues").Complete {
			t.Fatal("the state says that it is complete")
		}
		must(t, server.Exec(a.name, printed, `select pg_reload_conf()`))
	}
	fix(`alter system set wal_level = logical`)
	server.Crash()
	must(t, server.Start())
	a.db.Reset()
	awaitProblem(t, b, "the migration is missing")
	a.migrate()
	fix(`grant usage on schema jetbridge to "bridge"; grant all on all tables in schema jetbridge to "bridge"`)
	fix(`alter role "bridge" replication`)
	if slots := a.text(`select count(*) from pg_replication_slots`); slots != "0" {
		t.Error("the bridge made a slot that could fill the disk")
	}
	fix(`alter system set max_slot_wal_keep_size = '10GB'`)
	awaitProblem(t, b, "the app's commits could wait for it")
	must(t, server.Exec(a.name, `alter system reset synchronous_standby_names`, `select pg_reload_conf()`))
	fix(`grant select on public.issues to "bridge"`)
	fix(`alter role "bridge" bypassrls`)
	a.awaitTable(b)
	b.WaitMetric("jetbridge_postgres_ready", 1)
}

func TestTheManualsGrantsAreEnough(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable+someIssues, settingsOf(strings.Replace(issuesTopic, "columns:", `where: "id > 0", columns:`, 1)))
	a.migrate()
	roles := strings.NewReplacer(" bridge", " manual_bridge", " writer", " manual_writer")
	must(t, a.server.Exec(a.name, roles.Replace(manual.Block(t, "docs/postgres.md", "create role"))))
	must(t, a.server.Exec(a.name, `create role manual_writer`, roles.Replace(manual.Block(t, "docs/postgres.md", "grant execute"))))
	asBridge := *a
	asBridge.url = strings.Replace(a.url, a.name+"@", "manual_bridge@", 1)
	b := asBridge.serve("")
	must(t, a.server.Exec(a.name, `set role manual_writer`, `select jetbridge.publish('issues', 'a', '{}')`))
	b.WaitMetric("jetbridge_outbox_parked", 1)
	asBridge.backfill("issues")
	a.awaitTable(b)
	if b.WaitMetric("jetbridge_postgres_ready", 1); strings.Contains(b.Log(), "denied") {
		t.Error("the bridge lacks a right")
	}
}

func TestTheMigrationFollowsTheSettingsAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	const stateless = `{name: issues, reach: published, table: {name: issues, subject: [tenant], columns: [id]}}`
	a := newApp(t, sharedServer(t), issuesTable+`create table "other?" (like issues including all)`, settingsOf(strings.Replace(stateless, "name: issues, subject", `name: "other?", subject`, 1)))
	want := func(query, want string) {
		t.Helper()
		if got := a.text(query); got != want {
			t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}
	const published = `select string_agg(tablename, ' ' order by tablename) from pg_publication_tables`
	// Migration tools send it as one query, in a transaction, and take these characters for parameters.
	sql := a.launch("sql")
	wantExit(t, sql, 0)
	if found := regexp.MustCompile(`\?|\$\d|\$\$`).FindString(sql.Output()); found != "" {
		t.Errorf("the migration has %s", found)
	}
	tx := a.begin(sql.Output())
	var timeout string
	must(t, tx.QueryRow(t.Context(), `show lock_timeout`).Scan(&timeout))
	if must(t, tx.Commit(t.Context())); timeout != "0" {
		t.Errorf("the migration leaves lock_timeout at %s", timeout)
	}
	want(published, "other? outbox")
	a.settings = settingsOf(stateless)
	a.migrate()
	want(published, "issues outbox")

	b := a.serve("")
	if err := a.tryMigrate("--down"); err == nil || !strings.Contains(err.Error(), "stop the bridges") {
		t.Errorf("got %v", err)
	}
	b.Stop()
	rig.Eventually(t, "the removal to succeed", func() bool { return a.tryMigrate("--down") == nil })
	a.migrate("--down")
	want(published, "")
	want(`select count(*) from pg_replication_slots where database = current_database()`, "0")
	want(`select relreplident from pg_class where relname = 'issues'`, "d")
	a.exec(`insert into issues values (2, 'a'); create schema jetbridge`)
}
