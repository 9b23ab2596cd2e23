//go:build linux

package postgres

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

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

	// The transaction that began first commits last.
	early := a.begin(`insert into issues values (3, 'a')`)
	must(t, early.QueryRow(t.Context(), `select pg_current_xact_id()::text`).Scan(&txid))
	a.exec(`insert into issues values (4, 'a')`)
	expect(t, s, "a insert 4")
	must(t, early.Commit(t.Context()))
	if e := expect(t, s, "a insert 3"); e.Data.Headers.Txid != txid {
		t.Errorf("the txid is %q, want %q", e.Data.Headers.Txid, txid)
	}

	a.exec(`delete from issues where id = 4`)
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
	b.WaitMetric("jetbridge_relay_published_total", 15) // One is the mark that ended the first load.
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
	wantExit(t, a.launch("backfill", "odd"), 0, "compared 1 rows and published 0 changes")
	wantExit(t, a.launch("backfill", "odd", "--all"), 0, "published 1 changes")
	expect(t, s, subject+" update "+key)
	if got := readState(t, b, "odd/"+url.PathEscape(subject)); len(got.Events) != 1 {
		t.Errorf("the state is %+v", got)
	}

	// An owner's subject is the identity as it is.
	token := a.launch("token", "--sub", "ann@acme.com")
	wantExit(t, token, 0)
	b.WaitStatus("/head?committed=1&topic=orders", 200)
	s = follow(b, "orders", "Authorization", "Bearer "+strings.TrimSpace(token.Output()))
	a.exec(`insert into "order" values ('ab', 'bob', 1, 1), ('ac', 'ann@acme.com', 1, 1)`)
	expect(t, s, "ann@acme.com insert ac")

	// A topic needs neither a subject nor state.
	s = follow(b, strings.Repeat("long", 20))
	a.exec(`insert into wide (c0, c119) values (1, 119); truncate wide`)
	wantParts(t, string(expect(t, s, "insert 1").Data.Value), `"c0":1`, `"c60":null`, `"c119":119`)
	expect(t, s, "reset")
	if parked := a.text(`select string_agg(reason, '; ') from jetbridge.parked`); parked != "" {
		t.Errorf("parked: %s", parked)
	}
}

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
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic))
	if a.text(`select count(*) from pg_collation where collprovider = 'i'`) == "0" {
		t.Skip("this Postgres was built without ICU, so it has no such collation")
	}
	a.exec(`create collation caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		alter table issues alter tenant type text collate caseless`)
	a.migrate()
	b := a.serve("")
	a.drain(b)
	a.exec(`insert into issues values (1, 'acme'); update issues set tenant = 'ACME'`)
	a.wantTable(b, true)
}

func TestAPartitionedTable(t *testing.T) {
	t.Parallel()
	a, b := start(t, strings.TrimSuffix(issuesTable, ";")+` partition by range (id);
		create table low partition of issues for values from (0) to (100);
		create table high (secret text, version int not null default 0, gone int, title text, tenant text, id bigint not null);
		alter table high drop gone;
		alter table issues attach partition high for values from (100) to (200);
		insert into issues select n, 't' || n % 3 from generate_series(90, 110) n;`, settingsOf(issuesTopic))
	a.awaitTable(b)
	for _, sql := range []string{
		`update issues set id = id + 50 where id < 95`,
		`truncate low`,
		`insert into low values (1, 't0'); truncate issues; insert into issues values (101, 't0'), (2, 't1')`,
		// The new partition has the default replica identity, so the log lacks its old rows.
		`create table later partition of issues default; insert into issues select n, 't1', repeat(md5(n::text), 9) from generate_series(300, 310) n`,
		`update issues set tenant = 't2' where id = 300; update issues set id = 400 where id = 301; delete from issues where id = 302`,
		`update issues set title = (select string_agg(md5(n::text), '') from generate_series(1, 5000) n) where id = 303`,
		`update issues set version = 7, tenant = 't0' where id = 303`,
	} {
		a.exec(sql)
		a.awaitTable(b)
	}

	// The truncate also removes a row that its transaction cannot see.
	tx := a.begin(`set transaction isolation level repeatable read; select 1`)
	a.exec(`insert into low values (3, 't0')`)
	_, err := tx.Exec(t.Context(), `truncate low`)
	must(t, errors.Join(err, tx.Commit(t.Context())))
	a.awaitTable(b)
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
		select jetbridge.publish('chat', 'room.*', '{}'), jetbridge.publish('nowhere', '', '{}');
		insert into issues values (2, 'a');
		select jetbridge.publish('inbox', null, '"for bob"', array['bob']);
		select jetbridge.publish('chat', 'room', '{"for": "nobody"}', audience => (select array_agg(tenant) from issues where false));
		select jetbridge.publish('inbox', null, '"for ann"', array['bob', null, 'o''neil, ann']);`)
	for _, want := range []string{`issues a {"type"`, `chat room.7 {"n":1.10}`, `issues a {"type"`, `inbox  "for ann"`} {
		f := s.Expect("event")
		wantParts(t, fmt.Sprintf("%s %s %s", f.Topic, f.Subject, f.Data), want)
	}
	b.WaitMetric("jetbridge_outbox_parked", 2)
	wantParts(t, a.text(`select string_agg(reason, '; ') from jetbridge.parked`), "wildcard", "not declared")
	a.wantTable(b, true)

	// Only those who would have got an oversized message are told.
	other := follow(b, "chat:other")
	a.exec(`select jetbridge.publish('inbox', null, to_jsonb(repeat('x', 600000)), array['bob']);
		select jetbridge.publish('chat', 'room', jsonb_build_object('text', repeat('x', 600000))); select jetbridge.publish('chat', 'other', '{}')`)
	if f := s.Expect("subscribed"); !f.Truncated || f.Topic != "chat" {
		t.Errorf("got %s", f.Raw)
	}
	other.Expect("event")
	rig.Eventually(t, "the outbox to be empty", func() bool { return a.text(`select count(*) from jetbridge.outbox`) == "0" })
}

func TestMessagesWaitForTheFirstBridge(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), "select", settingsOf("{name: chat, reach: published, payload_schema: {}}"))
	a.migrate()
	a.exec(`select jetbridge.publish('chat', 'room', to_jsonb(n)) from generate_series(1, 2500) n`)
	b := a.serve("")
	a.exec(`select jetbridge.publish('chat', 'room', '2501')`)
	s := follow(b, "chat&since=0")
	for n := 1; n <= 2501; n++ {
		if f := s.Expect("event"); string(f.Data) != fmt.Sprint(n) {
			t.Fatalf("message %d is %s", n, f.Data)
		}
	}
}

func TestARowThatCannotBePublishedIsALossOnItsSubjectAlone(t *testing.T) {
	t.Parallel()
	typed := strings.Replace(issuesTopic, "state:", "types: {issues: {properties: {version: {minimum: 0}}}}, state:", 1)
	a, b := start(t, issuesTable+`insert into issues values (1, 'a', ''), (2, 'b', ''), (9, 'old', repeat('x', 600000))`, settingsOf(typed))
	wantComplete := func(want map[string]bool) {
		t.Helper()
		a.drain(b)
		for subject, complete := range want {
			if s := readState(t, b, "issues/"+subject); s.Complete != complete {
				t.Errorf("the subject %s says complete: %v", subject, s.Complete)
			}
		}
	}
	wantComplete(map[string]bool{"a": true, "b": true, "old": false})
	affected, other := follow(b, "issues:a"), follow(b, "issues:b")

	a.exec(`
		update issues set version = -1 where id = 1;
		insert into issues values (3, null, ''), (4, '', ''), (5, 'new', repeat('x', 600000)), (6, 'a', repeat('x', 524100)), (7, repeat('x', 1100), '');
		insert into issues values (8, 'b', 'the rest go on')`)
	expectTruncated(t, affected)
	expect(t, other, "b insert 8")
	wantComplete(map[string]bool{"a": false, "b": true, "new": false, "none": true})
	b.WaitMetric("jetbridge_outbox_parked", 7)
	b.WaitMetric("jetbridge_relay_parked_total", 7)
	wantParts(t, a.text(`select string_agg(reason, '; ') from jetbridge.parked`),
		"version", "the subject column tenant is null or empty", "limits.max_event_bytes (524288)", "longer than 1024")

	// While the rows are bad, a backfill changes nothing, and says why.
	published := b.Metric("jetbridge_relay_published_total")
	wantExit(t, a.launch("backfill", "issues"), 1, "7 in jetbridge.parked")
	if now := b.Metric("jetbridge_relay_published_total"); now != published {
		t.Errorf("the backfill published %v messages", now-published)
	}

	// Erasing a subject removes its parked rows, and no others.
	if r := b.Keyed("POST", "/admin/erase", `{"topic":"issues","subject":"old"}`); r.Status >= 300 {
		t.Fatalf("got %d %s", r.Status, r.Body)
	}
	if keys := a.text(`select string_agg(key, ' ' order by key) from jetbridge.parked`); keys != "1 3 4 5 6 7" {
		t.Errorf("the parked rows are %s", keys)
	}

	a.exec(`update issues set version = 0 where id = 1; update issues set tenant = 'a' where id = 3; delete from issues where id in (4, 6, 7, 9)`)
	wantComplete(map[string]bool{"a": true, "new": false})
	a.exec(`update issues set title = 'short', tenant = 'b' where id = 5`)
	a.wantTable(b, true)
	b.WaitMetric("jetbridge_outbox_parked", 0)
	if b.Metric("jetbridge_rejected_total") != 0 {
		t.Error("an invalid message reached the stream")
	}
}

func TestAnAdoptedStreamWithNoAtomicBatches(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic)+"stream: {name: SHOP, manage: false}\n")
	a.migrate()
	nats := rig.StartNATS(t)
	_, err := rig.Connect(t, nats.URL).JS.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "SHOP", Subjects: []string{"issues", "issues.>"}, AllowDirect: true, MaxMsgSize: 1000,
	})
	must(t, err)
	a.exec(`insert into issues select n, 'a', repeat('x', case n when 20 then 1000 else 1 end) from generate_series(1, 40) n`)
	b := a.serve(nats.URL)
	b.WaitMetric("jetbridge_outbox_parked", 1)
	wantParts(t, a.text(`select reason from jetbridge.parked`), "max_msg_size (1000)")
	a.exec(`update issues set title = 'short'`)
	a.wantTable(b, true)
}
