package postgres

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// watchEvery is how soon the relay notices what the log does not show, such as a change to a table's columns.
const watchEvery = 750 * time.Millisecond

var errStreamReplaced = errors.New("the stream has been replaced or rolled back")

// watch ends the session if the slot or the stream is no longer as it was, and looks for changed tables.
func (s *session) watch(ctx context.Context) error {
	for wait.Sleep(ctx, watchEvery) == nil {
		if err := s.checkServers(ctx); err != nil {
			return err
		}
		for _, t := range s.topics {
			if t.Table == nil {
				continue
			}
			now, err := s.tables.inspect(ctx, t.Topic)
			if codeOf(err) == codeLockTimeout {
				continue // The table is being altered.
			} else if err != nil {
				return err
			}
			// The table may change again before follow runs the call, so refresh inspects it anew.
			if was := t.table.Load(); !was.shape.equal(now.shape) {
				if err := s.call(ctx, s.refresh); err != nil {
					return err
				}
				break
			}
		}
	}
	return ctx.Err()
}

// checkServers returns an error if Postgres or NATS no longer lets the session go on. It also advances record.searchedID.
func (s *session) checkServers(ctx context.Context) error {
	if err := s.db.checkHolder(ctx, s.holder); err != nil {
		return err
	}
	server, err := s.db.readServer(ctx)
	if err == nil {
		err = errors.Join(s.db.checkNotWaitedFor(server), s.db.checkMigration(ctx), s.Feed.Ready())
	}
	if err != nil {
		return err
	}
	lastWrittenID := s.lastWrittenID.Load()
	info, err := s.stream.Info(ctx)
	if err != nil {
		return err
	} else if info.State.LastSeq < lastWrittenID || s.db.slotName(s.Name, natsio.Epoch(info)) != s.slot {
		return errStreamReplaced
	}
	return s.call(ctx, func(context.Context) error {
		if info.State.LastSeq > s.record.searchedID+idleMessages {
			s.record.searchedID, s.dirty = info.State.LastSeq, true
		}
		s.lastWrittenID.Store(s.writer.last.id)
		return s.writer.checkConnection()
	})
}

func (s shape) equal(other shape) bool {
	return s.Digest == other.Digest && maps.Equal(s.Leaves, other.Leaves)
}

// inspectTables reads every table from Postgres's catalog, and makes the session use the results.
func (s *session) inspectTables(ctx context.Context) error {
	tables := map[*followedTopic]*table{}
	for _, t := range s.topics {
		if t.Table != nil {
			now, err := s.tables.inspect(ctx, t.Topic)
			if err != nil {
				return err
			}
			tables[t] = now
		}
	}
	s.byLeaf = map[uint32][]*followedTopic{}
	for _, declared := range s.Topics { // In a fixed order, so that a change always has the same messages.
		t := s.topics[declared.Name]
		s.record.shapes[t.Name] = shape{}
		if now := tables[t]; now != nil {
			t.table.Store(now)
			s.record.shapes[t.Name] = now.shape
			for _, l := range now.Leaves {
				s.byLeaf[l.OID] = append(s.byLeaf[l.OID], t)
			}
		}
	}
	return nil
}

// refresh declares a loss for each table that has changed in a way that the log does not show.
func (s *session) refresh(ctx context.Context) error {
	shapes := maps.Clone(s.record.shapes)
	if err := s.inspectTables(ctx); err != nil {
		return err
	}
	for name, t := range s.topics {
		if shapes[name].equal(s.record.shapes[name]) {
			continue
		}
		s.dirty = true
		if reason := s.explainChange(ctx, shapes[name], t.table.Load()); reason != "" {
			if err := s.write(ctx, s.lose(t, reason)); err != nil {
				return err
			}
		}
	}
	return nil
}

// explainChange returns why a table's rows may differ from its events, or nothing if they cannot.
func (s *session) explainChange(ctx context.Context, was shape, now *table) string {
	switch {
	case was.equal(now.shape):
		return ""
	case now.problem != nil:
		return now.problem.Error()
	case was.Digest != now.shape.Digest:
		return "the table or its settings have changed"
	}
	for oid, link := range was.Leaves {
		if now.shape.Leaves[oid] != link {
			return "a partition was detached, dropped or rewritten"
		}
	}
	for _, l := range now.Leaves {
		if _, known := was.Leaves[l.OID]; !known {
			var empty bool
			if err := s.db.QueryRow(ctx, `select not exists (select from only `+l.Name+`)`).Scan(&empty); err != nil || !empty {
				return "a partition was added that may have brought rows"
			}
		}
	}
	return ""
}
