// Package outbox is jetbridge's side of a Postgres database: the migration, the queue
// that triggers fill, and the backfill. It knows nothing of NATS.
//
// Every operation is one transaction, sent in one round trip, and uses no session
// state. So it works through a transaction pooler, and a process that stalls between
// two operations holds no lock.
package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// connectTimeout applies unless the URL has connect_timeout.
	connectTimeout = 5 * time.Second
	closeTimeout   = time.Second
)

// Config is a parsed address of a database.
type Config struct{ pool *pgxpool.Config }

// ParseURL reads a postgres:// URL or libpq's key=value form. It reaches no server.
func ParseURL(url string) (Config, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The error quotes the URL, in which the library cannot always find the password.
		if parse, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			parse.ConnString = "..."
		}
		return Config{}, fmt.Errorf("postgres.url: %w", err)
	}
	conn := cfg.ConnConfig
	conn.DefaultQueryExecMode = pgx.QueryExecModeExec // Poolers lose prepared statements.
	conn.RuntimeParams["client_encoding"] = "UTF8"
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "jetbridge"
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	return Config{cfg}, nil
}

// DB is safe for concurrent use.
type DB struct{ pool *pgxpool.Pool }

// Open returns a database that connects on first use, with at most conns connections
// and one more for [DB.Listen].
func (c Config) Open(conns int) (*DB, error) {
	cfg := c.pool.Copy()
	cfg.MaxConns = int32(conns)
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	return &DB{pool}, err
}

// Close closes the connections. It does not wait long for a server that is silent, as the process is ending.
func (db *DB) Close() {
	closed := make(chan struct{})
	go func() {
		db.pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}

// A queue is empty one moment and huge the next, so its statistics are always wrong.
// Only index scans in key order cost the same either way.
const plannerSettings = `select set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)`

// transact runs the statements that queue adds. It ignores the database's default
// isolation, as a serializable reader of the outbox could abort the app's transactions.
func (db *DB) transact(ctx context.Context, queue func(*pgx.Batch)) error {
	var batch pgx.Batch
	batch.Queue(`begin isolation level read committed`)
	batch.Queue(plannerSettings)
	queue(&batch)
	batch.Queue(`commit`)
	return explain(db.pool.SendBatch(ctx, &batch).Close())
}

func (db *DB) exec(ctx context.Context, sql string, args ...any) error {
	return db.transact(ctx, func(b *pgx.Batch) { b.Queue(sql, args...) })
}

// queryRow returns [pgx.ErrNoRows] only after the commit, which keeps the connection usable.
func (db *DB) queryRow(ctx context.Context, sql string, args []any, into ...any) error {
	none := pgx.ErrNoRows
	if err := db.query(ctx, sql, args, into, func() { none = nil }); err != nil {
		return err
	}
	return none
}

// query scans each row into the same variables, and then calls each.
func (db *DB) query(ctx context.Context, sql string, args, into []any, each func()) error {
	return db.transact(ctx, func(b *pgx.Batch) {
		b.Queue(sql, args...).Query(func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, into, func() error { each(); return nil })
			return err
		})
	})
}

func explain(err error) error {
	const undefinedTable, undefinedSchema = "42P01", "3F000"
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok && (pg.Code == undefinedTable || pg.Code == undefinedSchema) {
		return fmt.Errorf("the migration is missing or out of date (%s); %s", pg.Message, migrate)
	}
	return err
}

// Listen calls wake whenever a transaction has queued something, until ctx ends or the connection fails.
func (db *DB) Listen(ctx context.Context, wake func()) error {
	conn, err := pgx.ConnectConfig(ctx, db.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, err = conn.Exec(ctx, `listen jetbridge`); err == nil; _, err = conn.WaitForNotification(ctx) {
		wake()
	}
	return err
}

// Backlog describes what is not published.
type Backlog struct {
	// Age is how long the oldest queued row has waited.
	Age    time.Duration
	Parked int64
}

// heads is a common table expression with the first row of each topic in the outbox. It visits no other row.
const heads = `heads as (
	(select topic, queued_at from jetbridge.outbox order by topic, id limit 1)
	union all
	select next.* from heads h, lateral (
		select topic, queued_at from jetbridge.outbox where topic > h.topic order by topic, id limit 1) next)`

// Backlog measures the outbox.
func (db *DB) Backlog(ctx context.Context) (b Backlog, err error) {
	var seconds float64
	err = db.queryRow(ctx, `with recursive `+heads+`
		select coalesce(extract(epoch from clock_timestamp() - min(queued_at)), 0)::float8, (select count(*) from jetbridge.parked) from heads`,
		nil, &seconds, &b.Parked)
	b.Age = time.Duration(seconds * float64(time.Second))
	return b, err
}

// Vacuum frees the space of published rows, which every read must otherwise step over
// until autovacuum comes by. For a role that does not own the outbox it does nothing.
func (db *DB) Vacuum(ctx context.Context) error {
	_, err := db.pool.Exec(ctx, `vacuum (skip_locked) jetbridge.outbox, jetbridge.batches`)
	return explain(err)
}
