//go:build linux

package postgres

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const largeText = `(select string_agg(md5(n::text), '') from generate_series(1, 500) n)`

func TestOtherPublicationsOfTheSameTables(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable+someIssues, settingsOf(issuesTopic))
	must(t, a.server.Exec(a.name, `create publication everything for all tables`))
	if a.version() >= 15 {
		a.exec(`create publication warehouse for table issues (id, title)`)
	}
	a.migrate()
	b := a.serve("")
	a.drain(b)
	a.exec(`update issues set tenant = 'moved' where id < 5; delete from issues where id = 9; insert into issues values (500, null)`)
	a.exec(`delete from issues where id = 500`)
	a.wantTable(b, true)
}

func TestTheMigrationIsNeverWhyTheAppDeadlocks(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), `create table t (id int primary key); create table u (id int primary key)`, settingsOf(
		`{name: t, reach: published, table: {name: t, columns: [id]}}`, `{name: u, reach: published, table: {name: u, columns: [id]}}`))
	sql := a.launch("sql")
	wantExit(t, sql, 0)
	reader, app := a.begin(`select from t`), a.begin(`update u set id = id`)
	var both sync.WaitGroup
	var migrationErr error
	both.Go(func() { _, migrationErr = a.db.Exec(t.Context(), sql.Output()) })
	both.Go(func() {
		time.Sleep(200 * time.Millisecond) // The migration is then waiting for t.
		if _, err := app.Exec(t.Context(), `update t set id = id`); err != nil {
			t.Errorf("the app got %v", err)
		}
	})
	time.Sleep(500 * time.Millisecond)
	must(t, reader.Commit(t.Context()))
	if both.Wait(); migrationErr == nil || !strings.Contains(migrationErr.Error(), "lock timeout") {
		t.Errorf("the migration got %v", migrationErr)
	}
}

func TestAQueuedMessageIsInOrderOrItsSubscribersAreTold(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), "select", settingsOf("{name: chat, reach: published, payload_schema: {}}"))
	a.migrate()
	// This snapshot is from before any bridge, so its transaction queues its message.
	older := a.begin(`set transaction isolation level repeatable read; select 1`)
	b := a.serve("")
	a.drain(b)
	s, other := follow(b, "chat:room"), follow(b, "chat:other")
	_, err := older.Exec(t.Context(), `select jetbridge.publish('chat', 'room', '1')`)
	must(t, err)
	b.Pause()
	must(t, older.Commit(t.Context()))
	a.exec(`select jetbridge.publish('chat', 'room', '2')`)
	b.Resume()
	s.Expect("event", "event")
	expectTruncated(t, s)
	a.exec(`select jetbridge.publish('chat', 'other', '3')`)
	other.Expect("event")
}

func TestAMessageThatWasOvertakenUnderAnEarlierRelayIsToldToo(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), "select", settingsOf("{name: chat, reach: published, payload_schema: {}}"))
	a.migrate()
	older := a.begin(`set transaction isolation level repeatable read; select 1`)
	b := a.serve("")
	a.drain(b)
	s := follow(b, "chat:room")
	_, err := older.Exec(t.Context(), `select jetbridge.publish('chat', 'room', '1')`)
	must(t, err)
	b.Pause()
	must(t, older.Commit(t.Context()))
	undrainable := a.begin(`select from jetbridge.outbox where queued for update`)
	a.exec(`select jetbridge.publish('chat', 'room', '2')`)
	b.Resume()
	s.Expect("event")
	b.Restart()
	s = follow(b, "chat:room")
	must(t, undrainable.Rollback(t.Context()))
	s.Expect("event")
	expectTruncated(t, s)
}

func TestNoRowCanStallTheRelay(t *testing.T) {
	t.Parallel()
	a, b := start(t, `create table issues (id text primary key, tenant text, title text)`,
		settingsOf(`{name: issues, reach: published, state: true, table: {name: issues, subject: [tenant], columns: [title]}}`))
	s := follow(b, "issues:b")
	a.exec(`insert into issues values (repeat('/', 30000), 'a', repeat('x', 600000)), ('', 'a', ''), ('1', '_jetbridge', '')`)
	a.drain(b)
	a.exec(`insert into issues values ('2', 'b', '')`)
	expect(t, s, "b insert 2")
	if readState(t, b, "issues/a").Complete {
		t.Error("the subject a says that it is complete")
	}
	a.exec(`delete from issues where tenant = 'a'`)
	a.drain(b)
	if s := readState(t, b, "issues"); !s.Complete || len(s.Events) != 2 || strings.Count(b.Log(), "relaying from Postgres") != 1 {
		t.Errorf("the relay has started again, or the state is %+v", s)
	}
}

func TestTheCauseOfAFailedSessionIsLogged(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable, settingsOf(issuesTopic))
	a.exec(`alter table jetbridge.parked add constraint refuses_all check (false); insert into issues values (1, null)`)
	b.WaitLog("refuses_all")
}

// Without the old row, the log lacks a large column that an update left alone, and the table may have an earlier or a later one.
func TestALargeColumnIsNeverTakenFromAnotherCommit(t *testing.T) {
	t.Parallel()
	a := newApp(t, ownServer(t, "synchronous_standby_names=absent", "synchronous_commit=local"), issuesTable+`
		insert into issues values (1, 'a', `+largeText+`, 0, `+largeText+`), (2, 'a', `+largeText+`, -1, null)`,
		settingsOf(strings.Replace(issuesTopic, "columns:", `where: "version >= 0 and (id = 2 or secret not like '%!')", columns:`, 1)))
	a.migrate()
	a.exec(`alter table issues replica identity default`)
	b := a.serve("")
	a.drain(b)
	wantKeys := func(want string) {
		t.Helper()
		a.drain(b)
		var keys []string
		s := readState(t, b, "issues")
		for _, e := range s.Events {
			keys = append(keys, fmt.Sprint(e.Data.Key, ":", strings.Count(string(e.Data.Value), "#")))
		}
		if got := strings.Join(keys, " "); got != want || !s.Complete {
			t.Fatalf("the state says complete: %v, and has %q, want %q", s.Complete, got, want)
		}
	}

	// The commit waits for a standby, so the table still has the rows from before it.
	s := follow(b, "issues")
	tx := a.begin(`set local synchronous_commit = on; update issues set secret = secret || '!' where id = 1; update issues set version = version + 1`)
	pid, committed := tx.Conn().PgConn().PID(), make(chan error, 1)
	go func() { committed <- tx.Commit(context.Background()) }()
	expectTruncated(t, s)
	a.exec(`select pg_cancel_backend($1)`, pid)
	must(t, <-committed)
	wantKeys("2:0")

	// The relay is behind, so the table has the row from after the next commits.
	a.exec(`update issues set version = -1 where id = 2`)
	wantKeys("")
	s = follow(b, "issues")
	b.Pause()
	for _, sql := range []string{`version = 0`, `title = title || '#'`, `title = title || '#'`} {
		a.exec(`update issues set ` + sql + ` where id = 2`)
	}
	b.Resume()
	for f, last := s.Next(), 0; last < 2; {
		if n := strings.Count(f.Raw, "#"); f.Type == "event" && n != last+1 {
			t.Fatalf("version %d of the title follows version %d", n, last)
		} else if last = max(last, n); last < 2 {
			f = s.Next()
		}
	}
	rig.Eventually(t, "the state to be complete", func() bool { return readState(t, b, "issues").Complete })
	wantKeys("2:2")
}
