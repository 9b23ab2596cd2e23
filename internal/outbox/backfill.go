package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// maxChunk is the most rows that one transaction locks, and maxChunkTime about how long it may do so.
	maxChunk     = 1000
	maxChunkTime = 250 * time.Millisecond
	// maxAhead is how many of its rows a backfill lets wait in the outbox, where they delay the app's changes.
	maxAhead  = 1000
	pollEvery = 10 * time.Millisecond
)

// Progress is how far a backfill has come.
type Progress struct {
	// Queued may pass Total, which is the table's size at the start.
	Queued, Total int64
	// WaitingFor says what holds the backfill up, if anything does.
	WaitingFor string
	// Published is true once a relay has published everything and the topic is complete.
	Published bool
}

type backfill struct {
	*DB
	topic string
	// suffix ends the names of the topic's functions.
	suffix string
	// id is also the id of the start marker.
	id       int64
	progress Progress
	report   func(Progress)
}

// Backfill queues every row of a topic's table, between the markers that make a
// snapshot of each subject. While a relay runs, it keeps to that relay's pace and waits
// for the result. It calls report often.
func (db *DB) Backfill(ctx context.Context, t Topic, report func(Progress)) (Progress, error) {
	if err := db.Verify(ctx, []Topic{t}); err != nil {
		return Progress{}, err
	}
	b := &backfill{DB: db, topic: t.Name, report: report}
	for _, step := range []func(context.Context) error{b.start, b.awaitOlderWriters, b.queueRows, b.end, b.awaitOutcome} {
		if err := step(ctx); err != nil {
			return b.progress, err
		}
	}
	return b.progress, nil
}

func (b *backfill) function(name string) string {
	return pgx.Identifier{"jetbridge", name + "_" + b.suffix}.Sanitize()
}

// start also takes the topic over from any other backfill, whose end would otherwise
// close the new snapshots early.
func (b *backfill) start(ctx context.Context) error {
	if err := b.queryRow(ctx, `select suffix from jetbridge.topics where name = $1`, []any{b.topic}, &b.suffix); err != nil {
		return err
	}
	var subjects string
	err := b.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(`set local enable_seqscan = on`)
		batch.Queue(`select subjects::text, total from ` + b.function("subjects") + `()`).
			QueryRow(func(row pgx.Row) error { return row.Scan(&subjects, &b.progress.Total) })
	})
	if err != nil {
		return err
	}
	return b.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(`select from jetbridge.topics where name = $1 for update`, b.topic) // The id must be taken under the lock.
		batch.Queue(`
			with started as (
				update jetbridge.topics set backfill = nextval('jetbridge.outbox_ids'), backfill_outcome = null where name = $1 returning *)
			insert into jetbridge.outbox (topic, id, kind, message)
			select name, backfill, $2, jsonb_build_object('subjects', $3::jsonb) from started returning id`,
			b.topic, string(BackfillStart), subjects).QueryRow(func(row pgx.Row) error { return row.Scan(&b.id) })
		batch.Queue(`select jetbridge.wake()`)
	})
}

// awaitOlderWriters covers a row that was inserted before the start marker, and is not
// committed yet. The scan would miss it, the relay could still publish it before the
// snapshot-start, and the snapshot-end would then remove it. So either its transaction
// must have ended, or the relay must be past the marker.
func (b *backfill) awaitOlderWriters(ctx context.Context) error {
	var writers []string
	for first := true; first || len(writers) > 0; first = false {
		if !first {
			if err := b.pause(ctx, "a transaction that was writing to the table before the backfill began"); err != nil {
				return err
			}
		}
		err := b.queryRow(ctx, `
			select array(
				select virtualtransaction from pg_locks l, jetbridge.topics t
				where t.name = $1 and l.database = (select oid from pg_database where datname = current_database())
					and l.mode = 'RowExclusiveLock' and ($3 or l.virtualtransaction = any($4::text[]))
					and (l.relation = t.relation or l.relation in (select relid from pg_partition_tree(t.relation)))
					and exists (select from jetbridge.outbox where topic = $1 and id = $2))`,
			[]any{b.topic, b.id, first, writers}, &writers)
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *backfill) queueRows(ctx context.Context) error {
	var after []string
	for size := maxChunk; ; {
		if _, err := b.awaitRelay(ctx, func(s backfillStatus) bool { return !s.ahead }); err != nil {
			return err
		}
		var through []string
		var scanned *int
		began := time.Now()
		if err := b.queryRow(ctx, `select * from `+b.function("backfill")+`($1::text[], $2::int)`, []any{after, size}, &through, &scanned); err != nil {
			return err
		}
		if scanned == nil {
			// Smaller chunks get past the free rows, until only the locked one is left.
			size = max(size/4, 1)
			if err := b.pause(ctx, "a transaction that has locked a row of the table"); err != nil {
				return err
			}
			continue
		}
		after = through
		b.progress.Queued += int64(*scanned)
		b.report(b.progress)
		switch {
		case *scanned < size:
			return nil
		case time.Since(began) > maxChunkTime:
			size = max(size/2, 1)
		default:
			size = min(size*2, maxChunk)
		}
	}
}

func (b *backfill) end(ctx context.Context) error {
	return b.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(`
			with current as (select name from jetbridge.topics where name = $1 and backfill = $2 for update)
			insert into jetbridge.outbox (topic, kind, message) select name, $3, $4 from current`,
			b.topic, b.id, string(BackfillEnd), jsonText(Marker{Backfill: b.id}))
		batch.Queue(`select jetbridge.wake()`)
	})
}

func (b *backfill) awaitOutcome(ctx context.Context) error {
	status, err := b.awaitRelay(ctx, func(s backfillStatus) bool { return s.outcome != "" })
	if b.progress.Published = status.outcome == Complete; err != nil || status.outcome != Incomplete {
		return err
	}
	parked, err := b.ParkedSince(ctx, b.topic, b.id)
	switch {
	case err != nil:
		return err
	case parked.Count == 0:
		return errors.New("the state missed events during the backfill, so it is still incomplete; run the backfill again")
	}
	return fmt.Errorf("the topic is incomplete, as rows cannot be published (%d in jetbridge.parked; the first: %s); correct them, and run the backfill again",
		parked.Count, parked.Reason)
}

type backfillStatus struct {
	// ahead is true while more than maxAhead of the backfill's rows are queued.
	ahead   bool
	outcome Outcome
}

// awaitRelay returns once the condition holds, or no relay runs.
func (b *backfill) awaitRelay(ctx context.Context, holds func(backfillStatus) bool) (s backfillStatus, err error) {
	for {
		var current, relayed bool
		err := b.queryRow(ctx, `
			select backfill is not distinct from $2, coalesce(backfill_outcome, ''), (select expires_at > clock_timestamp() from jetbridge.relay),
				exists (select from jetbridge.outbox where topic = $1 and id > $2 and kind = 'backfill' order by id offset $3)
			from jetbridge.topics where name = $1`,
			[]any{b.topic, b.id, maxAhead}, &current, (*string)(&s.outcome), &relayed, &s.ahead)
		switch {
		case err != nil:
			return s, err
		case !current:
			return backfillStatus{}, errors.New("a later backfill of the topic has taken over from this one")
		case !relayed || holds(s):
			return s, nil
		}
		if err := b.pause(ctx, "the relay"); err != nil {
			return s, err
		}
	}
}

func (b *backfill) pause(ctx context.Context, waitingFor string) error {
	waiting := b.progress
	waiting.WaitingFor = waitingFor
	b.report(waiting)
	return wait.Sleep(ctx, pollEvery)
}
