//go:build linux

package postgres

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestABridgeStartsBeforePostgresAndOutlivesIt(t *testing.T) {
	t.Parallel()
	slow(t)
	a := newApp(t, ownServer(t), issuesTable, settingsOf(issuesTopic, "{name: chat, reach: published}"))
	a.server.Kill()
	b := a.bridge("")
	b.Env = append(b.Env, "JETBRIDGE_POSTGRES_URL="+strings.Replace(a.url, "@", ":hunter2@", 1))
	b.Start()
	s := b.Dial("topic=issues&topic=chat")
	s.Expect("subscribed", "subscribed")
	b.WaitLog("Postgres is not ready")
	s.ExpectEvents(b.Publish("chat", rig.Insert("k", "1")))

	must(t, a.server.Start())
	b.WaitLog("the migration is missing")
	a.migrate()
	for id := range 2 {
		b.WaitMetric("jetbridge_postgres_ready", 1)
		a.db.Reset()
		a.exec(`insert into issues values ($1, 'a')`, id)
		expect(t, s, fmt.Sprint("a insert ", id))

		a.server.Kill()
		b.WaitMetric("jetbridge_postgres_ready", 0)
		b.WaitReady()
		s.ExpectEvents(b.Publish("chat", rig.Insert("k", "1")))
		must(t, a.server.Start())
	}
	a.db.Reset()
	a.wantTable(b, true)
	if code := b.Stop(); code != 0 || strings.Contains(b.Log(), "hunter2") {
		t.Errorf("the bridge exited with %d, or logged the password", code)
	}
}

func TestTheOutboxWaitsForNATSAndShowsItsAge(t *testing.T) {
	t.Parallel()
	slow(t)
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic))
	a.migrate()
	nats := rig.StartNATS(t)
	b := a.serve(nats.URL)
	nats.Kill()
	a.exec(`insert into issues select n, 'a' from generate_series(1, 25000) n`)
	b.WaitMetric("jetbridge_relay_active", 0)
	rig.Eventually(t, "the outbox to age", func() bool { return b.Metric("jetbridge_outbox_age_seconds") > 2 })
	nats.Start()
	a.wantTable(b, true)
	b.WaitMetric("jetbridge_outbox_age_seconds", 0)
	rig.Eventually(t, "the relay to vacuum the outbox", func() bool {
		return a.text(`select vacuum_count > 0 from pg_stat_user_tables where relname = 'outbox'`) == "true"
	})
}

// adoptForgetfulStream returns settings for a stream whose duplicate window is too short to hide a batch that is sent twice.
func adoptForgetfulStream(t *testing.T, natsURL string, replicas int) string {
	t.Helper()
	js := rig.Connect(t, natsURL).JS
	rig.Eventually(t, "the stream to be created", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second) // A cluster is silent until it has a leader.
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{
			Name: "SHOP", Subjects: []string{"issues", "issues.>"}, Replicas: replicas,
			AllowDirect: true, AllowAtomicPublish: true, Duplicates: 100 * time.Millisecond,
		})
		return err == nil
	})
	return settingsOf(issuesTopic) + fmt.Sprintf("nats: {url: %q}\nstream: {name: SHOP, manage: false, replicas: %d}\n", natsURL, replicas)
}

func TestAnotherBridgeTakesOverAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	slow(t)
	nats := rig.StartNATS(t)
	a := newApp(t, sharedServer(t), issuesTable, adoptForgetfulStream(t, nats.URL, 1))
	a.migrate()

	// The lock stops the first bridge after it has published the rows, and before it has deleted them.
	a.exec(`insert into issues values (1, 'a'); update issues set version = 1`)
	lock := a.begin(`select from jetbridge.outbox for update`)
	first, second := a.serve(nats.URL), a.bridge(nats.URL)
	second.Start()
	s := follow(second, "issues&since=0")
	expect(t, s, "a insert 1", "a update 1")
	if second.Metric("jetbridge_relay_active") != 0 {
		t.Error("two bridges relay at once")
	}
	const blocked = `from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`
	rig.Eventually(t, "the delete to wait", func() bool { return a.text(`select count(*) `+blocked) == "1" })
	first.Kill()
	killed := time.Now()
	a.exec(`select pg_terminate_backend(pid, 60000) ` + blocked)
	must(t, lock.Rollback(t.Context()))

	a.exec(`delete from issues`)
	expect(t, s, "a delete 1")
	took := time.Since(killed)
	if t.Logf("the second bridge took over in %v", took); took > 10*time.Second {
		t.Error("that is more than 10 s")
	}

	// A bridge that stops cleanly gives the lease up.
	second.Stop()
	if holder := a.text(`select holder from jetbridge.relay`); holder != "" {
		t.Errorf("the lease is still held by %s", holder)
	}
}

func TestThroughATransactionPooler(t *testing.T) {
	t.Parallel()
	slow(t)
	pgbouncer, err := exec.LookPath("pgbouncer")
	if err != nil {
		pgbouncer, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		t.Skip("PgBouncer is not installed")
	}
	a := newApp(t, sharedServer(t), issuesTable+`insert into issues select n, 'a' from generate_series(1, 2500) n`, settingsOf(issuesTopic))
	a.exec(`alter database ` + a.name + ` set default_transaction_isolation = serializable`)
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
	b := a.serve("")
	a.backfill("issues")
	for range 5 {
		a.exec(`update issues set version = version + 1 where id < 10`)
		a.wantTable(b, true)
	}
	if strings.Contains(b.Log(), "cannot") {
		t.Error("the relay met errors")
	}
}

// With its polling alone, the relay would need a quarter of a second for each change that comes just after a poll.
func TestACommitWakesTheRelay(t *testing.T) {
	t.Parallel()
	slow(t)
	a, b := start(t, issuesTable+`insert into issues values (1, 'a')`, settingsOf(issuesTopic))
	s := follow(b, "issues")
	quickInARow := 0
	rig.Eventually(t, "three changes in a row to arrive before the next poll", func() bool {
		began := time.Now()
		a.exec(`update issues set version = version + 1`)
		expect(t, s, "a update 1")
		if quickInARow++; time.Since(began) > 100*time.Millisecond {
			quickInARow = 0
		}
		a.drain()
		return quickInARow == 3
	})
}

func TestOneStreamsOutageDoesNotHoldUpAnother(t *testing.T) {
	t.Parallel()
	slow(t)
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
	must(t, js.DeleteStream(t.Context(), "SHOP"))

	s := follow(b, "issues")
	a.exec(`insert into issues values (1, 'a')`)
	a.exec(`update issues set version = 1; delete from issues`)
	expect(t, s, "a insert 1", "a update 1", "a delete 1")
	rig.Eventually(t, "the status to show the other stream's backlog", func() bool {
		var status struct {
			Outbox struct {
				Ready      bool
				AgeSeconds float64 `json:"age_seconds"`
			}
		}
		b.Keyed("GET", "/admin/status", "").Decode(t, &status)
		return status.Outbox.Ready && status.Outbox.AgeSeconds > 1
	})

	_, err = js.CreateStream(t.Context(), shop)
	must(t, err)
	a.drain()
	b.WaitStatus("/head?topic=orders", 200)
	expect(t, follow(b, "orders&since=0"), "a insert 1", "a update 1", "a delete 1")
}

func TestATopicWhoseStateIsUnreadableDoesNotHoldUpAnother(t *testing.T) {
	t.Parallel()
	slow(t)
	a, b := start(t, issuesTable, settingsOf(issuesTopic, "{name: chat, reach: published}"))
	a.wantTable(b, true)
	b.Publish("_JETBRIDGE.JETBRIDGE.state.issues", `{"v":99}`)
	b.WaitLog("format 99")
	s := follow(b, "chat")
	a.exec(`truncate issues; select jetbridge.publish('chat', 'room', '` + rig.Insert("k", "1") + `')`)
	expect(t, s, "room insert k")
	b.WaitLog("the topic issues waits for its state")
}
