//go:build linux

package postgres

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestABackfillMakesTheStateEqualTheTable(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`insert into issues select n, 't' || n % 7, 'old' from generate_series(1, 2500) n`,
		settingsOf(strings.Replace(issuesTopic, "state:", "wildcards: true, state:", 1)))
	b.Publish("issues.t1", rig.Insert("left over", "1"))
	b.Publish("issues.gone", rig.Insert("left over", "1"))
	a.drain()
	if readState(t, b, "issues").Complete {
		t.Error("the state claims to be complete without the rows from before the migration")
	}
	pages := []*page{openPage(t, b, ""), openPage(t, b, "t1"), openPage(t, b, "gone"), openPage(t, b, "*")}

	backfill := a.launch("backfill", "issues")
	wantExit(t, backfill, 0, "of 2500 rows", "issues: published 2500 rows; the topic is complete")
	a.wantTable(b, true)
	for _, p := range pages {
		p.wantState(b, true)
	}

	// Neither a second migration nor a second backfill changes anything.
	a.migrate()
	a.wantTable(b, true)
	a.exec(`delete from issues where id > 10`)
	a.backfill("issues")
	a.wantTable(b, true)
}

func TestABackfillWaitsForALockedRowAndHoldsNoOther(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`insert into issues select n, 'a', 'old' from generate_series(1, 20) n`, settingsOf(issuesTopic))
	holder := a.begin(`update issues set title = 'new' where id = 10`)
	backfill := a.launch("backfill", "issues")
	backfill.WaitLog("waiting for a transaction that has locked a row")
	// With the backfill waiting for row 10 and holding the rows before it, this would be a deadlock.
	_, err := holder.Exec(t.Context(), `update issues set title = 'new' where id < 10`)
	must(t, err)
	must(t, holder.Commit(t.Context()))
	wantExit(t, backfill, 0, "the topic is complete")
	a.wantTable(b, true)
}

// The insert is ahead of the snapshot-start in the outbox, and the scan cannot see it yet.
func TestABackfillKeepsARowThatIsInsertedAsItBegins(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable+`insert into issues values (1, 'a')`, settingsOf(issuesTopic))
	a.migrate()
	writer := a.begin(`insert into issues values (2, 'a')`)
	backfill := a.launch("backfill", "issues")
	backfill.WaitLog("waiting for a transaction that was writing")
	must(t, writer.Commit(t.Context()))
	wantExit(t, backfill, 0, "queued 2 rows; no bridge relays the outbox now")
	a.wantTable(a.serve(""), true)
}

func TestBackfillsThatAreStoppedReplacedOrMeetAParkedRow(t *testing.T) {
	t.Parallel()
	slow(t)
	a, b := start(t, issuesTable+`insert into issues select n, 't' || n % 2 from generate_series(1, 20) n`, settingsOf(issuesTopic))
	a.backfill("issues")
	a.drain()
	pages := []*page{openPage(t, b, ""), openPage(t, b, "t0"), openPage(t, b, "t1")}
	stuck := func() *rig.Process {
		p := a.launch("backfill", "issues")
		p.WaitLog("has locked a row")
		a.drain()
		return p
	}

	holder := a.begin(`select from issues where id = 10 for update`)
	first := stuck()
	first.Signal(syscall.SIGINT)
	wantExit(t, first, 1, "run the backfill again")
	a.wantTable(b, true)
	second := stuck()
	third := stuck()
	wantExit(t, second, 1, "a later backfill")

	// The snapshots are open, so a single snapshot-end would make pages drop the rows from 10 on.
	a.exec(`insert into issues values (99, 't0', repeat('x', 600000)); delete from issues where id = 99`)
	a.wantTable(b, false)
	pages[0].wantState(b, false)
	pages[1].wantState(b, false)
	must(t, holder.Commit(t.Context()))
	wantExit(t, third, 1, "incomplete")
	a.wantTable(b, false)
	for _, p := range pages {
		p.wantState(b, false)
	}

	a.backfill("issues")
	a.wantTable(b, true)
	for _, p := range pages {
		p.wantState(b, true)
	}
}

func TestAnOlderWritersParkedRowKeepsABackfillFromCompleting(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`insert into issues values (1, 'a')`, settingsOf(issuesTopic))
	b.Publish("issues.a", rig.Insert("left over", "1"))
	a.drain()
	holder := a.begin(`select from issues for update`)
	writer := a.begin(`insert into issues values (2, 'a', repeat('x', 600000)); update issues set title = 'fits' where id = 2`)
	backfill := a.launch("backfill", "issues")
	backfill.WaitLog("has locked a row")
	a.drain()
	must(t, writer.Commit(t.Context())) // Its gap abandons the only snapshot, which would have removed the entity that is left over.
	a.drain()
	must(t, holder.Commit(t.Context()))
	wantExit(t, backfill, 1, "still incomplete; run the backfill again")
	a.backfill("issues")
	a.wantTable(b, true)
}

func TestABackfillFollowsTheOrderOfAKeyFromAnExtension(t *testing.T) {
	t.Parallel()
	slow(t)
	a := newApp(t, sharedServer(t), `
		create schema extensions;
		create extension citext schema extensions;
		create table issues (id extensions.citext primary key);
		insert into issues select case n % 2 when 0 then upper(md5(n::text)) else md5(n::text) end from generate_series(1, 2500) n`,
		settingsOf(`{name: issues, reach: published, table: {name: issues, columns: [id]}}`))
	a.migrate()
	wantExit(t, a.launch("backfill", "issues"), 0, "queued 2500 rows")
	if got := a.text(`select count(distinct message::jsonb->>'key') from jetbridge.outbox where kind = 'backfill'`); got != "2500" {
		t.Errorf("%s different rows are queued", got)
	}
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable+`
		create table keyless (id int, tenant text, title text, version int);
		create table deferred (like keyless, primary key (id) deferrable)`, "")
	for _, c := range []struct{ old, new, want string }{
		{"public.issues", "public.Issues", "topic issues: there is no table public.Issues"},
		{"[tenant]", "[tenant_id]", "the table public.issues has no column tenant_id"},
		{"title", "ctid", "has no column ctid"},
		{"public.issues", "keyless", "the table keyless has no primary key"},
		{"public.issues", "deferred", "is deferrable"},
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
	refused := func(topic string, parts ...string) {
		t.Helper()
		wantExit(t, a.launch("backfill", topic), 1, parts...)
	}
	refused("isues", `no topic "isues"`)
	refused("chat", "has no table")
	refused("issues", "the migration is missing", "jetbridge sql")
	a.migrate()
	a.exec(`alter table issues disable trigger user`)
	refused("issues", "the triggers on the table public.issues are missing or disabled")
	a.settings = settingsOf(strings.Replace(issuesTopic, "title", "secret", 1))
	refused("issues", "made for other settings")
	a.migrate()
	wantExit(t, a.launch("backfill", "issues"), 0)
	a.exec(`alter table issues drop constraint issues_pkey`)
	refused("issues", "the primary key of the table public.issues")
	a.exec(`alter table issues drop secret`)
	refused("issues", "has no column secret")
	a.exec(`drop table issues`)
	refused("issues", "the table public.issues was dropped")
}

func TestTheMigrationFollowsTheSettingsAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable+`create table other (like issues including all)`, settingsOf(issuesTopic))
	wantTriggers := func(want string) {
		t.Helper()
		if got := a.text(`select string_agg(tgrelid::regclass::text, ' ') from pg_trigger`); got != want {
			t.Errorf("the triggers are on %q, want %q", got, want)
		}
	}
	a.migrate()
	// A second run does not wait for writers.
	writer := a.begin(`insert into issues values (1, 'a')`)
	a.migrate()
	must(t, writer.Commit(t.Context()))
	wantTriggers("issues issues")
	if queued := a.text(`select string_agg(kind, ' ') from jetbridge.outbox`); queued != "write" {
		t.Errorf("the outbox holds %q", queued)
	}

	a.settings = settingsOf(strings.Replace(issuesTopic, "public.issues", "other", 1))
	a.migrate()
	wantTriggers("other other")
	a.settings = settingsOf("{name: issues, reach: published}")
	a.migrate()
	wantTriggers("")
	a.settings = settingsOf(issuesTopic)
	a.migrate()
	a.migrate("--down")
	a.migrate("--down")
	wantTriggers("")
	a.exec(`insert into issues values (2, 'a'); create schema jetbridge`)
}

func TestTheManualsGrantsAreEnough(t *testing.T) {
	t.Parallel()
	slow(t)
	a := newApp(t, ownServer(t), issuesTable+`insert into issues values (1, 'a')`, settingsOf(issuesTopic))
	a.migrate()
	guide, err := os.ReadFile(filepath.Join(rig.Root(t), "docs/postgres.md"))
	must(t, err)
	must(t, a.server.Exec(a.name, `create role bridge login; create role writer`))
	a.exec(regexp.MustCompile("(?s)```sql\n(grant .*?)```").FindStringSubmatch(string(guide))[1])

	asBridge := *a
	asBridge.url = strings.Replace(a.url, a.name+"@", "bridge@", 1)
	b := asBridge.serve("")
	must(t, a.server.Exec(a.name, `set role writer`, `select jetbridge.publish('issues', 'a', '{}')`))
	b.WaitMetric("jetbridge_outbox_parked", 1)
	a.backfill("issues")
	a.wantTable(b, true)
	if b.Metric("jetbridge_postgres_ready") != 1 || strings.Contains(b.Log(), "denied") {
		t.Error("the bridge lacks a right")
	}

	// A backfill that could see only some rows would remove the others from the state.
	a.exec(`alter table issues enable row level security, force row level security; create policy only_b on issues using (tenant = 'b')`)
	wantExit(t, a.launch("backfill", "issues"), 1, "row-level security")
	a.exec(`insert into issues values (2, 'b'); alter table issues disable row level security`)
	a.wantTable(b, true)
}
