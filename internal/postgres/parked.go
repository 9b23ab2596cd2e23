package postgres

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// parking collects the changes that a batch makes to jetbridge.parked. To park a row or a message is to list it
// in that table, with the reason why it cannot be published.
type parking struct {
	// rows has the latest change for each key: the row to park, or nil to remove its entry.
	rows       map[*followedTopic]map[string]*parked
	outboxRows []parked
	// emptied names the topics whose parked rows are all removed. Their entries of kindMessage stay.
	emptied []string
}

// parked is a row of jetbridge.parked. Its kind is one of those in outbox.go.
// A table's row has a key, and a row of the outbox has an id.
type parked struct {
	topic, kind, key  string
	id                int64
	subject, audience []string
	body              []byte
	reason            error
}

func (p *parking) set(t *followedTopic, key string, entry *parked) {
	if p.rows == nil {
		p.rows = map[*followedTopic]map[string]*parked{}
	}
	if p.rows[t] == nil {
		p.rows[t] = map[string]*parked{}
	}
	p.rows[t][key] = entry
}

func (p *parking) parkRow(t *followedTopic, r *row, txid uint64) {
	var value []byte
	if len(r.value) > 0 {
		value = r.value
	}
	t.hasParked = true
	p.set(t, r.key, &parked{topic: t.Name, kind: kindWrite, key: r.key, subject: r.subjectValues, body: changeBody(r.entityAt(""), value, schema.OpInsert, txid), reason: r.unfit})
}

func (p *parking) parkOutboxRow(t *followedTopic, kind string, in rendered, reason error) {
	id, _ := strconv.ParseInt(in.key, 10, 64) // It is the text of a bigint.
	p.outboxRows = append(p.outboxRows, parked{topic: t.Name, kind: kind, id: id, subject: in.subject, audience: in.audience, body: in.value, reason: reason})
}

func (p *parking) unpark(t *followedTopic, key string) {
	if t.hasParked {
		p.set(t, key, nil)
	}
}

func (p *parking) unparkAll(t *followedTopic) {
	if t.hasParked {
		delete(p.rows, t)
		p.emptied = append(p.emptied, t.Name)
	}
}

func (s *session) storeParking(ctx context.Context, p *parking) error {
	var b pgx.Batch
	if len(p.emptied) > 0 {
		b.Queue(`delete from jetbridge.parked where topic = any ($1) and kind <> 'message'`, p.emptied)
	}
	entries := p.outboxRows
	for t, rows := range p.rows {
		keys := make([]string, 0, len(rows))
		for key, entry := range rows {
			if keys = append(keys, key); entry != nil {
				entries = append(entries, *entry)
			}
		}
		b.Queue(`delete from jetbridge.parked where topic = $1 and md5(key) = any (array(select md5(k) from unnest($2::text[]) k))`, t.Name, keys)
	}
	for _, e := range entries {
		b.Queue(`
			insert into jetbridge.parked (topic, id, kind, subject, audience, message, queued_at, reason, key, txid)
			values ($1, nullif($2::bigint, 0), $3, $4, $5, $6, now(), $7, nullif($8, ''), pg_current_xact_id()) on conflict do nothing`,
			e.topic, e.id, e.kind, e.subject, e.audience, string(e.body), printable(e.reason.Error()), e.key)
	}
	if b.Len() == 0 {
		return nil
	}
	if err := s.db.SendBatch(ctx, &b).Close(); err != nil || len(entries) == 0 {
		return s.db.explain(err)
	}
	s.relay.parked.Add(uint64(len(entries)))
	s.parkLog.Do(func() {
		s.logger.Error("parked rows that cannot be published; see jetbridge.parked", "rows", len(entries), "topic", entries[0].topic, "reason", entries[0].reason)
	})
	return nil
}

// dropParkedBefore removes a table's entries from before a load, which has parked again whatever still cannot be published.
func (p *pool) dropParkedBefore(ctx context.Context, topic string, txid uint64) (someLeft bool, err error) {
	err = p.QueryRow(ctx, `
		with outdated as (delete from jetbridge.parked where topic = $1 and kind <> 'message' and (txid is null or txid < $2::text::xid8))
		select exists (select from jetbridge.parked where topic = $1 and kind <> 'message' and txid >= $2::text::xid8)`,
		topic, strconv.FormatUint(txid, 10)).Scan(&someLeft)
	return someLeft, err
}

// EraseParked deletes the parked rows and messages of the subjects that a filter selects.
func (r *Relay) EraseParked(ctx context.Context, f subject.Filter) error {
	t, db := r.find(f.Topic), r.db.Load()
	if t == nil || db == nil {
		return errors.New("the relay is not running")
	}
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `select ctid, kind, array_replace(subject, null, '') from jetbridge.parked where topic = $1 for update`, t.Name)
		var selected []pgtype.TID
		var place pgtype.TID
		var kind string
		var values []string
		_, err := pgx.ForEachRow(rows, []any{&place, &kind, &values}, func() error {
			if subjects, _ := t.subjectsOfStored(kind, values); f.WholeTopic() || slices.ContainsFunc(subjects, f.MatchesSubject) {
				selected = append(selected, place)
			}
			return nil
		})
		if err == nil {
			_, err = tx.Exec(ctx, `delete from jetbridge.parked where ctid = any ($1)`, selected)
		}
		return err
	})
	if err = db.explain(err); errors.Is(err, errNoMigration) {
		return nil
	}
	return err
}
