//go:build linux

package postgres

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestJSONThatPostgresCannotConvertIsCommittedAndParked(t *testing.T) {
	t.Parallel()
	a, b := start(t, `create table t (id int primary key, v json)`, settingsOf(`{name: t, reach: published, state: true, table: {name: t, columns: [v]}}`))
	a.exec(`insert into t values (1, '{"a":"\u0000"}'), (2, '[1]'), (3, '"\ud83d"'), (4, '1e999999'), (5, '{"b": 2}')`)
	wantState := func(want entities, complete bool) {
		t.Helper()
		a.drain(b)
		if s := readState(t, b, "t"); s.Complete != complete || difference(s.entities(), want) != "" {
			t.Fatalf("complete: %v%s", s.Complete, difference(s.entities(), want))
		}
	}
	good := entities{" 2": `{"v":[1]}`, " 5": `{"v":{"b":2}}`}
	wantState(good, false)
	wantExit(t, a.launch("backfill", "t"), 1, "3 in jetbridge.parked")
	a.exec(`delete from t where id in (1, 3); update t set v = '4' where id = 4`)
	good[" 4"] = `{"v":4}`
	wantState(good, true)
}

func TestWritesGoOnWhileTheSettingsNameWhatIsGone(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`insert into issues select n, 'a', 'old' from generate_series(1, 9) n`, settingsOf(issuesTopic))
	for _, c := range []struct{ change, problem, undo string }{
		{`alter table issues rename title to w; update issues set w = 'new'`, "has no column title", `alter table issues rename w to title`},
		{`alter table issues drop version; delete from issues where id = 1`, "has no column version", `alter table issues add version int default 3`},
		{`alter table issues rename to u; delete from u where id = 2`, "there is no table public.issues", `alter table u rename to issues`},
		{`create table child () inherits (issues); insert into child values (99, 'a')`, "the table public.child inherits", `drop table child`},
	} {
		s := follow(b, "issues:a")
		a.exec(c.change)
		expectTruncated(t, s)
		awaitProblem(t, b, c.problem)
		if readState(t, b, "issues/a").Complete || b.Metric("jetbridge_postgres_ready") != 0 {
			t.Errorf("after %s, the state says that it is complete, or the relay that it is ready", c.change)
		}
		a.exec(c.undo)
		a.awaitTable(b)
	}
	b.WaitMetric("jetbridge_postgres_ready", 1)
}

func TestWritesGoOnWhileTheTableHasNoPrimaryKey(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`insert into issues select n, 'a', 'old' from generate_series(1, 9) n`, settingsOf(issuesTopic))
	const write = `update issues set title = 'new'; delete from issues where id = 1`
	a.exec(`alter table issues drop constraint issues_pkey`)
	if a.version() >= 18 {
		// Each replica identity has a change of the table after which Postgres refuses updates. The manual has the step for this one.
		for sql, refusal := range map[string]string{
			write: "does not have a replica identity",
			`alter table issues replica identity full, add twice int generated always as (version * 2);` + write: "cannot update table",
		} {
			_, err := a.db.Exec(t.Context(), sql)
			wantParts(t, fmt.Sprint(err), refusal)
		}
		a.exec(`alter table issues replica identity full`)
	}
	a.exec(write)
	awaitProblem(t, b, "has no primary key")
	a.exec(`alter table issues add primary key (id)`)
	a.awaitTable(b)
}

func TestSerializableWritersNeverAbort(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`insert into issues select n, 'a' from generate_series(1, 50) n`, settingsOf(issuesTopic, "{name: chat, reach: published, payload_schema: {}}"))
	a.exec(`analyze jetbridge.outbox`) // A scan of an empty table is then the cheapest plan.
	var writers sync.WaitGroup
	for id := range 4 {
		writers.Go(func() {
			for range 50 {
				err := pgx.BeginTxFunc(t.Context(), a.db, pgx.TxOptions{IsoLevel: pgx.Serializable}, func(tx pgx.Tx) error {
					_, err := tx.Exec(t.Context(), fmt.Sprintf(`
						insert into issues values (%d, 'a') on conflict (id) do update set version = issues.version + 1;
						select jetbridge.publish('chat', 'room', '1')`, id+1))
					return err
				})
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
	a.wantTable(b, true)
}

func TestAPreparedTransactionIsPublishedWhenItCommits(t *testing.T) {
	t.Parallel()
	// A prepared transaction holds up the creation of every slot on its server.
	a := newApp(t, ownServer(t), issuesTable, settingsOf(issuesTopic))
	a.migrate()
	b := a.serve("")
	a.drain(b)
	s := follow(b, "issues")
	a.exec(`begin; insert into issues values (1, 'a'); select jetbridge.publish('issues', 'a', '{"headers":{"control":"snapshot-start"}}'); prepare transaction 'x'`)
	a.exec(`insert into issues values (2, 'a')`)
	expect(t, s, "a insert 2")
	a.exec(`commit prepared 'x'`)
	expect(t, s, "a insert 1", "a snapshot-start")
}

func TestTheOwnerAddsAPartitionAfterAnotherRoleHasMigrated(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), strings.TrimSuffix(issuesTable, ";")+` partition by range (id);
		create table low partition of issues for values from (0) to (100)`, settingsOf(issuesTopic))
	migrator := *a
	migrator.url = strings.Replace(a.url, a.name+"@", a.name+"_migrator@", 1)
	must(t, a.server.Exec(a.name, fmt.Sprintf(`create role %[1]s_migrator login replication bypassrls in role %[1]s`, a.name)))
	migrator.migrate()
	b := migrator.serve("")
	a.drain(b)

	// An empty partition loses nothing, so nobody is told of a loss.
	s := follow(b, "issues")
	a.exec(`create table high partition of issues for values from (100) to (200)`)
	must(t, a.server.Exec(a.name, `grant usage on schema jetbridge to public; grant select on jetbridge.slots to public`))
	rig.Eventually(t, "the relay to know both partitions", func() bool {
		return a.text(`select count(*) from jetbridge.slots, jsonb_object_keys(shapes->'issues'->'leaves')`) == "2"
	})
	a.exec(`insert into issues values (101, 'a'); update issues set tenant = 'b'; delete from issues`)
	expect(t, s, "a insert 101", "a delete 101", "b insert 101", "b delete 101")
}

func TestGeneratedColumnsOfEachKind(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), `
		create table t (
			qty int, price numeric, name text,
			id text generated always as ('k' || qty) stored primary key,
			owner text generated always as (lower(name)) stored,
			total numeric generated always as (qty * price) stored);
		insert into t values (1, 2.5, 'Ann')`, settingsOf(`{name: t, reach: published, state: true, table: {name: t, subject: [owner], columns: [total]}}`))
	a.migrate()
	b := a.serve("")
	wantRow := func(name, value string) {
		t.Helper()
		rig.Eventually(t, name+" to be "+value, func() bool {
			s := readState(t, b, "t")
			return s.Complete && difference(s.entities(), entities{name: value}) == ""
		})
	}
	wantRow("ann k1", `{"total":2.5}`)
	s := follow(b, "t")
	a.exec(`update t set qty = 2, name = 'BOB'`)
	expect(t, s, "ann delete k1", "bob insert k2")
	wantRow("bob k2", `{"total":5.0}`)
	if a.version() >= 18 {
		// The migration is not applied again, and updates must still work.
		a.exec(`alter table t drop total, add total numeric generated always as (qty * price * 10)`)
		wantRow("bob k2", `{"total":50.0}`)
		a.exec(`update t set price = 1`)
		wantRow("bob k2", `{"total":20}`)
	}
}

func TestEveryKindOfValueAndOfWrite(t *testing.T) {
	t.Parallel()
	const columns = "f, n, d, ts, iv, list, grid, mood, h, path, ci, raw, pair, positive, money, span, ip, flag, bits, doc, big"
	a := newApp(t, sharedServer(t), `
		create extension hstore; create extension ltree; create extension citext;
		create type mood as enum ('sad', 'glad');
		create type pair as (a int, b text);
		create domain positive as int not null check (value > 0);
		create table parent (id int primary key);
		create table t (
			id int primary key, parent int references parent on delete cascade,
			f float8, n numeric, d date, ts timestamptz, iv interval, list text[], grid int[][], mood mood, h hstore, path ltree, ci citext,
			raw bytea, pair pair, positive positive default 1, money money, span tstzrange, ip inet, flag bool, bits bit(3), doc jsonb, big text);
		insert into parent values (1), (2);
		alter table t enable row level security; create policy all_rows on t using (true)`,
		settingsOf(`{name: t, reach: published, state: true, table: {name: t, columns: [`+columns+`]}}`))
	a.migrate()
	b := a.serve("")
	a.drain(b)
	s := follow(b, "t")
	wantEqual := func() {
		t.Helper()
		a.drain(b)
		got := readState(t, b, "t")
		var values []string
		for _, e := range got.Events {
			values = append(values, fmt.Sprintf("%q:%s", e.Data.Key, e.Data.Value))
		}
		var same bool
		tx := a.begin(`set local timezone = 'UTC'`)
		must(t, tx.QueryRow(t.Context(), `select coalesce(jsonb_object_agg(id, to_jsonb(t) - 'id' - 'parent'), '{}')::text = $1::jsonb::text from t`,
			"{"+strings.Join(values, ",")+"}").Scan(&same))
		must(t, tx.Rollback(t.Context()))
		if !same || !got.Complete {
			t.Fatalf("the state says complete: %v, and has %.2000s", got.Complete, values)
		}
	}
	a.exec(`begin; set local timezone = 'Asia/Tokyo'; set local datestyle = 'German, DMY'; set local intervalstyle = 'sql_standard'; set local extra_float_digits = -3;
		insert into t values
			(1, 1, 'NaN', 'NaN', 'infinity', '-infinity', '-1 day 2 hours', '{a,NULL,"b,c"}', '{{1,2},{3,4}}', 'glad', 'a=>1, b=>NULL', 'a.b', 'MiXed', '\x00ff',
				'(,)', 2, 1234.5, '[2026-02-01,2026-02-03)', '10.0.0.1', true, '101', '{"z": [1.0, "é"]}',
				(select string_agg(md5(n::text), '') from generate_series(1, 5000) n)),
			(2, 2, 0.1 + 0.2::float8, 'Infinity', '2026-02-01', '2026-02-01 10:00:00.5', '1 year', '{}', null, null, '', '', '', '', null, 1, null, 'empty', null, null, null, 'null', '');
		commit`)
	wantEqual()
	expect(t, s, "insert 1", "insert 2")

	// Each update has the large column that it left alone, though the row has changed again since.
	a.exec(`update t set flag = false where id = 1; update t set mood = 'sad' where id = 1; update t set big = 'small' where id = 1`)
	for _, wantLarge := range []bool{true, true, false} {
		if e := expect(t, s, "update 1"); len(e.Data.Value) > 160_000 != wantLarge {
			t.Errorf("the value has %d bytes", len(e.Data.Value))
		}
	}
	wantExit(t, a.launch("backfill", "t"), 0, "published 0 changes")

	writes := []string{
		`update t set id = 9 where id = 1; update t set id = 1 where id = 2; update t set id = 2 where id = 9`,
		`insert into t (id, parent) values (1, 1), (3, 2) on conflict (id) do update set n = 7`,
		`copy t (id) from stdin`,
		`delete from parent where id = 2`,
	}
	if a.version() >= 15 {
		writes = append(writes, `merge into t using (values (2), (4)) v (id) on t.id = v.id when matched then update set n = 8 when not matched then insert (id) values (v.id)`)
	}
	for _, sql := range writes {
		if strings.HasPrefix(sql, "copy") {
			_, err := a.db.CopyFrom(t.Context(), pgx.Identifier{"t"}, []string{"id"}, pgx.CopyFromRows([][]any{{10}, {11}}))
			must(t, err)
		} else {
			a.exec(sql)
		}
		wantEqual()
	}
	must(t, a.server.Exec(a.name, `create role `+a.name+`_writer`, `grant insert on t to `+a.name+`_writer`, `set role `+a.name+`_writer`, `insert into t (id) values (20)`))
	wantEqual()
}

func TestAnOlderSnapshotsWritesOfOneKey(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`insert into issues values (1, 'a', 'old')`, settingsOf(issuesTopic))
	older := a.begin(`set transaction isolation level repeatable read; select count(*) from issues`)
	a.exec(`delete from issues where id = 1`)
	_, err := older.Exec(t.Context(), `insert into issues values (1, 'a', 'new'); delete from issues where title = 'new'`)
	must(t, err)
	must(t, older.Commit(t.Context()))
	a.wantTable(b, true)
}

func TestTheMigrationDoesNotQueueTheAppsWritesForLong(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(`{name: issues, reach: published, table: {name: issues, subject: [tenant], columns: [id]}}`))
	reader := a.begin(`select from issues`)
	began := time.Now()
	if err := a.tryMigrate(); err == nil || !strings.Contains(err.Error(), "lock timeout") || time.Since(began) > rig.Patience/2 {
		t.Errorf("got %v after %v", err, time.Since(began))
	}
	must(t, reader.Commit(t.Context()))
	a.migrate()

	// A second run waits for nobody.
	writer := a.begin(`insert into issues values (1, 'a'); select jetbridge.publish('issues', 'a', '{}')`)
	a.migrate()
	must(t, writer.Commit(t.Context()))
}
