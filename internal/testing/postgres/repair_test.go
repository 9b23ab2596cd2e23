//go:build linux

package postgres

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/pgtest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const someIssues = `insert into issues select n, 't' || n % 3, 'title ' || n from generate_series(1, 200) n;`

// Each of these changes the rows, or what they look like, with no trace of that in the log.
func TestWhatTheLogDoesNotShowIsRepaired(t *testing.T) {
	t.Parallel()
	a, b := start(t, `
		create type tenant as enum ('t0', 't1', 't2');
		create table issues (id bigint primary key, tenant tenant, title text, version int not null default 0) partition by range (id);
		create table low partition of issues for values from (0) to (100);
		create table high partition of issues for values from (100) to (300);
		insert into issues select n, ('t' || n % 3)::tenant, 'title ' || n from generate_series(1, 200) n`, settingsOf(issuesTopic))
	for _, sql := range []string{
		`alter table issues alter title type int using length(title)`,
		`update issues set title = 1 where id = 5; alter table issues alter title type int using title + 1`,
		`alter type tenant rename value 't1' to 'renamed'`,
		`alter table issues drop version, add version int default 5`,
		`update high set title = 0; drop table high`,
		`create table high (like issues); insert into high values (150, 't0', 1, 1); alter table issues attach partition high for values from (100) to (300)`,
		`alter table issues detach partition high; delete from high; alter table issues attach partition high for values from (100) to (300)`,
		`alter table high set unlogged; insert into issues values (151, 't0', 1, 1); alter table high set logged`,
		`alter publication jetbridge drop table issues; delete from issues where id = 1; alter publication jetbridge add table issues`,
		`alter publication jetbridge set (publish = 'insert'); delete from issues where id = 2; alter publication jetbridge set (publish = 'insert, update, delete, truncate')`,
	} {
		s := follow(b, "issues")
		a.exec(sql)
		began := time.Now()
		expectTruncated(t, s)
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("subscribers were told %v after: %s", took, sql)
		}
		a.awaitTable(b)
		s.Close()
	}
}

func TestATableThatIsSwappedNeedsTheMigrationAndSaysSo(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+someIssues, settingsOf(issuesTopic))
	a.exec(`create table n (like issues including all); insert into n select * from issues;
		alter table issues rename to gone; alter table n rename to issues; update issues set version = 1 where id = 1`)
	awaitProblem(t, b, "the publication jetbridge does not cover the table public.issues; apply the output of jetbridge sql")
	rig.Eventually(t, "the state to be incomplete", func() bool { return !readState(t, b, "issues").Complete })
	b.Restart()
	wantExit(t, a.launch("backfill", "issues"), 1, "apply the output of jetbridge sql")
	if readState(t, b, "issues").Complete {
		t.Error("the state says that it is complete")
	}
	published := b.Metric("jetbridge_relay_published_total")
	a.migrate()
	a.awaitTable(b)
	if now := b.Metric("jetbridge_relay_published_total"); now != published+3 {
		t.Errorf("the repair took %v messages, want a loss, one row and the end", now-published)
	}
	a.exec(`update issues set version = 2 where id = 1; update gone set version = 3`)
	a.wantTable(b, true)
}

func TestADatabaseThatIsCreatedAgainFromItsSchema(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+someIssues, settingsOf(issuesTopic, "{name: chat, reach: published, payload_schema: {}}"))
	pgDump, err := pgtest.Program("pg_dump")
	must(t, err)
	schema, err := rig.Output(exec.Command(pgDump, "--schema-only", "--no-owner", a.url))
	must(t, err)
	chat := follow(b, "chat")

	// Postgres does not drop a database while its slot is in use.
	b.Pause()
	rig.Eventually(t, "the database to be dropped", func() bool { return a.server.Exec("postgres", "drop database "+a.name+" with (force)") == nil })
	b.Resume()
	rig.Eventually(t, "the state to be incomplete", func() bool { return !readState(t, b, "issues").Complete })
	must(t, a.server.Exec("postgres", "create database "+a.name+" owner "+a.name))
	a.db.Reset()
	must(t, a.psql(string(schema)))
	a.exec(`insert into issues values (1, 'other'), (500, 't1'); select jetbridge.publish('chat', '', '1')`)
	a.awaitTable(b)
	expectTruncated(t, chat)
	chat.Expect("event")
}

func TestLostNATSDataIsRepairedAndLeavesNoSlot(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable+someIssues, settingsOf(issuesTopic)+"nats: {embedded: {data_dir: data}}\n")
	a.migrate()
	b := a.serve("")
	a.drain(b)
	data, yesterday := filepath.Join(b.Dir, "data"), t.TempDir()
	b.Stop()
	must(t, os.CopyFS(yesterday, os.DirFS(data)))
	b.Start()
	a.exec(`delete from issues where id < 10; update issues set tenant = 'moved' where id < 20`)
	a.wantTable(b, true)

	b.Stop()
	must(t, os.RemoveAll(data))
	must(t, os.CopyFS(data, os.DirFS(yesterday)))
	b.Start()
	a.awaitTable(b)
	b.WaitLog("the stream has lost messages of the relay")

	// An empty stream is incomplete even while Postgres is out of reach.
	b.Stop()
	must(t, os.RemoveAll(data))
	b.Env = append(b.Env, "JETBRIDGE_POSTGRES_URL=postgres://"+rig.FreeAddress(t)+"/none")
	b.Start()
	if readState(t, b, "issues").Complete {
		t.Error("the empty state says that it is complete")
	}
	b.Stop()
	b.Env = b.Env[:len(b.Env)-1]
	b.Start()
	a.awaitTable(b)
	if slots := a.text(`select count(*) from pg_replication_slots where database = current_database()`); slots != "1" {
		t.Errorf("there are %s slots", slots)
	}
}

func TestBridgesWithTheirOwnNATSEachHaveEveryRow(t *testing.T) {
	t.Parallel()
	a, first := start(t, issuesTable+someIssues, settingsOf(issuesTopic, "{name: chat, reach: published, payload_schema: {}}"))
	second := a.serve("")
	a.drain(second)
	sockets := []*rig.Socket{follow(first, "chat"), follow(second, "chat")}
	a.exec(`update issues set version = 1; select jetbridge.publish('chat', '', '1')`)
	a.backfill("issues")
	for i, b := range []*rig.Bridge{first, second} {
		a.wantTable(b, true)
		sockets[i].Expect("event")
	}
}

func TestADatabaseThatLosesCommits(t *testing.T) {
	t.Parallel()
	a := newApp(t, ownServer(t, "synchronous_commit=off", "wal_writer_delay=10s"), issuesTable+someIssues, settingsOf(issuesTopic))
	a.migrate()
	b := a.serve("")
	a.drain(b)
	restart := func(meanwhile func() error) {
		t.Helper()
		a.server.Crash()
		must(t, meanwhile())
		must(t, a.server.Start())
		a.db.Reset()
	}

	// A commit that a crash undoes is never published, not even by a load.
	a.exec(`update issues set version = 1`)
	restart(func() error { return nil })
	a.wantTable(b, true)

	for i, promote := range []bool{false, true} {
		restart(a.server.Save)
		a.drain(b)
		a.exec(`delete from issues where id % 10 = $1`, i)
		a.wantTable(b, true)
		b.Pause()
		restart(func() error { return a.server.Restore(promote) })
		// The new history is longer than the lost one, so positions alone would not give it away.
		a.exec(`create table if not exists filler (n int); insert into filler select generate_series(1, 20000); update issues set title = title || '!' where id = 5`)
		b.Resume()
		a.awaitTable(b)
	}
	wantParts(t, b.Log(), "the database lacks a transaction that the stream has")
}

func TestASlotThatIsLostIsALossLikeAnyOther(t *testing.T) {
	t.Parallel()
	const unrelated = "{name: notes, reach: published, state: true}"
	a := newApp(t, ownServer(t, "max_slot_wal_keep_size=1MB"), issuesTable+someIssues, settingsOf(issuesTopic, unrelated, "{name: chat, reach: published, payload_schema: {}}"))
	a.migrate()
	b := a.serve("")
	a.exec(`select jetbridge.publish('chat', '', '1')`)
	a.drain(b)
	for i, statements := range [][]string{
		{`select pg_drop_replication_slot(slot_name) from pg_replication_slots`},
		{`select pg_replication_slot_advance(slot_name, pg_current_wal_flush_lsn()) from pg_replication_slots`},
		{`select pg_switch_wal()`, `checkpoint`, `select pg_switch_wal()`, `checkpoint`, `select 1 / count(*) from pg_replication_slots where wal_status = 'lost'`},
		{`drop publication jetbridge`, `delete from issues where id = 100`, `create publication jetbridge for table issues, jetbridge.outbox`},
	} {
		var head struct{ Head uint64 }
		b.Get("/head").Decode(t, &head)
		b.Stop()
		a.exec(fmt.Sprintf(`delete from issues where id = %d; select jetbridge.publish('chat', '', '2')`, i+1))
		rig.Eventually(t, "the slot to be free", func() bool { return a.text(`select bool_or(active) from pg_replication_slots`) == "false" })
		must(t, a.server.Exec(a.name, statements...))
		if strings.HasPrefix(statements[0], "drop publication") {
			must(t, a.server.Exec(a.name, `alter publication jetbridge owner to `+a.name))
			a.migrate()
		}
		b.Start()
		a.awaitTable(b)
		if i < 3 {
			expectTruncated(t, b.Dial(fmt.Sprint("topic=chat&since=", head.Head)))
		}
		a.drain(b)
	}
	if !readState(t, b, "notes").Complete {
		t.Error("a topic that Postgres never wrote to has turned incomplete")
	}
}

func TestALossThatOnlyTheStateKnowsIsRepaired(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+someIssues, settingsOf(issuesTopic))
	b.Publish("issues.t1", rig.Insert("stray", "1"))
	b.Publish("issues.t1", "", "Jetbridge-Lost", "by hand")
	a.awaitTable(b)
}
