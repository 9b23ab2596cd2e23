//go:build linux

package postgres

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of TestTheStateEqualsTheTableAfterFaults")
	rounds = flag.Int("rounds", 1, "how often it injects each fault")
	nodes  = flag.Int("nodes", 1, "how many NATS servers it runs, each with a replica of the stream")
)

// Each transaction begins with lockLedger and ends with seal. So the row with the id 0 counts the
// commits and has a digest of all other rows, and a state shows by itself whether it is that of some commit.
const (
	lockLedger = `select from issues where id = 0 for update`
	seal       = `update issues set version = version + 1,
		title = (select md5(coalesce(string_agg(concat_ws(' ', id, tenant, version), ',' order by id), '')) from issues where id > 0) where id = 0`
	// schemaChangeGrace is how long the state may be wrong after a change that the log does not show.
	schemaChangeGrace = 2 * time.Second
)

// world is an app whose table several writers change, and two bridges whose state is read all the time.
type world struct {
	*app
	rand    *rand.Rand
	nats    []*rig.NATS
	bridges []*rig.Bridge

	commits, rollbacks, completeReads, incompleteReads atomic.Int64
	// excusedUntil is in Unix nanoseconds.
	excusedUntil atomic.Int64
}

func TestTheStateEqualsTheTableAfterFaults(t *testing.T) {
	t.Parallel()
	requireSuite(t)
	w := &world{rand: rand.New(rand.NewPCG(*seed, 0)), nats: startCluster(t, *nodes)}
	var urls []string
	for _, n := range w.nats {
		urls = append(urls, n.URL)
	}
	url := strings.Join(urls, ",")
	w.app = newApp(t, ownServer(t), issuesTable+`
		create sequence ids;
		insert into issues values (0, 'ledger');
		insert into issues select nextval('ids'), 't' || n % 5 from generate_series(1, 300) n;`+seal,
		settingsOf(issuesTopic)+fmt.Sprintf("nats: {url: %q}\nstream: {replicas: %d}\n", url, *nodes))
	w.migrate()
	w.bridges = []*rig.Bridge{w.serve(url), w.bridge(url)}
	w.bridges[1].Start()

	running, stop := context.WithCancel(t.Context())
	var users sync.WaitGroup
	t.Cleanup(users.Wait)
	defer stop()
	for i := range uint64(4) {
		users.Go(func() { w.write(running, rand.New(rand.NewPCG(*seed, i+1))) })
	}
	for _, b := range w.bridges {
		users.Go(func() { w.read(running, b) })
	}
	faults := []func(){w.killRelay, w.pauseRelay, w.killPostgres, w.killNATS, w.rewriteColumn, w.failOver, w.dropSlot, w.loseNATSData}
	for range *rounds {
		for _, i := range w.rand.Perm(len(faults)) {
			// Each fault meets a backfill somewhere in its course. The backfill may fail.
			w.awaitProgress()
			backfill := w.launch("backfill", "issues")
			time.Sleep(time.Duration(w.rand.IntN(600)) * time.Millisecond)
			faults[i]()
			backfill.Kill()
		}
	}
	w.awaitProgress()
	stop()
	users.Wait()

	for _, b := range w.bridges {
		w.wantTable(b, true)
	}
	problems, losses := w.checkStream()
	if len(problems) > 0 {
		t.Fatalf("seed %d: %s", *seed, strings.Join(problems[:min(10, len(problems))], "\n"))
	}
	t.Logf("%d commits, %d rollbacks, %d declared losses; %d reads were complete and %d were not",
		w.commits.Load(), w.rollbacks.Load(), losses, w.completeReads.Load(), w.incompleteReads.Load())
	if w.rollbacks.Load() == 0 || losses == 0 || w.text(`select count(*) from jetbridge.parked`) != "0" {
		t.Error("the run had no rollback or no loss, or parked a row")
	}

	w.plantLostChange()
	if problems, _ := w.checkStream(); len(problems) == 0 || wrongness(readState(t, w.bridges[0], "issues")) == "" {
		t.Error("a check has missed the planted loss")
	}
}

func startCluster(t *testing.T, nodes int) (servers []*rig.NATS) {
	if nodes == 1 {
		return []*rig.NATS{rig.StartNATS(t)}
	}
	var addresses []string
	for range nodes {
		addresses = append(addresses, rig.FreeAddress(t))
	}
	for i, address := range addresses {
		servers = append(servers, rig.StartNATS(t, fmt.Sprintf(`server_name: n%d, cluster {name: c, listen: %q, routes: ["nats://%s"]}`,
			i, address, strings.Join(addresses, `", "nats://`))))
	}
	return servers
}

// write changes the table until ctx ends.
func (w *world) write(ctx context.Context, r *rand.Rand) {
	const row = `(select id from issues where id > 0 order by id offset $1::int limit 1)`
	statements := []string{
		`insert into issues values (nextval('ids'), 't' || $1::int % 7)`,
		`update issues set version = version + 1 where id = ` + row,
		`update issues set secret = 'unlisted' where id = ` + row,
		`update issues set tenant = 't' || (version + id) % 7 where id = ` + row,
		`update issues set id = nextval('ids') where id = ` + row,
		`delete from issues where id = ` + row,
	}
	for ctx.Err() == nil {
		// A transaction that ctx cut short could commit after the writer has returned.
		err := pgx.BeginFunc(w.t.Context(), w.db, func(tx pgx.Tx) error {
			var b pgx.Batch
			b.Queue(lockLedger)
			for range 1 + r.IntN(3) {
				b.Queue(statements[r.IntN(len(statements))], r.IntN(300))
			}
			b.Queue(seal)
			if err := tx.SendBatch(w.t.Context(), &b).Close(); err != nil || r.IntN(5) > 0 {
				return err
			}
			w.rollbacks.Add(1)
			return context.Canceled
		})
		if err == nil {
			w.commits.Add(1)
		}
		time.Sleep(time.Duration(r.IntN(60)) * time.Millisecond)
	}
}

// read checks a bridge's state until ctx ends.
func (w *world) read(ctx context.Context, b *rig.Bridge) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		began := time.Now()
		var s state
		if r, err := b.Try("GET", "/state/issues", ""); err != nil || r.Status != 200 || json.Unmarshal([]byte(r.Body), &s) != nil {
			continue
		}
		if !s.Complete {
			w.incompleteReads.Add(1)
		} else if wrong := wrongness(s); wrong == "" {
			w.completeReads.Add(1)
		} else if began.UnixNano() > w.excusedUntil.Load() {
			w.t.Errorf("seed %d: at the cursor %d the state says that it is complete, but %s", *seed, s.Cursor, wrong)
			return
		}
	}
}

type issue struct {
	ID, Version int
	Title       string
	tenant      string
}

// wrongness is empty if a state is that of some commit.
func wrongness(s state) string {
	rows := make([]issue, len(s.Events))
	for i, e := range s.Events {
		if rows[i].tenant = e.Subject; json.Unmarshal(e.Data.Value, &rows[i]) != nil {
			return "it has the value " + string(e.Data.Value)
		}
	}
	slices.SortFunc(rows, func(a, b issue) int { return cmp.Compare(a.ID, b.ID) })
	if len(rows) == 0 || rows[0].ID != 0 {
		return "it lacks the ledger"
	}
	var lines []string
	for _, row := range rows[1:] {
		lines = append(lines, fmt.Sprint(row.ID, " ", row.tenant, " ", row.Version))
	}
	if fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(lines, ",")))) != rows[0].Title {
		return fmt.Sprintf("its rows are not those of commit %d", rows[0].Version)
	}
	return ""
}

// relay waits until exactly one bridge relays, and returns it and the other.
func (w *world) relay() (active, standby *rig.Bridge) {
	active, standby = w.bridges[0], w.bridges[1]
	rig.Eventually(w.t, "one bridge to relay", func() bool {
		active, standby = standby, active
		return active.Metric("jetbridge_relay_active") == 1 && standby.Metric("jetbridge_relay_active") == 0
	})
	return active, standby
}

// awaitProgress waits until writers commit, and the state follows them and is complete.
func (w *world) awaitProgress() {
	w.drain(w.bridges[0])
	commits, reads := w.commits.Load(), w.completeReads.Load()
	rig.Eventually(w.t, "changes to flow", func() bool { return w.commits.Load() > commits+20 && w.completeReads.Load() > reads+5 })
}

func (w *world) killRelay() {
	active, _ := w.relay()
	active.Restart()
}

// pauseRelay makes two relays overlap: the first goes on where it stopped, after the second has published later changes.
func (w *world) pauseRelay() {
	active, standby := w.relay()
	before := standby.Metric("jetbridge_relay_published_total")
	active.Pause()
	rig.Eventually(w.t, "the other bridge to take over", func() bool { return standby.Metric("jetbridge_relay_published_total") > before+50 })
	active.Resume()
}

func (w *world) restartPostgres(meanwhile func() error) {
	w.server.Crash()
	must(w.t, meanwhile())
	must(w.t, w.server.Start())
	w.db.Reset()
}

func (w *world) killPostgres() { w.restartPostgres(func() error { return nil }) }

func (w *world) killNATS() { w.nats[w.rand.IntN(len(w.nats))].Restart() }

// rewriteColumn changes every row with no trace in the log.
func (w *world) rewriteColumn() {
	w.excusedUntil.Store(time.Now().Add(time.Hour).UnixNano())
	w.exec(`alter table issues alter version type int using version + least(id, 1);` + seal)
	w.excusedUntil.Store(time.Now().Add(schemaChangeGrace).UnixNano())
	time.Sleep(schemaChangeGrace)
}

// failOver goes on with a database that lacks the latest commits.
func (w *world) failOver() {
	w.restartPostgres(w.server.Save)
	w.awaitProgress()
	w.restartPostgres(func() error { return w.server.Restore(true) })
}

func (w *world) dropSlot() {
	rig.Eventually(w.t, "the slot to be dropped", func() bool {
		return w.server.Exec(w.name, `select pg_terminate_backend(active_pid, 1000) from pg_replication_slots where active`,
			`select pg_drop_replication_slot(slot_name) from pg_replication_slots`) == nil
	})
}

// loseNATSData puts back a copy of every server's data from before the latest commits.
func (w *world) loseNATSData() {
	saved := w.t.TempDir()
	restart := func(meanwhile func(store, copied string) error) {
		for _, n := range w.nats {
			n.Kill()
		}
		for i, n := range w.nats {
			must(w.t, meanwhile(n.StoreDir, saved+"/"+strconv.Itoa(i)))
			n.Start()
		}
	}
	restart(func(store, copied string) error { return os.CopyFS(copied, os.DirFS(store)) })
	w.awaitProgress()
	restart(func(store, copied string) error { return cmp.Or(os.RemoveAll(store), os.Rename(copied, store)) })
}

// plantLostChange moves the slot past a commit, and forges the record that would give that away.
func (w *world) plantLostChange() {
	for _, b := range w.bridges {
		b.Stop()
	}
	w.exec(`update jetbridge.loads set answered = asked`) // A backfill that is still due would repair the loss.
	w.exec(`update issues set version = version + 1 where id = (select max(id) from issues);` + seal)
	rig.Eventually(w.t, "the slot to be moved", func() bool {
		return w.server.Exec(w.name, `update jetbridge.slots set lsn = (pg_replication_slot_advance(name, pg_current_wal_flush_lsn())).end_lsn
			where name in (select slot_name from pg_replication_slots)`) == nil
	})
	w.exec(seal)
	w.bridges[0].Start()
	w.drain(w.bridges[0])
}

// checkStream requires the commits to follow each other, except where a loss is declared.
func (w *world) checkStream() (problems []string, losses int) {
	ctx, js := w.t.Context(), w.bridges[0].Producer().JS
	consumer, err := js.OrderedConsumer(ctx, "JETBRIDGE", jetstream.OrderedConsumerConfig{FilterSubjects: []string{"issues", "issues.ledger"}})
	must(w.t, err)
	messages, err := consumer.Messages()
	must(w.t, err)
	defer messages.Stop()
	for last, pending := 0, uint64(1); pending > 0; {
		m, err := messages.Next(jetstream.NextMaxWait(rig.Patience))
		must(w.t, err)
		meta, err := m.Metadata()
		must(w.t, err)
		if pending = meta.NumPending; m.Headers().Get("Jetbridge-Lost") != "" {
			last, losses = 0, losses+1
		} else if m.Subject() == "issues.ledger" {
			var change struct{ Value issue }
			must(w.t, json.Unmarshal(m.Data(), &change))
			if last != 0 && change.Value.Version != last+1 {
				problems = append(problems, fmt.Sprintf("message %d has commit %d after commit %d", meta.Sequence.Stream, change.Value.Version, last))
			}
			last = change.Value.Version
		}
	}
	return problems, losses
}
