//go:build linux

package postgres

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of TestTheStateEqualsTheTableAfterFaults")
	rounds = flag.Int("rounds", 1, "how often it injects each fault")
	nodes  = flag.Int("nodes", 1, "how many NATS servers it runs, each with a replica of the stream")
)

// world is an app whose table several writers change, and two bridges.
type world struct {
	*app
	rand    *rand.Rand
	nats    []*rig.NATS
	bridges []*rig.Bridge

	commits, rollbacks atomic.Int64
}

func TestTheStateEqualsTheTableAfterFaults(t *testing.T) {
	t.Parallel()
	slow(t)
	w := &world{rand: rand.New(rand.NewPCG(*seed, 0)), nats: startCluster(t, *nodes)}
	var urls []string
	for _, n := range w.nats {
		urls = append(urls, n.URL)
	}
	url := strings.Join(urls, ",")
	w.app = newApp(t, ownServer(t), issuesTable+`
		create sequence ids;
		insert into issues select nextval('ids'), 't' || n % 5, 'old' from generate_series(1, 3000) n`, adoptForgetfulStream(t, url, *nodes))
	w.migrate()
	w.bridges = []*rig.Bridge{w.serve(url), w.bridge(url)}
	w.bridges[1].Start()

	writing, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	defer stop()
	for i := range uint64(4) {
		writers.Go(func() { w.write(writing, rand.New(rand.NewPCG(*seed, i+1))) })
	}
	faults := []func(){w.killRelay, w.pauseRelay, w.killPostgres, w.killNATS}
	for round := range *rounds {
		if round > 0 {
			w.exec(`truncate issues; insert into issues select nextval('ids'), 't' || n % 5 from generate_series(1, 3000) n`)
		}
		for _, i := range w.rand.Perm(len(faults)) {
			// Each fault meets a backfill somewhere in its course. The backfill fails if Postgres dies.
			w.awaitProgress()
			backfill := w.launch("backfill", "issues")
			time.Sleep(time.Duration(w.rand.IntN(400)) * time.Millisecond)
			faults[i]()
			backfill.Wait()
		}
	}
	w.awaitProgress()
	w.backfill("issues")
	w.awaitProgress()
	stop()
	writers.Wait()

	for _, b := range w.bridges {
		w.wantTable(b, true)
	}
	history := w.history()
	if problems := w.check(history); len(problems) > 0 {
		t.Fatalf("seed %d: %s", *seed, strings.Join(problems[:min(10, len(problems))], "\n"))
	}
	t.Logf("%d commits, %d rollbacks, %d events", w.commits.Load(), w.rollbacks.Load(), len(history))
	if w.rollbacks.Load() == 0 || w.text(`select count(*) from jetbridge.parked`) != "0" {
		t.Error("the run had no rollback, or parked a row")
	}

	// The same checks must fail once two changes of a row change places in the outbox.
	w.exec(`
		update issues set version = version + 1 where id = (select max(id) from issues);
		update issues set version = version + 1 where id = (select max(id) from issues);
		update jetbridge.outbox set id = nextval('jetbridge.outbox_ids') where id = (select min(id) from jetbridge.outbox)`)
	w.drain()
	wantParts(t, strings.Join(w.check(w.history()), "\n"), "is out of order", "the state differs")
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

// write changes the table until ctx ends. A row's version rises by one with each change, and an id is never used twice.
func (w *world) write(ctx context.Context, r *rand.Rand) {
	// Most changes go to a few rows, so that transactions wait for each other.
	const row = `(select id from issues where id >= $1 order by id limit 1)`
	statements := []string{
		`insert into issues values (nextval('ids'), 't' || $1::int % 7, $2)`,
		`update issues set version = version + 1, title = $2 where id = ` + row,
		`update issues set version = version + 1, title = $2 where id = ` + row,
		`update issues set version = version + 1, title = $2, tenant = 't' || (version + id) % 7 where id = ` + row,
		`update issues set id = nextval('ids'), title = $2 where id = ` + row,
		`delete from issues where $2 <> '' and id = ` + row,
	}
	for ctx.Err() == nil {
		title := "committed"
		if r.IntN(5) == 0 {
			title = "rolled back"
		}
		// A transaction that ctx cut short could commit after the writer has returned.
		err := pgx.BeginFunc(w.t.Context(), w.db, func(tx pgx.Tx) error {
			for range 1 + r.IntN(3) {
				if _, err := tx.Exec(w.t.Context(), statements[r.IntN(len(statements))], r.IntN(3000)*r.IntN(2), title); err != nil {
					return err
				}
				time.Sleep(time.Duration(r.IntN(8)) * time.Millisecond) // Commits then come out of id order.
			}
			if title != "committed" {
				w.rollbacks.Add(1)
				return context.Canceled
			}
			return nil
		})
		if err == nil {
			w.commits.Add(1)
		} else {
			time.Sleep(10 * time.Millisecond) // Postgres may be down.
		}
	}
}

// relay waits until exactly one bridge relays, and returns it and the other.
func (w *world) relay() (active, standby *rig.Bridge) {
	rig.Eventually(w.t, "one bridge to relay", func() bool {
		slices.Reverse(w.bridges)
		active, standby = w.bridges[0], w.bridges[1]
		return active.Metric("jetbridge_relay_active") == 1 && standby.Metric("jetbridge_relay_active") == 0
	})
	return active, standby
}

// awaitProgress waits until writers commit and a bridge publishes.
func (w *world) awaitProgress() {
	published := func() (sum float64) {
		for _, b := range w.bridges {
			sum += b.Metric("jetbridge_relay_published_total")
		}
		return sum
	}
	commits, before := w.commits.Load(), published()
	rig.Eventually(w.t, "changes to flow", func() bool { return w.commits.Load() > commits+50 && published() > before+50 })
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
	rig.Eventually(w.t, "the other bridge to take over", func() bool { return standby.Metric("jetbridge_relay_published_total") > before+200 })
	active.Resume()
}

func (w *world) killPostgres() {
	w.server.Kill()
	must(w.t, w.server.Start())
	w.db.Reset()
}

func (w *world) killNATS() { w.nats[w.rand.IntN(len(w.nats))].Restart() }

// history returns every event of the topic.
func (w *world) history() (events []event) {
	s := w.bridges[0].Dial("topic=issues&since=0")
	defer s.Close()
	s.Expect("subscribed")
	head := readState(w.t, w.bridges[0], "issues/none").Cursor
	for len(events) == 0 || events[len(events)-1].ID < head {
		events = append(events, eventOf(w.t, s.Expect("event")))
	}
	return events
}

// check returns what is wrong with the events and with the state.
func (w *world) check(history []event) (problems []string) {
	type row struct {
		version int
		deleted bool
	}
	rows := map[string]row{}
	for _, e := range history {
		operation, key := e.Data.Headers.Operation, e.Data.Key
		last, seen := rows[key]
		if operation == "delete" {
			rows[key] = row{last.version, true}
			if last.deleted {
				problems = append(problems, fmt.Sprintf("event %d (%s) is repeated", e.ID, e))
			}
			if !seen {
				delete(rows, key) // The row is from before the migration, so its version is not known.
			}
		}
		if e.Data.Value == nil {
			continue
		}
		var value struct {
			Title   string
			Version int
		}
		must(w.t, json.Unmarshal(e.Data.Value, &value))
		want := last.version + 1
		if operation == "insert" && !last.deleted {
			want = last.version // A backfill repeats the row as it is.
		}
		if seen && value.Version != want || value.Title == "rolled back" {
			problems = append(problems, fmt.Sprintf("event %d (%s) is out of order or was rolled back: %s, want version %d", e.ID, e, e.Data.Value, want))
		}
		rows[key] = row{version: value.Version}
	}
	if diff := difference(readState(w.t, w.bridges[0], "issues").entities(), w.issues()); diff != "" {
		problems = append(problems, "the state differs from the table:"+diff)
	}
	return problems
}
