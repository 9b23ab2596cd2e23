//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/testing/pgtest"
)

// tableUse is what a scenario does with a Postgres table.
type tableUse int

const (
	noTable tableUse = iota
	// plainTable is in a Postgres with default settings. loggedTable has the migration and a slot, and relayedTable a relay too.
	plainTable
	loggedTable
	relayedTable
	// unloadedTable has a relay that waits for the migration.
	unloadedTable
)

// maxRelayLag is how long after the last one-row transaction the relay may still be at work.
const maxRelayLag = 500 * time.Millisecond

var (
	commitCost    = figure{"us_per_commit", "µs per one-row transaction", false}
	contendedCost = figure{"us_per_contended_commit", "the same, from 8 connections", false}
	bulkCost      = figure{"us_per_bulk_row", "µs per row, 1,000 a statement", false}
)

// postgres is jetbridge with a producer that writes to a table. The database syncs every commit.
type postgres struct {
	*jetbridge
	database *pgtest.Server
	url      string
	conn     *pgx.Conn
}

func (t *postgres) start(ctx context.Context, s *server) error {
	ports, err := freePorts()
	if err != nil {
		return err
	}
	var settings []string
	if t.table != plainTable {
		settings = pgtest.Logical
	}
	if t.database, err = pgtest.New(loopback(ports[0]), (*exec.Cmd).Start, settings...); err != nil {
		return err
	}
	if err := t.database.Start(); err != nil {
		return err
	}
	if _, t.url, err = t.database.NewDatabase(); err != nil {
		return err
	}
	if t.conn, err = pgx.Connect(ctx, t.url); err != nil {
		return err
	}
	if _, err := t.conn.Exec(ctx, `create table bench (n bigint primary key, channel text, t bigint, pad text)`); err != nil {
		return err
	}
	if t.table >= relayedTable {
		t.postgresURL = t.url
	}
	if err := t.jetbridge.start(ctx, s); err != nil || t.table == plainTable || t.table == unloadedTable {
		return err
	}
	return t.migrate(ctx, s)
}

// command is a jetbridge command with the server's settings.
func (t *postgres) command(ctx context.Context, s *server, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.bin, append(args, "--config", "jetbridge.json")...)
	cmd.Dir, cmd.Env = s.dir, []string{}
	return cmd
}

// migrate applies the migration, and waits until the relay, if there is one, has loaded the table.
func (t *postgres) migrate(ctx context.Context, s *server) error {
	sql, err := t.command(ctx, s, "sql").Output()
	if err != nil {
		return err
	}
	if _, err := t.conn.Exec(ctx, string(sql)); err != nil {
		return err
	}
	if t.table == loggedTable {
		_, err := t.conn.Exec(ctx, `select pg_create_logical_replication_slot('unread', 'pgoutput')`)
		return err
	}
	return t.awaitRelay(ctx)
}

// awaitRelay waits until the stream has all that is committed.
func (t *postgres) awaitRelay(ctx context.Context) error {
	return awaitHTTP(ctx, "http://"+t.addr+"/head?topic=bench&committed=1")
}

// publish commits the batch as one transaction.
func (t *postgres) publish(ctx context.Context, batch []event) error {
	var numbers, times []int64
	var channels []string
	for _, e := range batch {
		n, rest, _ := intAfter(e.payload, numberKey)
		sent, _, _ := intAfter(rest, timeKey)
		numbers, channels, times = append(numbers, n), append(channels, e.channel), append(times, sent)
	}
	_, err := t.conn.Exec(ctx, `insert into bench select *, $4 from unnest($1::bigint[], $2::text[], $3::bigint[])`, numbers, channels, times, pad)
	return err
}

// fill inserts the rows from first to last, with 100 on each channel.
func fill(ctx context.Context, conn *pgx.Conn, first, last int) error {
	_, err := conn.Exec(ctx, `insert into bench select n, 'c' || n / 100, 0, $3 from generate_series($1::bigint, $2::bigint) n`, first, last, pad)
	return err
}

func (t *postgres) close() {
	t.jetbridge.close()
	if t.conn != nil {
		t.conn.Close(context.Background())
	}
	if t.database != nil {
		t.database.Close()
	}
}

// commits inserts 500 rows a second, each in its own transaction, and times each from before its commit to the socket.
func commits(r *run) error {
	if r.events < r.subs {
		return errors.New("-events must be at least -subs, as each subscriber has a channel of its own")
	}
	r.channels = r.subs
	return pace(r, time.Second/500, r.events)
}

// firstLoad measures the time from the migration of a full table until its topic is complete.
func firstLoad(r *run) error {
	t := r.target.(*postgres)
	if err := fill(r.ctx, t.conn, 1, r.events); err != nil {
		return err
	}
	if _, err := t.conn.Exec(r.ctx, `vacuum analyze bench`); err != nil {
		return err
	}
	if err := r.meter(r.events, func() error { return t.migrate(r.ctx, r.server) }); err != nil {
		return err
	}
	state, err := request(r.ctx, "GET", "http://"+t.addr+"/state/bench", nil)
	if got := bytes.Count(state, []byte(numberKey)); err == nil && (got != r.events || !contains(state, `"complete":true`)) {
		err = fmt.Errorf("the state has %d of %d rows: %.100s", got, r.events, state)
	}
	return err
}

// writes times inserts as the app sees them.
func writes(r *run) error {
	t := r.target.(*postgres)
	var last atomic.Int64
	for _, load := range []struct {
		figure                        figure
		conns, statements, rowsInEach int
	}{{commitCost, 1, r.events, 1}, {contendedCost, 8, r.events / 2, 1}, {bulkCost, 1, r.events/50 + 1, 1000}} {
		conns := make([]*pgx.Conn, load.conns)
		for i := range conns {
			var err error
			if conns[i], err = pgx.Connect(r.ctx, t.url); err != nil {
				return err
			}
			defer conns[i].Close(r.ctx)
		}
		var writers sync.WaitGroup
		began := time.Now()
		for _, conn := range conns {
			writers.Go(func() {
				for range load.statements {
					through := int(last.Add(int64(load.rowsInEach)))
					if err := fill(r.ctx, conn, through-load.rowsInEach+1, through); err != nil {
						r.fail(err)
						return
					}
				}
			})
		}
		writers.Wait()
		r.res[load.figure.key] = time.Since(began).Seconds() * 1e6 / float64(load.conns*load.statements*load.rowsInEach)
		// A relay that had stopped, or left its work for later, would cost the writes nothing.
		if ended := time.Now(); t.table == relayedTable && load.rowsInEach == 1 {
			if err := t.awaitRelay(r.ctx); err != nil {
				return err
			} else if behind := time.Since(ended); behind > maxRelayLag {
				return fmt.Errorf("the relay ended %v after the writes", behind)
			}
		}
	}
	return context.Cause(r.ctx)
}
