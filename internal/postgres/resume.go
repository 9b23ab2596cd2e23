package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const reasonOtherHistory = "the database lacks a transaction that the stream has"

// takeSlot starts the replication, and returns the identity of the cluster and its timeline.
func (s *session) takeSlot(ctx context.Context) (server string, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	system, err := pglogrepl.IdentifySystem(ctx, s.log.conn)
	if err == nil {
		err = s.log.start(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("follow the slot %s: %w", s.slot, err)
	}
	return fmt.Sprintf("%s/%d", system.SystemID, system.Timeline), nil
}

// resume shuts the slot's previous holder out of the stream, and finds the position in the log that the stream has reached.
// It declares a loss on each topic for which it cannot prove that nothing is missing.
func (s *session) resume(ctx context.Context, server string, slotIsNew bool) error {
	var database uint32
	var confirmed lsn
	err := s.db.QueryRow(ctx, `select datoid, confirmed_flush_lsn::text from pg_replication_slots where slot_name = $1`, s.slot).Scan(&database, &confirmed)
	if err != nil {
		return err
	}
	s.record = record{server: fmt.Sprintf("%s/%d", server, database), lsn: confirmed, shapes: map[string]shape{}}
	past, err := s.claim(ctx)
	if err != nil {
		return err
	}
	earlier, err := s.db.readRecord(ctx, s.slot)
	if err != nil {
		return err
	}
	streamWideReason, err := s.findPosition(ctx, earlier, slotIsNew)
	if err != nil {
		return err
	}
	if earlier == nil {
		earlier = &record{}
	}
	if err := s.inspectTables(ctx); err != nil {
		return err
	}
	use, err := s.readUse(ctx)
	if err != nil {
		return err
	}

	for _, name := range slices.Sorted(maps.Keys(s.topics)) {
		t := s.topics[name]
		was, known := earlier.shapes[name]
		t.incomplete.Store(t.hasTableAndState() && slices.Contains(earlier.incomplete, name))
		t.hasParked, t.hadParked = use[name].parked, use[name].parked
		reason := streamWideReason
		if reason == "" && !known {
			reason = "the relay has not followed this topic before"
		}
		switch {
		case t.Table == nil:
			// A topic with no table can have lost messages only if jetbridge.publish was used for it, which presence forbids.
			// But the database may have been replaced, and have forgotten that use: the position was not found, the database does
			// not know the topic, and the stream has an earlier relay's note. A topic without state then keeps its loss too.
			if t.Presence || !use[name].used && (use[name].followed || !past.hadNote || t.KeepsState || streamWideReason == "") {
				reason = ""
			}
		case reason == "":
			reason = s.explainChange(ctx, was, t.table.Load())
		case past.empty && (!t.KeepsState || s.isWhollyLost(ctx, name)): // No mark is needed, but a topic with state needs a load.
			t.incomplete.Store(t.KeepsState)
			reason = ""
		}
		if reason != "" {
			if err := s.write(ctx, s.lose(t, reason)); err != nil {
				return err
			}
		}
	}
	for _, t := range s.topics {
		// A large state takes seconds to read, so the mirror is read now and not at the first update.
		if t.hasTableAndState() && slices.ContainsFunc(t.table.Load().Leaves, func(l leaf) bool { return !l.LogsOldRows }) {
			s.ensureMirror(ctx, t)
		}
	}
	if err := s.settleOldBatch(ctx); err != nil {
		return err
	}
	if err := s.drain(ctx); err != nil {
		return err
	}
	return s.checkpoint(ctx)
}

// streamPast describes the stream before claim: whether it had no messages, and whether it had an earlier relay's note.
type streamPast struct{ empty, hadNote bool }

// claim chooses the fence, and starts the session's writer by storing a note there.
func (s *session) claim(ctx context.Context) (past streamPast, err error) {
	info, err := s.stream.Info(ctx)
	if err != nil {
		return past, err
	}
	if s.db.slotName(s.Name, natsio.Epoch(info)) != s.slot {
		return past, errStreamReplaced
	}
	earlier, err := s.db.readRecord(ctx, s.slot)
	if err != nil {
		return past, err
	}
	// Bridges whose topics differ must still agree on the fence, so the record's topic comes first.
	// Next best is a table's topic, as other NATS consumers, which would see the notes, rarely read one.
	rank := func(t Topic) int {
		return slices.Index([]bool{earlier != nil && t.Name == earlier.fence, t.Table != nil, !t.Presence, true}, true)
	}
	fence := slices.MinFunc(s.Topics, func(a, b Topic) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name)) })
	s.record.fence = fence.Name
	s.writer = &writer{
		js: s.relay.js, stream: s.stream, streamName: s.Name, slot: s.slot, fence: fence.NATSSubject + "." + fenceToken,
		stillHolder: func(ctx context.Context) error { return s.db.checkHolder(ctx, s.holder) },
	}
	past.empty = info.State.Msgs == 0
	if _, past.hadNote, err = s.stream.Last(ctx, s.writer.fence); err != nil {
		return past, err
	}
	return past, s.writer.claim(ctx, info, "database="+s.record.server)
}

// findPosition sets the position from which to go on, or returns why the stream may lack changes.
func (s *session) findPosition(ctx context.Context, earlier *record, slotIsNew bool) (lossReason string, err error) {
	switch {
	case earlier == nil:
		return "the relay has not followed this database before", nil
	case earlier.server != s.record.server:
		return "the database was restored or has failed over", nil
	case slotIsNew || s.record.lsn > earlier.lsn: // No relay confirms the slot beyond its record.
		return "the replication slot was lost or moved", nil
	}
	if holds, err := s.writer.holds(ctx, earlier.proof); err != nil || !holds {
		return "the stream has lost messages of the relay", err
	}
	at, found, err := s.writer.lastPosition(ctx, earlier.searchedID)
	if err != nil {
		return "", err
	} else if !found {
		at = earlier.position
	}
	// A log that ends before the stream's last transaction is that of a restored database.
	var flushed lsn
	if err := s.db.QueryRow(ctx, `select pg_current_wal_flush_lsn()::text`).Scan(&flushed); err != nil || flushed <= at.commit.lsn {
		return reasonOtherHistory, err
	}
	s.record.position, s.resuming = at, at.commit.lsn >= s.record.lsn
	return "", nil
}

// checkFresh reports whether a step may hold anything that the stream lacks. While the relay resumes, the slot
// must send the very transaction at which the stream ends. If the log passes that place without it, the database has another history, and losses are declared.
func (s *session) checkFresh(ctx context.Context, st *step) (fresh bool, err error) {
	at := s.record.position.commit
	switch {
	case !s.resuming:
	case st.commit == at:
		s.resuming = false
	case st.commit.lsn < at.lsn && st.through <= at.lsn:
		return false, nil
	default:
		s.record.position, s.resuming = position{}, false
		err = s.loseAll(ctx, reasonOtherHistory)
	}
	return st.commit != commit{}, err
}

// loseAll declares a loss on each topic that has a table, or for which jetbridge.publish was used.
func (s *session) loseAll(ctx context.Context, reason string) error {
	use, err := s.readUse(ctx)
	if err != nil {
		return err
	}
	var marks []message
	for _, t := range s.topics {
		if t.Table != nil || use[t.Name].used && !t.Presence {
			marks = append(marks, s.lose(t, reason))
		}
	}
	return s.write(ctx, marks...)
}

// hasTableAndState reports whether loads keep the topic's state equal to a table.
func (t *Topic) hasTableAndState() bool { return t.Table != nil && t.KeepsState }

// lose returns the mark for a loss on a whole topic, which the caller must write, and asks for the repair.
func (s *session) lose(t *followedTopic, reason string) message {
	if t.load != nil {
		t.load.cancel(errLoadOutdated)
		t.load = nil
	}
	// A topic that already waits for a load is not logged again.
	if !t.hasTableAndState() || !t.incomplete.Swap(true) {
		s.lossLog.Do(func() {
			s.logger.Warn("changes may be missing", "topic", t.Name, "cause", reason, "repairing", t.hasTableAndState())
		})
	}
	wait.Signal(t.wake)
	return t.lossMark("", reason)
}

// topicUse is what the database knows of a topic.
type topicUse struct {
	// followed is true if jetbridge.followed lists the topic, so that jetbridge.publish does not queue its messages.
	followed bool
	// used is true if jetbridge.publish may have sent a message through the log.
	used bool
	// parked is true if jetbridge.parked has rows of the topic's table.
	parked bool
}

func (s *session) readUse(ctx context.Context) (map[string]topicUse, error) {
	rows, _ := s.db.Query(ctx, `
		select name, f.topic is not null,
			f.used is true or exists (select from jetbridge.outbox o where o.queued and o.topic = name and o.kind = 'used'),
			exists (select from jetbridge.parked p where p.topic = name and p.kind <> 'message')
		from unnest($1::text[]) name left join jetbridge.followed f on f.topic = name`, slices.Collect(maps.Keys(s.topics)))
	byTopic := map[string]topicUse{}
	var name string
	var use topicUse
	_, err := pgx.ForEachRow(rows, []any{&name, &use.followed, &use.used, &use.parked}, func() error { byTopic[name] = use; return nil })
	return byTopic, s.db.explain(err)
}
