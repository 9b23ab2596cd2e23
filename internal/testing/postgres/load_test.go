//go:build linux

package postgres

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestALoadRunsBesideWritesAndPublishesOnlyDifferences(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable+`insert into issues select n, 't' || n % 50 from generate_series(1, 10000) n`, settingsOf(issuesTopic))
	a.migrate()
	writing, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		r := rand.New(rand.NewPCG(1, 2))
		for writing.Err() == nil {
			sql := []string{
				`update issues set version = version + 1 where id = $1`, `update issues set tenant = 'moved' where id = $1`,
				`update issues set secret = 'unlisted' where id = $1`, `delete from issues where id = $1`, `update issues set id = -id where id = $1`,
			}[r.IntN(5)]
			if _, err := a.db.Exec(t.Context(), sql, r.IntN(10000)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	b := a.serve("")
	a.drain(b)
	stop()
	writer.Wait()
	a.wantTable(b, true)

	// A row's lock holds up neither the load nor anything else.
	locked := a.begin(`update issues set version = 99 where id > 0`)
	published := b.Metric("jetbridge_relay_published_total")
	wantExit(t, a.launch("backfill", "issues"), 0, "published 0 changes; the topic is complete")
	if now := b.Metric("jetbridge_relay_published_total"); now != published {
		t.Errorf("the backfill published %v messages", now-published)
	}
	must(t, locked.Rollback(t.Context()))

	b.Publish("issues.t1", rig.Insert("stray", "1"))
	b.Publish("issues.t1", `{"type":"issues","key":"gone","value":1,"headers":{"operation":"insert"}}`)
	wantExit(t, a.launch("backfill", "issues"), 0, "published 2 changes")
	a.wantTable(b, true)
	rig.Eventually(t, "the status to show the load", func() bool { return strings.Contains(statusOf(t, b), `"published":2`) })
}

func TestALoadFollowsTheOrderOfAKeyFromAnExtension(t *testing.T) {
	t.Parallel()
	_, b := start(t, `
		create schema extensions;
		create extension citext schema extensions;
		create table issues (id extensions.citext primary key);
		insert into issues select case n % 2 when 0 then upper(md5(n::text)) else md5(n::text) end from generate_series(1, 2500) n`,
		settingsOf(`{name: issues, reach: published, state: true, table: {name: issues, columns: [id]}}`))
	if s := readState(t, b, "issues"); len(s.Events) != 2500 || !s.Complete {
		t.Errorf("the state has %d rows, and says complete: %v", len(s.Events), s.Complete)
	}
}

func TestAFirstLoadNamesTheTransactionThatItWaitsFor(t *testing.T) {
	t.Parallel()
	a := newApp(t, ownServer(t), issuesTable+someIssues, settingsOf(issuesTopic))
	a.migrate()
	open := a.begin(`insert into issues values (500, 'late')`)
	b := a.bridge("")
	b.Start()
	awaitProblem(t, b, fmt.Sprint("waits for the open transaction of process ", open.Conn().PgConn().PID()))
	if readState(t, b, "issues").Complete {
		t.Error("the state says that it is complete")
	}
	must(t, open.Commit(t.Context()))
	a.awaitTable(b)

	// While a snapshot is held, the dead rows of the outbox stay. An idle relay reads none of them.
	a.begin(`set transaction isolation level repeatable read; select 1`)
	a.exec(`select jetbridge.publish('issues', 'a', '{"type":"x","key":"k","headers":{"operation":"delete"}}') from generate_series(1, 3000)`)
	a.drain(b)
	rig.Eventually(t, "the outbox to be empty", func() bool { return a.text(`select count(*) from jetbridge.outbox`) == "0" })
	a.wantTable(b, true)
	const reads = `select seq_scan + idx_scan from pg_stat_user_tables where relname = 'outbox'`
	last, still := "", 0
	rig.Eventually(t, "the outbox to be left alone", func() bool {
		if now := a.text(reads); now != last {
			last, still = now, 0
		}
		still++
		return still > 150 // 3 s
	})
}

// A commit that waits for a standby is in the log, and so is published, before any query sees it.
func TestALoadDoesNotUndoACommitThatIsNotYetVisible(t *testing.T) {
	t.Parallel()
	a := newApp(t, ownServer(t, "synchronous_standby_names=absent", "synchronous_commit=local"), issuesTable+someIssues, settingsOf(issuesTopic))
	a.migrate()
	b := a.serve("")
	a.drain(b)
	s := follow(b, "issues")
	tx := a.begin(`set local synchronous_commit = on; update issues set version = 1 where id = 1`)
	pid, committed := tx.Conn().PgConn().PID(), make(chan error, 1)
	go func() { committed <- tx.Commit(t.Context()) }()
	expect(t, s, "t1 update 1")

	b.Restart() // The next holder must find out too.
	backfill := a.launch("backfill", "issues")
	backfill.WaitLog("to finish its commit")
	a.exec(`select pg_cancel_backend($1)`, pid)
	must(t, <-committed)
	wantExit(t, backfill, 0, "published 0 changes")
	a.wantTable(b, true)
}

func TestALargeTransactionArrivesInStepsAndASmallOneWhole(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable, settingsOf(issuesTopic, "{name: chat, reach: published, payload_schema: {}}"))
	stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE")
	must(t, err)
	a.exec(`select jetbridge.publish('chat', '', '0')`)
	a.drain(b)
	var head struct{ Head uint64 }
	b.Get("/head").Decode(t, &head)
	a.exec(`insert into issues select n, 'a' from generate_series(1, 999) n; select jetbridge.publish('chat', '', '1')`)
	a.exec(`insert into issues select n, 'a' from generate_series(1000, 3499) n`)
	a.wantTable(b, true)
	for offset, want := range map[uint64]string{1: "1", 1000: "1000", 1001: "1", 2001: "1", 3500: "500"} {
		m, err := stream.GetMsg(t.Context(), head.Head+offset)
		if must(t, err); m.Header.Get("Nats-Batch-Sequence") != want {
			t.Errorf("message %d has the headers %v, want the place %s in its batch", offset, m.Header, want)
		}
	}
}

func TestRowsWithNoSubjectConcernNoSubject(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`insert into issues select n, 't' || n from generate_series(1, 2000) n`, settingsOf(issuesTopic))
	published := b.Metric("jetbridge_relay_published_total")
	for id := range 10 {
		a.exec(`insert into issues values (-1 - $1::int, null), (3000 + $1::int, 'a')`, id)
	}
	a.wantTable(b, true)
	b.WaitMetric("jetbridge_outbox_parked", 10)
	if now := b.Metric("jetbridge_relay_published_total"); now != published+10 {
		t.Errorf("ten good rows took %v messages", now-published)
	}
}

func TestBytesThatAreNotTextAreParked(t *testing.T) {
	t.Parallel()
	for _, encoding := range []string{"WIN1252", "SQL_ASCII"} {
		a := newApp(t, sharedServer(t), "select", settingsOf(`{name: issues, reach: published, state: true, table: {name: issues, subject: [tenant], columns: [tïtle]}}`,
			"{name: chat, reach: published, payload_schema: {}}"))
		a.db.Reset()
		must(t, a.server.Exec("postgres", "drop database "+a.name+" with (force)",
			"create database "+a.name+" owner "+a.name+" template template0 encoding '"+encoding+"' locale 'C'"))
		a.url += "&client_encoding=UTF8"
		const bad = `convert_from('\x81', current_setting('server_encoding'))`
		must(t, a.psql(`create table issues (id text primary key, tenant text, "tïtle" text); insert into issues values ('old', 'c', `+bad+`)`))
		a.migrate()
		b := a.serve("")
		a.drain(b)
		must(t, a.psql(`insert into issues values ('1', 'a', `+bad+`), (`+bad+`, 'd', ''), ('2', 'bé', 'café €'); select jetbridge.publish('chat', '', '"é"')`))
		a.drain(b)
		if s := readState(t, b, "issues/bé"); !s.Complete || difference(s.entities(), entities{"bé 2": `{"tïtle":"café €"}`}) != "" {
			t.Errorf("%s: the good row's subject has %+v", encoding, s)
		}
		for _, subject := range []string{"a", "c", "d"} {
			if readState(t, b, "issues/"+subject).Complete {
				t.Errorf("%s: the subject %s says that it is complete", encoding, subject)
			}
		}
		b.WaitMetric("jetbridge_outbox_parked", 3)
		a.exec(`delete from issues where id <> '2'`)
		a.drain(b)
		if !readState(t, b, "issues").Complete {
			t.Errorf("%s: the state is still incomplete", encoding)
		}
	}
}
