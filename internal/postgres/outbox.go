package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// The kinds of row in jetbridge.outbox and jetbridge.parked. A message, from jetbridge.publish, has its subject as
// one string. A write or a delete stands for a table's row, and has the values of the subject's columns.
// The outbox has those two kinds only if version 1 of the schema left them there. That version also queued
// a backfill's rows as the kind 'backfill', and they are published as writes.
// The outbox also has rows of the kind 'used', which only record that jetbridge.publish was called for a topic.
const (
	kindMessage = "message"
	kindWrite   = "write"
	kindDelete  = "delete"
)

var outboxInputs = []*column{{Name: "id", Type: "bigint"}, {Name: "subject", Type: "text[]"}, {Name: "audience", Type: "text[]"}, {Name: "message", Type: "text"}}

// outboxRenderer gives a message's id as its key. drainSome negates the id of a late row, hence abs.
var outboxRenderer = renderer{len(outboxInputs), []string{
	selectFromTuples("abs(id)::text, array_replace(subject, null, ''), array_remove(audience, null), message, true", "o", outboxInputs, nil),
	selectFromTuples("abs(id)::text, array_replace(subject, null, ''), array_remove(audience, null), null, true", "o", outboxInputs, nil),
	selectFromTuples("abs(id)::text, "+escapedArray("array_replace(subject, null, '')")+", null::text[], null, true", "o", outboxInputs, nil),
}}

func outboxTuple(c *change) (tup tuple) {
	for _, input := range outboxInputs {
		tup = append(tup, c.field(input.Name))
	}
	return tup
}

// subjectsOfStored returns the subjects of a row of jetbridge.outbox or jetbridge.parked.
func (t *Topic) subjectsOfStored(kind string, values []string) ([]string, error) {
	if kind != kindMessage {
		return t.subjectsOf(values)
	}
	subj := strings.Join(values, ".")
	if err := subject.Check(subj); subj != "" && err != nil {
		return nil, err
	}
	return []string{subj}, nil
}

// messagesOfOutbox returns the message of a call of jetbridge.publish, or its loss, or both if it may be out of order.
// It returns nothing if the message has no valid subject or an empty audience.
func (b *batch) messagesOfOutbox(t *followedTopic, c *change, in rendered) (messages []message) {
	kind := string(c.field("kind"))
	isLate := bytes.HasPrefix(c.field("id"), []byte("-")) // see drainSome
	header := nats.Header{}
	if in.audience != nil {
		audience := slices.DeleteFunc(slices.Clone(in.audience), func(identity string) bool { return identity == "" })
		if len(audience) == 0 { // Nobody may read it.
			return nil
		}
		header.Set(event.AudienceHeader, joinEach(audience, ",", subject.EscapeToken))
	}
	subjects, err := t.subjectsOfStored(kind, in.subject)
	if len(subjects) == 0 { // Nobody can have missed it.
		if err != nil && kind != kindDelete {
			b.parking.parkOutboxRow(t, kind, in, err)
		}
		return nil
	}
	subj := subjects[0]
	m := t.message(subj, header, compact(in.value))
	if err = in.err; err == nil {
		err = b.check(t.Topic, subj, m)
	}
	reason := parkedReason
	if err != nil {
		b.parking.parkOutboxRow(t, kind, in, err)
	} else if b.subjects[t], messages = append(b.subjects[t], subj), []message{m}; !isLate {
		return messages
	} else {
		reason = "a queued message may have come after later ones"
	}

	// The marks go from the most specific to the least. The first one that passes the topic's check is published.
	var marks []message
	var named struct{ Type, Key string }
	// On a table's topic, a loss that names no entity is repaired by a load.
	if t.KeepsState && t.Table == nil && json.Unmarshal(m.body, &named) == nil {
		marks = append(marks, t.entityLossMark(entity{subj, named.Type, named.Key}, reason))
	}
	toAudience := t.lossMark(subj, reason)
	maps.Copy(toAudience.header, header)
	for _, mark := range append(marks, toAudience, t.lossMark(subj, reason)) {
		if b.check(t.Topic, subj, mark) == nil {
			return append(messages, mark)
		}
	}
	return messages
}

// keepDraining drains the outbox whenever the log shows that something was queued.
func (s *session) keepDraining(ctx context.Context) error {
	for wait.For(ctx, s.needsDrain) == nil {
		if err := s.drain(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// drain sends the queued rows of the stream's topics through the log, from where each slot gets
// them once. jetbridge.publish then stops queueing for those topics.
func (s *session) drain(ctx context.Context) error {
	topics := slices.Collect(maps.Keys(s.topics))
	for more := true; more; {
		err := pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) (err error) {
			more, err = drainSome(ctx, tx, topics)
			return err
		})
		if err != nil && codeOf(err) != codeLockTimeout { // Another bridge may be draining the same rows.
			return s.db.explain(err)
		}
		more = more || err != nil
	}
	return s.parkUndeclared(ctx)
}

// drainSome sends the oldest queued rows through the log. A row is late if its topic is followed already, as when its
// transaction was open while the first bridge started. Later messages may then have overtaken it, so it is sent with its id negated.
func drainSome(ctx context.Context, tx pgx.Tx, topics []string) (more bool, err error) {
	// The outbox may be full of dead rows, which only its partial index passes over.
	if _, err := tx.Exec(ctx, `set local enable_seqscan = off`); err != nil {
		return false, err
	}
	var taken int
	var sent []pgtype.TID
	var used []string
	err = tx.QueryRow(ctx, `
		with taken as (
			delete from jetbridge.outbox where ctid = any (array(select ctid from jetbridge.outbox where queued and topic = any ($1) order by id limit $2))
			returning *),
		sent as (
			insert into jetbridge.outbox (topic, id, kind, subject, audience, message, queued_at, queued)
			select topic, case when topic in (select topic from jetbridge.followed) then -id else id end, kind, subject, audience, message, queued_at, false
			from taken where kind <> 'used' order by taken.id returning ctid)
		select count(*), array(select ctid from sent), array(select distinct topic from taken where kind in ('message', 'used')) from taken`,
		topics, event.MaxTransaction).Scan(&taken, &sent, &used)
	if err != nil {
		return false, err
	}
	more = taken == event.MaxTransaction
	var b pgx.Batch
	b.Queue(`delete from jetbridge.outbox where ctid = any ($1)`, sent)
	// While rows are left, later messages must queue behind them, so the topics enter jetbridge.followed only in the last round.
	// Until then, a 'used' row with an id that sorts last remembers that the topic is used.
	b.Queue(`insert into jetbridge.followed select t from unnest($1::text[]) t where not $2 order by t on conflict do nothing`, topics, more)
	b.Queue(`update jetbridge.followed set used = true where topic = any ($1) and not used`, used)
	b.Queue(`insert into jetbridge.outbox (topic, id, kind, message)
		select t, (1::bigint << 62), 'used', '' from unnest($1::text[]) t where t not in (select topic from jetbridge.followed) on conflict do nothing`, used)
	return more, tx.SendBatch(ctx, &b).Close()
}

// parkUndeclared parks the messages of topics that neither a bridge nor the migration declares. A
// topic that only the migration has waits for a bridge with newer settings.
func (s *session) parkUndeclared(ctx context.Context) error {
	var declared []string
	for _, f := range s.relay.followers {
		for _, t := range f.Topics {
			declared = append(declared, t.Name)
		}
	}
	tag, err := s.db.Exec(ctx, `
		with undeclared as (
			delete from jetbridge.outbox where queued and topic <> all ($1) and topic <> all ((select topics from jetbridge.relay)::text[])
				and topic not in (select topic from jetbridge.followed)
			returning *)
		insert into jetbridge.parked (topic, id, kind, subject, audience, message, queued_at, reason)
		select topic, id, kind, subject, audience, message, queued_at, 'the topic is not declared' from undeclared where kind <> 'used'
		on conflict do nothing`, declared)
	s.relay.parked.Add(uint64(tag.RowsAffected()))
	return s.db.explain(err)
}

// settleOldBatch finishes an upgrade from version 1 of the schema jetbridge, whose relay may have stopped during a batch.
// It deletes the queued rows that this batch had already stored in the stream, so that they are not published twice.
func (s *session) settleOldBatch(ctx context.Context) error {
	var hasBatchesTable bool
	if err := s.db.QueryRow(ctx, `select to_regclass('jetbridge.batches') is not null`).Scan(&hasBatchesTable); err != nil || !hasBatchesTable {
		return err
	}
	var prefix string
	var atomic bool
	var ids []int64
	var searchAfterID uint64
	err := s.db.QueryRow(ctx, `
		select message_id || '-', is_atomic, array(select unnest(ids) order by 1), (select coalesce(max(value::bigint), 0) from jsonb_each_text(last_sequences))
		from jetbridge.batches where stream = $1`, s.Name).Scan(&prefix, &atomic, &ids, &searchAfterID)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	// Each write had the batch's id and its own place in the batch as its Nats-Msg-Id.
	stored := 0
	found, err := s.writer.searchBack(ctx, searchAfterID, func(m natsio.Message) bool {
		place, ours := strings.CutPrefix(m.Header.Get(jetstream.MsgIDHeader), prefix)
		if n, err := strconv.Atoi(place); ours && err == nil && n >= 0 {
			stored = min(n+1, len(ids))
		}
		return stored > 0
	})
	if err != nil {
		return err
	} else if found && atomic {
		stored = len(ids)
	}
	_, err = s.db.Exec(ctx, `with settled as (delete from jetbridge.batches where stream = $1) delete from jetbridge.outbox where queued and id = any ($2)`, s.Name, ids[:stored])
	return err
}
