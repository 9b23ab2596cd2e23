//go:build linux

package postgres

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestCommittedChangesReachASocketInOrder(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable, settingsOf(issuesTopic))
	s := follow(b, "issues")

	txid := a.text(`select pg_current_xact_id()::text::bigint + 1`)
	a.exec(`insert into issues values (9007199254740993, 'a', 'first', 0, 'hidden')`)
	e := expect(t, s, "a insert 9007199254740993")
	if d := e.Data; d.Type != "issues" || string(d.Value) != `{"id":9007199254740993,"title":"first","version":0}` || len(d.Headers.Txid) < len(txid) {
		t.Errorf("got %+v with the value %s", d, d.Value)
	}

	// Rollbacks and columns that are not listed publish nothing.
	must(t, a.begin(`insert into issues values (2, 'a')`).Rollback(t.Context()))
	a.exec(`begin; savepoint s; delete from issues; rollback to s; update issues set secret = 'other'; commit`)
	a.exec(`update issues set title = 'second'; update issues set id = 1; update issues set tenant = 'b'`)
	expect(t, s, "a update 9007199254740993", "a delete 9007199254740993", "a insert 1", "a delete 1", "b insert 1")

	// The transaction with the lower id in the outbox commits last.
	early := a.begin(`insert into issues values (3, 'a')`)
	must(t, early.QueryRow(t.Context(), `select pg_current_xact_id()::text`).Scan(&txid))
	a.exec(`insert into issues values (4, 'a')`)
	expect(t, s, "a insert 4")
	must(t, early.Commit(t.Context()))
	if e := expect(t, s, "a insert 3"); e.Data.Headers.Txid != txid {
		t.Errorf("the txid is %q, want %q", e.Data.Headers.Txid, txid)
	}

	// With no notification, the relay's polling finds the change.
	a.exec(`begin; set local jetbridge.notify = off; delete from issues where id = 4; commit`)
	expect(t, s, "a delete 4")
	a.wantTable(b, true)

	// The truncating transaction cannot see the row of c, which only the state knows of.
	late := a.begin(`set transaction isolation level repeatable read; select 1`)
	a.exec(`insert into issues values (5, 'c')`)
	_, err := late.Exec(t.Context(), `truncate issues; insert into issues values (6, 'a')`)
	must(t, err)
	must(t, late.Commit(t.Context()))
	expect(t, s, "c insert 5", "a reset", "b reset", "c reset", "a insert 6")
	a.wantTable(b, true)
	b.WaitMetric("jetbridge_relay_published_total", 14)
}

func TestNamesAndValuesStayText(t *testing.T) {
	t.Parallel()
	const odd = `It's "$jetbridge$" $body$ $json$ %s \ *.x`
	quoted := `"` + strings.ReplaceAll(odd, `"`, `""`) + `"`
	var wide []string
	for i := range 120 {
		wide = append(wide, fmt.Sprint("c", i))
	}
	a, b := start(t, fmt.Sprintf(`
		create schema "My.Schema";
		create table "My.Schema".%[1]s ("Id" text, "select" timestamptz, %[1]s text, "new" numeric, size char(3), primary key ("Id", "select"));
		create table "order" (after char(4) primary key, "user" text, t int, removes int);
		create table wide (%[2]s int, primary key (c0));`, quoted, strings.Join(wide, " int, ")),
		"auth: {anonymous: true, jwt: {secret: a-secret-of-at-least-thirty-two-bytes}}\ntopics:\n"+fmt.Sprintf(`
  - {name: odd, reach: published, state: true, table: {name: %q, subject: [%q, Id], columns: [new, %[2]q, size]}}
  - {name: orders, owner: subject, state: true, table: {name: order, subject: [user], columns: [t, removes]}}
  - {name: %s, reach: published, table: {name: '"public"."wide"', columns: [%s]}}`,
			"My.Schema."+odd, odd, strings.Repeat("long", 20), strings.Join(wide, ", ")))

	s := follow(b, "odd")
	a.exec(`begin; set local timezone = 'Asia/Tokyo'; insert into "My.Schema".` + quoted +
		` values ('a.b', '2026-01-02 03:04:05Z', e'* >,%''\n"é', 123456789012345678901234567890.000000000000000000010, 'x'); commit`)
	const subject, key = `%2A%20%3E%2C%25'%0A"é.a%2Eb`, `["a.b","2026-01-02T03:04:05+00:00"]`
	e := expect(t, s, subject+" insert "+key)
	if wantParts(t, string(e.Data.Value), `"new":123456789012345678901234567890.000000000000000000010`, `"size":"x  "`); e.Data.Type != odd {
		t.Errorf("the type is %q", e.Data.Type)
	}
	a.backfill("odd")
	expect(t, s, subject+" snapshot-start", subject+" insert "+key, subject+" snapshot-end")
	if got := readState(t, b, "odd/"+url.PathEscape(subject)); len(got.Events) != 1 {
		t.Errorf("the state is %+v", got)
	}

	// An owner's subject is the identity as it is.
	token := a.launch("token", "--sub", "ann@acme.com")
	wantExit(t, token, 0)
	s = follow(b, "orders", "Authorization", "Bearer "+strings.TrimSpace(token.Output()))
	a.exec(`insert into "order" values ('ab', 'bob', 1, 1), ('ac', 'ann@acme.com', 1, 1)`)
	expect(t, s, "ann@acme.com insert ac")
	a.backfill("orders")
	expect(t, s, "ann@acme.com snapshot-start", "ann@acme.com insert ac", "ann@acme.com snapshot-end")

	// A topic needs neither a subject nor state.
	s = follow(b, strings.Repeat("long", 20))
	a.exec(`insert into wide (c0, c119) values (1, 119); truncate wide`)
	wantParts(t, string(expect(t, s, "insert 1").Data.Value), `"c0":1`, `"c60":null`, `"c119":119`)
	expect(t, s, "reset")
	if parked := a.text(`select string_agg(reason, '; ') from jetbridge.parked`); parked != "" {
		t.Errorf("parked: %s", parked)
	}
}

// The app's trigger runs inside the statement, so jetbridge's sees the later change first.
func TestAChangeThatAnotherTriggerMakesComesLast(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`
		create function amend() returns trigger language plpgsql as $$ begin
			if pg_trigger_depth() > 1 then return null;
			elsif tg_op = 'DELETE' then insert into issues select old.* where old.title = 'undying';
			elsif new.title = 'doomed' then delete from issues where id = new.id;
			elsif new.title = 'moving' then update issues set tenant = 'elsewhere' where id = new.id;
			else update issues set version = version + 1;
			end if;
			return null;
		end $$;
		create trigger a_first after insert or update or delete on issues for each row execute function amend();`, settingsOf(issuesTopic))
	for _, sql := range []string{
		`insert into issues values (1, 'a', 'plain'), (2, 'a', 'doomed'), (3, 'a', 'moving'), (4, 'a', 'undying')`,
		`update issues set tenant = 'b'`,
		`delete from issues`,
	} {
		a.exec(sql)
		a.wantTable(b, true)
	}
}

// A function's statement ends before the one that calls it, so its trigger runs first too.
func TestAChangeThatAFunctionOfTheSameStatementMakesComesLast(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`
		create function run(statement text) returns void language plpgsql as $$ begin execute statement; end $$;`, settingsOf(issuesTopic))
	for _, sql := range []string{
		`with added as (insert into issues values (1, 'a') returning id) select run('update issues set version = 1') from added`,
		`update issues set version = 2 returning run($$update issues set tenant = 'b'$$)`,
		`delete from issues returning run($$insert into issues values (1, 'b')$$)`,
		`update issues set id = 2 returning run('delete from issues')`,
	} {
		a.exec(sql)
		a.wantTable(b, true)
	}
}

func TestSubjectsThatACollationFindsEqualStayApart(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`
		create collation caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		alter table issues alter tenant type text collate caseless;`, settingsOf(issuesTopic))
	a.exec(`insert into issues values (1, 'acme'); update issues set tenant = 'ACME'`)
	a.wantTable(b, true)
}

func TestAnOpenConnectionCanWriteAfterAColumnChangesItsType(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic))
	a.migrate()
	const writes = `insert into issues values (1, 'a'); update issues set version = 1; update issues set id = 2; delete from issues;`
	a.exec(writes + `alter table issues alter id type int, alter tenant type varchar(9), alter version type bigint;` + writes)
	if queued := a.text(`select count(*) from jetbridge.outbox`); queued != "10" {
		t.Errorf("%s changes are queued", queued)
	}
}

func TestAPartitionedTable(t *testing.T) {
	t.Parallel()
	a, b := start(t, strings.TrimSuffix(issuesTable, ";")+` partition by range (id);
		create table low partition of issues for values from (0) to (100);
		create table high partition of issues for values from (100) to (200);
		insert into issues select n, 't' || n % 3 from generate_series(90, 110) n;`, settingsOf(issuesTopic))
	a.migrate()
	a.backfill("issues")
	for _, sql := range []string{
		`update issues set id = id + 50 where id < 95`,
		`truncate low`,
		`insert into low values (1, 't0'); truncate issues; insert into high values (101, 't0')`,
		`begin isolation level repeatable read; truncate issues; commit`,
	} {
		a.exec(sql)
		a.wantTable(b, true)
	}

	// The truncate also removes a row that its transaction cannot see.
	tx := a.begin(`set transaction isolation level repeatable read; select 1`)
	a.exec(`insert into low values (2, 't0')`)
	_, err := tx.Exec(t.Context(), `truncate low`)
	must(t, errors.Join(err, tx.Commit(t.Context())))
	a.drain()
	if s := readState(t, b, "issues"); s.Complete {
		t.Errorf("the table is empty, and the state is %+v", s)
	}
}

func TestPublishingFromSQL(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable, `
auth: {anonymous: true, jwt: {secret: a-secret-of-at-least-thirty-two-bytes}}
stream: {subject_prefix: app}
topics: [`+issuesTopic+`, {name: chat, reach: published, payload_schema: {type: object}}, {name: inbox, payload_schema: {}}]`)
	token := a.launch("token", "--sub", "o'neil, ann")
	wantExit(t, token, 0)
	s := b.Dial("topic=issues&topic=chat&topic=inbox", "Authorization", "Bearer "+strings.TrimSpace(token.Output()))
	s.Expect("subscribed", "subscribed", "subscribed")

	// A role that may write to the table needs no right in the schema jetbridge, and has none.
	must(t, a.server.Exec(a.name, `create role writer`, `grant insert on issues to writer`, `set role writer`, `insert into issues values (1, 'a')`))
	if err := a.server.Exec(a.name, `set role writer`, `select jetbridge.publish('chat', '', '{}')`); err == nil {
		t.Error("any role may publish")
	}
	a.exec(`begin; select jetbridge.publish('chat', 'no', '{}'); rollback`)
	a.exec(`
		select jetbridge.publish('chat', 'room.7', '{"n": 1.10}');
		select jetbridge.publish('chat', 'room.*', '{}'), jetbridge.publish('chat', 'room', '[]'), jetbridge.publish('nowhere', '', '{}');
		insert into issues values (2, 'a');
		select jetbridge.publish('inbox', null, '"for bob"', array['bob']), jetbridge.publish('inbox', null, '"for nobody"');
		select jetbridge.publish('inbox', null, '"for ann"', array['bob', 'o''neil, ann']);`)
	for _, want := range []string{`issues a {"type"`, `chat room.7 {"n":1.10}`, `issues a {"type"`, `inbox  "for ann"`} {
		f := s.Expect("event")
		wantParts(t, fmt.Sprintf("%s %s %s", f.Topic, f.Subject, f.Data), want)
	}
	b.WaitMetric("jetbridge_outbox_parked", 4)
	wantParts(t, a.text(`select string_agg(reason, '; ') from jetbridge.parked`), "wildcard", "object", "not declared", "Jetbridge-Audience")
	a.wantTable(b, true)
}

func TestARowThatCannotBePublishedIsParked(t *testing.T) {
	t.Parallel()
	typed := strings.Replace(issuesTopic, "state:", "types: {issues: {properties: {version: {minimum: 0}}}}, state:", 1)
	a, b := start(t, issuesTable, settingsOf(typed)+"limits: {max_event_bytes: 2000}\n")
	a.exec(`insert into issues values (1, 'a'), (2, 'b')`)
	a.wantTable(b, true)
	pages := []*page{openPage(t, b, ""), openPage(t, b, "a"), openPage(t, b, "b"), openPage(t, b, "new")}

	a.exec(`
		update issues set version = -1 where id = 1;
		insert into issues values (3, null, ''), (4, '', ''), (5, 'new', repeat('x', 3000)), (6, 'a', repeat('x', 1750)), (7, repeat('x', 1100), '');
		insert into issues values (8, 'b', 'the rest go on')`)
	b.WaitMetric("jetbridge_outbox_parked", 6)
	b.WaitMetric("jetbridge_relay_parked_total", 6)
	b.WaitMetric(`jetbridge_state_complete{topic="issues"}`, 0)
	wantParts(t, a.text(`select string_agg(reason, '; ') from jetbridge.parked`),
		"version", "the subject column tenant is null or empty", "limits.max_event_bytes (2000)", "with its headers", "longer than 1024")
	a.drain()
	for _, p := range pages {
		p.wantState(b, false)
	}
	if s := readState(t, b, "issues/b"); len(s.Events) != 2 {
		t.Errorf("the subject b has %+v", s)
	}

	// While the rows are bad, a backfill cannot make the topic complete.
	wantExit(t, a.launch("backfill", "issues"), 1, "incomplete", "6 in jetbridge.parked", "version")
	a.drain()
	for _, p := range pages {
		p.wantState(b, false)
	}
	b.WaitMetric("jetbridge_outbox_parked", 6)

	a.exec(`update issues set version = 1 where id = 1; update issues set tenant = 'a' where id = 3; delete from issues where id between 4 and 7`)
	a.wantTable(b, false)
	a.backfill("issues")
	a.wantTable(b, true)
	for _, p := range pages {
		p.wantState(b, true)
	}
	b.WaitMetric("jetbridge_outbox_parked", 0)

	// Pages are told of the next one too.
	a.exec(`update issues set version = -1 where id = 1`)
	a.drain()
	pages[1].wantState(b, false)
	if b.Metric("jetbridge_rejected_total") != 0 {
		t.Error("an invalid message reached the stream")
	}
}

func TestAnAdoptedStreamWithNoAtomicBatches(t *testing.T) {
	t.Parallel()
	slow(t)
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic)+"stream: {name: SHOP, manage: false}\n")
	a.migrate()
	nats := rig.StartNATS(t)
	createStream(t, nats.URL, 1000)
	a.exec(`insert into issues select n, 'a', repeat('x', case n when 20 then 1000 else 1 end) from generate_series(1, 40) n`)
	b := a.serve(nats.URL)
	b.WaitMetric("jetbridge_outbox_parked", 1)
	wantParts(t, a.text(`select reason from jetbridge.parked`), "max_msg_size (1000)")
	a.exec(`update issues set title = 'short'`)
	a.backfill("issues")
	a.wantTable(b, true)
}

func TestAResetOrSnapshotDoesNotHideALaterParkedRow(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable, settingsOf(issuesTopic))
	p := openPage(t, b, "a")
	const bad = `{"type":"issues"}`
	for _, messages := range [][]string{
		{bad, `{"headers":{"control":"reset"}}`, bad},
		{`{"headers":{"control":"snapshot-start"}}`, bad, `{"headers":{"control":"snapshot-end"}}`},
	} {
		a.exec(`select jetbridge.publish('issues', 'a', m::jsonb) from unnest($1::text[]) m`, messages)
		a.drain()
		if readState(t, b, "issues/a").Complete {
			t.Errorf("after %s, the state says that it is complete", messages)
		}
		p.wantState(b, false)
	}
}

func TestADatabaseThatDoesNotCheckItsTextIsRefused(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), "select", settingsOf(issuesTopic))
	a.db.Reset()
	must(t, a.server.Exec("postgres", "drop database "+a.name+" with (force)",
		"create database "+a.name+" owner "+a.name+" template template0 encoding 'SQL_ASCII' locale 'C'"))
	a.exec(issuesTable)
	if err := a.tryMigrate(); err == nil || !strings.Contains(err.Error(), "the database has the encoding SQL_ASCII") {
		t.Errorf("got %v", err)
	}
}
