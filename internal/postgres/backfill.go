package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// relayPatience is how long a backfill waits while no bridge relays. It covers a takeover.
const relayPatience = 12 * time.Second

// Backfill asks each bridge that relays a topic to compare its table with the state, and waits until
// the differences are published. With all, every row is published, changed or not.
// It calls report often, and fails if any of the table's rows is parked at the end.
func (d Database) Backfill(ctx context.Context, topic string, all bool, report func(Progress)) (Progress, error) {
	db, err := d.open(1)
	if err != nil {
		return Progress{}, err
	}
	defer db.close()
	if err := db.checkMigration(ctx); err != nil {
		return Progress{}, err
	}
	requestNumbers := map[string]int64{} // by slot
	var progress Progress
	for lastRelayed := time.Now(); ; {
		var relaying, done bool
		if len(requestNumbers) == 0 {
			err = db.askForLoads(ctx, topic, all, requestNumbers)
		} else {
			progress, relaying, done, err = db.readLoads(ctx, topic, requestNumbers)
		}
		switch {
		case err != nil:
			return progress, err
		case done && progress.Problem != "":
			return progress, errors.New(progress.Problem)
		case done:
			return progress, db.checkNoneParked(ctx, topic)
		case relaying:
			lastRelayed = time.Now()
		case time.Since(lastRelayed) > relayPatience:
			return progress, fmt.Errorf("no bridge relays the topic %s; start jetbridge serve, or see its log", topic)
		default:
			progress.WaitingFor = "a bridge to relay the topic"
		}
		report(progress)
		if err := wait.Sleep(ctx, 50*time.Millisecond); err != nil {
			return progress, err
		}
	}
}

// isRelayed is the condition that a bridge follows the topic of l, a row of jetbridge.loads.
// The digest is empty if that bridge has no table for the topic.
const isRelayed = `exists (
	select from jetbridge.slots r join pg_replication_slots s on s.slot_name = r.name and s.active_pid = r.pid
	where r.name = l.slot and r.shapes -> l.topic ->> 'digest' <> '')`

// askForLoads adds a request for each slot that relays the topic, and puts its number in requestNumbers.
func (p *pool) askForLoads(ctx context.Context, topic string, all bool, requestNumbers map[string]int64) error {
	rows, _ := p.Query(ctx, `
		update jetbridge.loads l set asked = asked + 1, asked_for_all = case when $2 then asked + 1 else asked_for_all end
		where topic = $1 and `+isRelayed+` returning slot, asked`, topic, all)
	var slot string
	var number int64
	_, err := pgx.ForEachRow(rows, []any{&slot, &number}, func() error { requestNumbers[slot] = number; return nil })
	return err
}

// readLoads reports on one of the loads that were asked for. It prefers one that has not ended, and then one that has failed.
func (p *pool) readLoads(ctx context.Context, topic string, requestNumbers map[string]int64) (progress Progress, relaying, done bool, err error) {
	err = p.QueryRow(ctx, `
		select coalesce(progress, '{}'), `+isRelayed+`, coalesce(answered >= a.number::bigint, false)
		from jsonb_each_text($2) a (slot, number) left join jetbridge.loads l on l.slot = a.slot and l.topic = $1
		order by 3, progress -> 'problem' is null limit 1`, topic, requestNumbers).Scan(&progress, &relaying, &done)
	if !done && !progress.Running {
		progress = Progress{} // The stored progress is that of an earlier load.
	}
	return progress, relaying, done, err
}

func (p *pool) checkNoneParked(ctx context.Context, topic string) error {
	var count int64
	var reason string
	err := p.QueryRow(ctx, `select count(*) over (), reason from jetbridge.parked where topic = $1 and key is not null order by parked_at limit 1`, topic).Scan(&count, &reason)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("the topic lacks rows that cannot be published (%d in jetbridge.parked; the first: %s); each is published once it is corrected", count, reason)
}
