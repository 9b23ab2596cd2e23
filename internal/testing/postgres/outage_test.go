//go:build linux

package postgres

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestABridgeStartsBeforePostgresAndOutlivesIt(t *testing.T) {
	t.Parallel()
	a := newApp(t, ownServer(t), issuesTable, settingsOf(issuesTopic, "{name: chat, reach: published}"))
	a.server.Kill()
	b := a.bridge("")
	b.Env = append(b.Env, "JETBRIDGE_POSTGRES_URL="+strings.Replace(a.url, "@", ":hunter2@", 1))
	b.Start()
	chat := follow(b, "chat")
	b.WaitLog("Postgres is not ready")
	chat.ExpectEvents(b.Publish("chat", rig.Insert("k", "1")))

	must(t, a.server.Start())
	b.WaitLog("the migration is missing")
	a.migrate()
	a.drain(b)
	s := follow(b, "issues")
	for id := range 2 {
		b.WaitMetric("jetbridge_postgres_ready", 1)
		a.db.Reset()
		a.exec(`insert into issues values ($1, 'a')`, id)
		expect(t, s, fmt.Sprint("a insert ", id))

		a.server.Kill()
		b.WaitMetric("jetbridge_postgres_ready", 0)
		b.WaitReady()
		chat.ExpectEvents(b.Publish("chat", rig.Insert("k", "1")))
		if id == 0 {
			b.Get("/head?committed=1").WantProblem(t, 503, "has not caught up with Postgres")
		}
		must(t, a.server.Start())
	}
	a.db.Reset()
	a.wantTable(b, true)

	// The bridge does not keep the server from shutting down.
	a.server.Stop()
	if code := b.Stop(); code != 0 || strings.Contains(b.Log(), "hunter2") {
		t.Errorf("the bridge exited with %d, or logged the password", code)
	}
}

func TestTheLogWaitsForNATSAndTheMetricsShowIt(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic))
	a.migrate()
	nats := rig.StartNATS(t)
	b := a.serve(nats.URL)
	a.drain(b)
	nats.Kill()
	a.exec(`insert into issues select n, 'a', repeat('x', 500) from generate_series(1, 3000) n`)
	b.WaitMetric("jetbridge_relay_active", 0)
	rig.Eventually(t, "the metrics to show the lag", func() bool {
		return b.Metric("jetbridge_outbox_age_seconds") > 2 && b.Metric("jetbridge_postgres_retained_bytes") > 1_500_000
	})
	nats.Start()
	a.wantTable(b, true)
	b.WaitMetric("jetbridge_outbox_age_seconds", 0)

	// The slot follows the log while only other tables change.
	a.exec(`create table other as select generate_series(1, 20000)`)
	end := a.text(`select pg_current_wal_flush_lsn() - 70000`)
	rig.Eventually(t, "the slot to advance", func() bool {
		return a.text(`select confirmed_flush_lsn > '`+end+`' from pg_replication_slots where database = current_database()`) == "true"
	})
}

func TestAnotherBridgeTakesOverAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	requireSuite(t)
	nats := rig.StartNATS(t)
	a := newApp(t, sharedServer(t), issuesTable+`insert into issues values (1, 'a')`, settingsOf(issuesTopic, "{name: chat, reach: published}"))
	a.migrate()
	first, second := a.serve(nats.URL), a.bridge(nats.URL)
	second.Start()
	a.drain(second)
	if second.Metric("jetbridge_relay_active") != 0 {
		t.Error("two bridges relay at once")
	}
	s, version := follow(second, "issues"), 0
	update := func() { a.exec(`update issues set version = version + 1`) }
	expectUpdate := func() {
		t.Helper()
		version++
		wantParts(t, string(expect(t, s, "a update 1").Data.Value), fmt.Sprintf(`"version":%d}`, version))
	}

	// The first bridge stalls before it has confirmed one change, and with the next in its socket.
	update()
	expectUpdate()
	first.Pause()
	stalled := time.Now()
	update()
	second.Producer().PublishMany("chat", rig.Insert("k", "1"), 3000) // The next holder must search past these.
	expectUpdate()
	took := time.Since(stalled)
	if t.Logf("the second bridge took over in %v", took); took > 10*time.Second {
		t.Error("that is more than 10 s")
	}
	first.Resume()
	first.WaitMetric("jetbridge_relay_active", 0)
	update()
	expectUpdate()

	// A bridge that does not relay can wait for a commit too.
	update()
	var head struct{ Head uint64 }
	first.Get("/head?committed=1").Decode(t, &head)
	if e := expect(t, s, "a update 1"); e.ID > head.Head {
		t.Errorf("the head is %d, but the commit has the id %d", head.Head, e.ID)
	}
}

func TestRequestsThatArriveTogetherShareOneQuestion(t *testing.T) {
	t.Parallel()
	a := newApp(t, ownServer(t), issuesTable, settingsOf(issuesTopic))
	a.migrate()
	b := a.serve("")
	a.drain(b)
	b.Get("/head?committed=yes").WantProblem(t, 422, "committed must be 1 or 0")

	txid := func() (n int) {
		must(t, a.db.QueryRow(t.Context(), `select pg_current_xact_id()::text::int`).Scan(&n))
		return n
	}
	before := txid()
	b.Pause()
	var requests sync.WaitGroup
	for range 100 {
		requests.Go(func() {
			if r, err := b.Try("GET", "/head?committed=1", ""); err != nil || r.Status != 200 {
				t.Errorf("got %+v, %v", r, err)
			}
		})
	}
	time.Sleep(300 * time.Millisecond)
	b.Resume()
	requests.Wait()
	if used := txid() - before; used > 50 {
		t.Errorf("100 requests took %d transactions", used)
	}
}

func TestRetentionMayRemoveTheRelaysOwnMessages(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable, settingsOf(issuesTopic)+"stream: {max_msgs: 5}\n")
	for id := range 20 {
		a.exec(`insert into issues values ($1, 'a')`, id)
		a.wantTable(b, true)
	}
	if n := strings.Count(b.Log(), "relaying from Postgres"); n != 1 {
		t.Errorf("the relay started %d times", n)
	}
}

func TestServersThatLimitOrLackAtomicBatches(t *testing.T) {
	t.Parallel()
	requireSuite(t)
	for _, version := range []string{"", "2.11.0", "2.12.0"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			nats := rig.NewNATS(t)
			if version == "" {
				nats.WriteFile("nats.conf", fmt.Sprintf("listen: %q\njetstream {store_dir: %q, limits: {batch: {max_msgs: 30}}}", nats.Address, nats.StoreDir))
			} else {
				nats.UseVersion(version)
			}
			nats.Start()
			a := newApp(t, sharedServer(t), issuesTable+someIssues, settingsOf(issuesTopic))
			a.migrate()
			b := a.serve(nats.URL)
			a.drain(b)
			a.exec(`update issues set tenant = 'moved'`)
			a.wantTable(b, true)
			b.WaitMetric("jetbridge_relay_published_total", 601)
		})
	}
}

func TestAPoolerIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	pgbouncer, err := exec.LookPath("pgbouncer")
	if err != nil {
		pgbouncer, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		t.Skip("PgBouncer is not installed")
	}
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic))
	address := rig.FreeAddress(t)
	must(t, os.WriteFile(filepath.Join(a.server.Dir, "pgbouncer.ini"), fmt.Appendf(nil, `[databases]
%s = host=127.0.0.1 port=%s user=%[1]s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %[3]s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`, a.name, portOf(a.server.Address), portOf(address)), 0o644))
	pooler := a.server.Command(pgbouncer, "pgbouncer.ini")
	must(t, rig.Spawn(pooler))
	t.Cleanup(func() {
		_ = pooler.Process.Kill()
		_ = pooler.Wait()
	})
	a.url = strings.Replace(a.url, a.server.Address, address, 1)
	rig.Eventually(t, "PgBouncer to start", func() bool {
		conn, err := pgx.Connect(t.Context(), a.url)
		return err == nil && conn.Close(t.Context()) == nil
	})

	a.migrate()
	b := a.bridge("")
	b.Start()
	awaitProblem(t, b, "postgres.url must lead to Postgres itself")
}

func TestOneStreamsOutageDoesNotHoldUpAnother(t *testing.T) {
	t.Parallel()
	requireSuite(t)
	nats := rig.StartNATS(t)
	js := rig.Connect(t, nats.URL).JS
	shop := jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"SHOP.orders", "SHOP.orders.>"}, AllowDirect: true, AllowAtomicPublish: true}
	_, err := js.CreateStream(t.Context(), shop)
	must(t, err)
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic,
		`{name: orders, reach: published, stream: SHOP, nats_subject: SHOP.orders, table: {name: issues, subject: [tenant], columns: [version]}}`,
	)+"streams: [{name: SHOP, manage: false}]\n")
	a.migrate()
	b := a.serve(nats.URL)
	a.drain(b)
	b.WaitStatus("/head?topic=orders&committed=1", 200)
	must(t, js.DeleteStream(t.Context(), "SHOP"))

	s := follow(b, "issues")
	a.exec(`insert into issues values (1, 'a')`)
	a.exec(`update issues set version = 1; delete from issues`)
	expect(t, s, "a insert 1", "a update 1", "a delete 1")
	rig.Eventually(t, "the status to name the other stream", func() bool { return strings.Contains(statusOf(t, b), "no bridge relays the stream SHOP") })

	_, err = js.CreateStream(t.Context(), shop)
	must(t, err)
	b.WaitMetric("jetbridge_postgres_ready", 1)
	b.WaitStatus("/head?topic=orders&committed=1", 200)
	s = follow(b, "orders")
	a.exec(`insert into issues values (2, 'a')`)
	expect(t, s, "a insert 2")
}

func TestATopicWhoseStateIsUnreadableDoesNotHoldUpAnother(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable, settingsOf(issuesTopic, "{name: chat, reach: published}"))
	a.wantTable(b, true)
	b.Publish("_JETBRIDGE.JETBRIDGE.state.issues", `{"v":99}`)
	b.WaitLog("format 99")
	s := follow(b, "chat")
	a.exec(`truncate issues; select jetbridge.publish('chat', 'room', '` + rig.Insert("k", "1") + `')`)
	expect(t, s, "room insert k")
	b.WaitLog("its state could not be read")
}
