package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const monitorEvery = time.Second

// Status is what a bridge last saw of Postgres. Active, Published and ParkedHere are this bridge's own. The rest describes all bridges of the same streams.
type Status struct {
	// Ready is true while Postgres answers, a bridge relays each stream, and each table fits its topic.
	Ready bool `json:"ready"`
	// Active is true while this bridge relays a stream.
	Active bool `json:"active"`
	// Problems says why Ready is false, with the fixes.
	Problems []string `json:"problems,omitempty"`
	// AgeSeconds is the largest LagSeconds of the streams' slots.
	AgeSeconds float64 `json:"age_seconds"`
	// Parked counts the rows of jetbridge.parked.
	Parked int64 `json:"parked"`
	// Slots are those of every bridge in the database, and Tables those of this one's topics.
	Slots  []SlotStatus  `json:"slots,omitempty"`
	Tables []TableStatus `json:"tables,omitempty"`

	// Published and ParkedHere count what this bridge has done since it started.
	Published  uint64 `json:"-"`
	ParkedHere uint64 `json:"-"`
}

// SlotStatus describes a replication slot.
type SlotStatus struct {
	Name string `json:"name"`
	// Stream is empty unless the slot is that of a stream of this bridge.
	Stream string `json:"stream,omitempty"`
	Active bool   `json:"active"`
	// LagSeconds is about how long the oldest part of the log that the slot has not confirmed has been waiting.
	LagSeconds float64 `json:"lag_seconds"`
	// RetainedBytes is the log that Postgres keeps for the slot.
	RetainedBytes int64 `json:"retained_bytes"`
}

// TableStatus describes a topic that has a table.
type TableStatus struct {
	Topic   string   `json:"topic"`
	Table   string   `json:"table"`
	Problem string   `json:"problem,omitempty"`
	Parked  int64    `json:"parked"`
	Load    Progress `json:"load"`
}

// Status returns the latest figures.
func (r *Relay) Status() Status {
	s := *r.status.Load()
	s.Active = slices.ContainsFunc(r.followers, func(f *follower) bool { return f.relaying.Load() })
	s.Published, s.ParkedHere = r.published.Load(), r.parked.Load()
	return s
}

// monitor keeps the status current, on every bridge.
type monitor struct {
	*Relay
	db     *pool
	tables *inspector
	// behind has, for each slot, where the log ended at some moment. The sample is kept until the slot passes it, so its age is the slot's lag.
	behind  map[string]logSample
	schemas RowSchemas
}

type logSample struct {
	end lsn
	at  time.Time
}

func (r *Relay) monitor(ctx context.Context, db *pool, tables *inspector) {
	m := monitor{Relay: r, db: db, tables: tables}
	problems := problemLog{logger: r.logger, message: "Postgres is not ready; sockets are not affected"}
	for ctx.Err() == nil {
		was := r.status.Load()
		now := Status{Parked: was.Parked, Slots: was.Slots, Tables: was.Tables}
		found, err := m.measure(ctx, &now)
		if codeOf(err) == codeLockTimeout { // A table is being altered, and the query has waited for that.
			continue
		}
		if found = append(found, err); errors.Join(found...) == nil {
			now.Ready = true
			if !was.Ready {
				r.logger.Info("Postgres is ready")
			}
		}
		found = slices.DeleteFunc(found, func(err error) bool { return err == nil })
		for _, problem := range found {
			now.Problems = append(now.Problems, problem.Error())
		}
		// The followers log their own problems, and a moment without a holder is part of each start and takeover.
		problems.report(ctx, errors.Join(slices.DeleteFunc(found, func(err error) bool { return errors.Is(err, errNoHolder) })...))
		r.status.Store(&now)
		pause := monitorEvery
		if !now.Ready {
			pause /= 2
		}
		_ = wait.Sleep(ctx, pause)
	}
}

var errNoHolder = errors.New("no bridge relays")

// measure returns the problems that it finds, and an error if it could not look further.
func (m *monitor) measure(ctx context.Context, s *Status) (problems []error, _ error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	// This only tries the connection, as readServer explains a failure best.
	if _, err := m.db.readServer(ctx); err != nil {
		return nil, err
	}
	slotByStream := map[string]string{}
	for _, f := range m.followers {
		if f.Feed.Ready() == nil {
			_, _ = f.slotName(ctx) // If it fails, the last name stands.
		}
		slotByStream[f.Name] = ""
		if name := f.lastSlot.Load(); name != nil {
			slotByStream[f.Name] = *name
		}
	}
	if err := m.measureSlots(ctx, s, slotByStream); err != nil {
		return nil, err
	}
	for _, f := range m.followers {
		active := slices.ContainsFunc(s.Slots, func(slot SlotStatus) bool { return slot.Stream == f.Name && slot.Active })
		if ownProblem := f.problem.Load(); !active && ownProblem != nil && *ownProblem != nil {
			problems = append(problems, fmt.Errorf("%w the stream %s: %w", errNoHolder, f.Name, *ownProblem))
		} else if !active {
			problems = append(problems, fmt.Errorf("%w the stream %s", errNoHolder, f.Name))
		}
	}
	if err := m.db.checkMigration(ctx); err != nil {
		// The followers may have found the same.
		return slices.DeleteFunc(problems, func(p error) bool { return strings.HasSuffix(p.Error(), err.Error()) }), err
	}
	found, err := m.measureTables(ctx, s, slotByStream)
	return append(problems, found...), err
}

func (m *monitor) measureSlots(ctx context.Context, s *Status, slotByStream map[string]string) error {
	// A slot is active while it is being created too, but has no confirmed position yet.
	rows, _ := m.db.Query(ctx, `
		select slot_name::text, active and confirmed_flush_lsn is not null, coalesce(confirmed_flush_lsn, log_end)::text, log_end::text,
			coalesce(log_end - restart_lsn, 0)::bigint
		from `+ourSlots+` s, pg_current_wal_flush_lsn() log_end order by 1`)
	behind := map[string]logSample{}
	statuses, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (slot SlotStatus, err error) {
		var confirmed, end lsn
		err = row.Scan(&slot.Name, &slot.Active, &confirmed, &end, &slot.RetainedBytes)
		if slot.Active {
			confirmed += idleBytes // A relay that has caught up may leave this much unconfirmed.
		}
		sample := m.behind[slot.Name]
		if sample.end <= confirmed {
			sample = logSample{end, time.Now()}
		}
		behind[slot.Name], slot.LagSeconds = sample, time.Since(sample.at).Truncate(time.Second).Seconds()
		for stream, name := range slotByStream {
			if name == slot.Name {
				slot.Stream, s.AgeSeconds = stream, max(s.AgeSeconds, slot.LagSeconds)
			}
		}
		return slot, err
	})
	if err == nil {
		s.Slots, m.behind = statuses, behind
	}
	return err
}

func (m *monitor) measureTables(ctx context.Context, s *Status, slotByStream map[string]string) (problems []error, _ error) {
	var parked map[string]int64
	err := m.db.QueryRow(ctx, `select coalesce(sum(n), 0)::bigint, json_object_agg(topic, n) from (select topic, count(*) from jetbridge.parked group by 1) t (topic, n)`).Scan(&s.Parked, &parked)
	if err != nil {
		return nil, err
	}
	var tables []TableStatus
	schemas := RowSchemas{}
	for _, f := range m.followers {
		for i, topic := range f.Topics {
			if topic.Table == nil {
				continue
			}
			t, err := m.tables.inspect(ctx, &f.Topics[i])
			if err != nil {
				return nil, err
			}
			status := TableStatus{Topic: topic.Name, Table: topic.Table.Name, Parked: parked[topic.Name]}
			err = m.db.QueryRow(ctx, `select coalesce((select progress from jetbridge.loads where slot = $1 and topic = $2), '{}')`, slotByStream[f.Name], topic.Name).Scan(&status.Load)
			if err != nil {
				return nil, err
			}
			if trouble := t.trouble(&topic, m.db.role()); trouble != nil {
				status.Problem = trouble.Error()
			} else if topic.KeepsState && !f.State.Stats()[topic.Name].Complete {
				status.Problem = status.Load.Problem
			}
			if status.Problem != "" {
				problems = append(problems, fmt.Errorf("topic %s: %s", topic.Name, status.Problem))
			}
			if tables = append(tables, status); t.problem == nil {
				schemas[topic.Name] = map[string][]byte{t.Name: t.rowSchema(topic.Table)}
			}
		}
	}
	s.Tables = tables
	if !reflect.DeepEqual(schemas, m.schemas) {
		m.schemas = schemas
		m.opts.OnRowSchemas(schemas)
	}
	return problems, nil
}
