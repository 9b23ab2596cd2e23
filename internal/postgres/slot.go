package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// ourSlots selects the slots of every bridge in this database. A slot is unusable if Postgres has invalidated it.
const ourSlots = `(
	select s.*, s.wal_status = 'lost' or to_jsonb(s)->>'invalidation_reason' is not null as unusable
	from pg_replication_slots s where s.database = current_database() and s.slot_name like 'jetbridge\_%')`

// slotName depends on the stream's epoch, so bridges share a slot exactly if they share the stream.
func (d Database) slotName(stream, epoch string) string {
	readable := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(stream))
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", d.name(), stream, epoch))
	return fmt.Sprintf("jetbridge_%.30s_%x", readable, sum[:8])
}

type slotState struct {
	// usable is false if the slot does not exist, or Postgres has invalidated it. active is true if a connection has it.
	usable, active bool
	confirmed      lsn
}

func (p *pool) readSlot(ctx context.Context, name string) (s slotState, err error) {
	err = p.QueryRow(ctx, `select unusable is not true, active, coalesce(confirmed_flush_lsn, '0/0')::text from `+ourSlots+` s where slot_name = $1`, name).
		Scan(&s.usable, &s.active, &s.confirmed)
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return s, err
}

// dropUselessSlots drops the idle slots that are of no use: those that Postgres has invalidated, and
// those of an earlier stream with the same name and origin. keep is the current stream's slot.
func (p *pool) dropUselessSlots(ctx context.Context, keep, stream, origin string) (dropped []string, err error) {
	// "offset 0" makes Postgres apply the conditions before it drops any slot.
	rows, _ := p.Query(ctx, `
		select slot_name::text from (
			select slot_name from `+ourSlots+` s left join jetbridge.slots r on r.name = s.slot_name
			where not active and (unusable or slot_name <> $1::text and r.stream = $2 and r.origin = $3) offset 0) s,
			pg_drop_replication_slot(slot_name)`, keep, stream, origin)
	if dropped, err = pgx.CollectRows(rows, pgx.RowTo[string]); err == nil {
		_, err = p.Exec(ctx, `delete from jetbridge.slots where name <> $1 and name not in (select slot_name from pg_replication_slots)`, keep)
	}
	return dropped, p.explain(err)
}

// createSlot creates a slot, for which Postgres waits until the open transactions end. Meanwhile it calls onWaiting each second with an error that names one of them.
func (p *pool) createSlot(ctx context.Context, l *logReader, onWaiting func(error)) error {
	watching, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for wait.Sleep(watching, time.Second) == nil {
			var pids []int32
			if p.QueryRow(watching, `select pg_blocking_pids($1)`, l.conn.PID()).Scan(&pids) == nil && len(pids) > 0 {
				onWaiting(fmt.Errorf("the new slot waits for the open transaction of process %d to end (0 is a prepared one); see pg_stat_activity", pids[0]))
			}
		}
	}()
	_, err := pglogrepl.CreateReplicationSlot(ctx, l.conn, l.slot, "pgoutput", pglogrepl.CreateReplicationSlotOptions{SnapshotAction: "NOEXPORT_SNAPSHOT"})
	stop()
	<-stopped
	if codeOf(err) == codeNoFreeSlot {
		return errNoFreeSlot
	} else if err != nil {
		return fmt.Errorf("create the slot %s: %w", l.slot, err)
	}
	return nil
}

var errNoFreeSlot = errors.New("all replication slots are in use; raise max_replication_slots, or drop an idle one from pg_replication_slots with: select pg_drop_replication_slot('NAME')")

// dropSlot drops a slot. It retries while the slot is in use, as a connection that has just been closed takes a moment to release it.
func (p *pool) dropSlot(ctx context.Context, name string) error {
	for {
		_, err := p.Exec(ctx, `select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = $1`, name)
		if codeOf(err) != codeInUse || wait.Sleep(ctx, 20*time.Millisecond) != nil {
			return err
		}
	}
}

// DropSlots drops the slots that this relay has created, for a bridge whose streams end with it. Call it after Run has returned.
func (r *Relay) DropSlots(ctx context.Context) error {
	db, err := r.opts.Database.open(1)
	if err != nil {
		return err
	}
	defer db.close()
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	for _, f := range r.followers {
		for name := range f.created {
			if err := db.dropSlot(ctx, name); err != nil {
				return fmt.Errorf("drop the slot %s: %w", name, err)
			}
			// With no slot left, jetbridge.publish queues its messages again.
			_, err := db.Exec(ctx, `
				with gone as (delete from jetbridge.slots where name = $1)
				delete from jetbridge.followed where not exists (select from jetbridge.slots where name <> $1 and shapes -> topic is not null)`, name)
			if err = db.explain(err); err != nil && !errors.Is(err, errNoMigration) {
				return err
			}
		}
	}
	return nil
}
