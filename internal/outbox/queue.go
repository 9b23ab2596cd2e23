package outbox

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Kind says where a row of the outbox came from.
type Kind string

const (
	// Write, Delete and Backfilled are changes of a table's row. Their subject is its columns' values.
	Write      Kind = "write"
	Delete     Kind = "delete"
	Backfilled Kind = "backfill"
	// Message is from jetbridge.publish, and Control from the relay. Their subject is one string.
	Message Kind = "message"
	Control Kind = "control"
)

// Row is a row of the outbox.
type Row struct {
	ID    int64
	Topic string
	Kind  Kind
	// Subject has an empty string for each null.
	Subject  []string
	Audience []string
	// Size is the length of the message. Body is nil if that is over the limit of the read.
	Size int
	Body []byte
}

// Limits bound one read.
type Limits struct {
	// The read ends after Rows rows, or with the row that reaches Bytes.
	Rows, Bytes int
	// BodyBytes bounds one message.
	BodyBytes int
}

// Read returns the first rows of some topics, in id order.
//
// It always starts at the beginning, because transactions commit out of id order. The
// changes of one row are still in order: a trigger takes its id while it holds the
// row's lock, which the next writer gets only after the commit.
func (db *DB) Read(ctx context.Context, topics []string, limits Limits) ([]Row, error) {
	return db.rows(ctx, `
		select id, topic, kind, array_replace(subject, null, ''), array_replace(audience, null, ''), size,
			case when size <= $4 or subject is null then message end
		from (
			select *, sum(least(size, $4)) over (order by id rows between unbounded preceding and 1 preceding) as before
			from (
				select o.* from unnest($1::text[]) t (name), lateral (
					select *, octet_length(message) as size from jetbridge.outbox where topic = t.name order by id limit $2) o
				order by id limit $2) head) counted
		where coalesce(before, 0) < $3 order by id`,
		topics, limits.Rows, limits.Bytes, limits.BodyBytes)
}

func (db *DB) rows(ctx context.Context, sql string, args ...any) (rows []Row, err error) {
	var r Row
	err = db.query(ctx, sql, args, []any{&r.ID, &r.Topic, (*string)(&r.Kind), &r.Subject, &r.Audience, &r.Size, &r.Body}, func() {
		rows = append(rows, r)
		r = Row{}
	})
	return rows, err
}

// keysOf returns the arguments of the condition `topic = any(topics) and id = any(ids)`.
func keysOf(rows []Row) (topics []string, ids []int64) {
	for _, r := range rows {
		if !slices.Contains(topics, r.Topic) {
			topics = append(topics, r.Topic)
		}
		ids = append(ids, r.ID)
	}
	return topics, ids
}

// Batch is a run of rows, and the conditions under which a stream stores each at most once.
type Batch struct {
	Stream string
	// MessageID is unique, and the messages' own ids are made from it.
	MessageID string
	// Atomic is false if the messages are sent one by one.
	Atomic bool
	// LastSequences holds, for some NATS subjects, the sequence at which each ended before the batch.
	LastSequences map[string]uint64
	Rows          []Row
}

// Begin records a batch before it is sent, so that whoever relays next sends the same
// one. It fails while the stream has another.
func (l *Lease) Begin(ctx context.Context, b *Batch) error {
	topics, ids := keysOf(b.Rows)
	return l.write(ctx, `insert into jetbridge.batches select $2, $3, $4::boolean, $5::jsonb, $6::text[], $7::bigint[] where `+holds+` returning 1`,
		b.Stream, b.MessageID, b.Atomic, jsonText(b.LastSequences), topics, ids)
}

// Unfinished returns the batch that was begun for a stream, or nil.
func (db *DB) Unfinished(ctx context.Context, stream string) (*Batch, error) {
	b := &Batch{Stream: stream}
	var topics []string
	var ids []int64
	err := db.queryRow(ctx, `select message_id, is_atomic, last_sequences, topics, ids from jetbridge.batches where stream = $1`,
		[]any{stream}, &b.MessageID, &b.Atomic, &b.LastSequences, &topics, &ids)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	b.Rows, err = db.rows(ctx, `
		select id, topic, kind, array_replace(subject, null, ''), array_replace(audience, null, ''), octet_length(message), message
		from jetbridge.outbox where topic = any($1::text[]) and id = any($2::bigint[]) order by id`, topics, ids)
	return b, err
}

// Finish deletes a batch, and as many of its first rows as the stream has stored. The
// stream must be sure to refuse the others, which stay queued.
func (l *Lease) Finish(ctx context.Context, b *Batch, stored int) error {
	topics, ids := keysOf(b.Rows[:stored])
	return l.transact(ctx, func(batch *pgx.Batch) {
		// If a crash undoes this commit, the batch is unfinished again and is found to be stored.
		batch.Queue(`set local synchronous_commit = off`)
		batch.Queue(`with finished as (delete from jetbridge.batches where stream = $2 and message_id = $3 and `+holds+` returning 1)
			delete from jetbridge.outbox where topic = any($4::text[]) and id = any($5::bigint[]) and exists (select from finished)`,
			l.holder, b.Stream, b.MessageID, topics, ids)
	})
}

// Unfit is a row that cannot be published.
type Unfit struct {
	Row
	// Reason is empty if nothing is lost with the row, which is then simply deleted.
	Reason string
}

// Park moves rows to jetbridge.parked. In the same transaction it queues a [Gap] for each
// topic of gaps, ahead of all other rows, that names the topic's affected subjects.
func (l *Lease) Park(ctx context.Context, unfit []Unfit, gaps map[string][]string) error {
	var topics, reasons, gapTopics, gapBodies []string
	var ids []int64
	for _, u := range unfit {
		// A reason may quote the message, and Postgres's text holds no NUL.
		reason := strings.ReplaceAll(strings.ToValidUTF8(u.Reason, "\uFFFD"), "\x00", "\uFFFD")
		topics, ids, reasons = append(topics, u.Topic), append(ids, u.ID), append(reasons, reason)
	}
	for topic, subjects := range gaps {
		gapTopics, gapBodies = append(gapTopics, topic), append(gapBodies, jsonText(Marker{Affected: subjects}))
	}
	return l.write(ctx, `
		with unfit as (
			delete from jetbridge.outbox o using unnest($2::text[], $3::bigint[], $4::text[]) u (topic, id, reason)
			where o.topic = u.topic and o.id = u.id and `+holds+` returning o.*, u.reason),
		parked as (insert into jetbridge.parked select * from unfit where reason <> ''),
		gaps as (
			insert into jetbridge.outbox (topic, id, kind, message)
			select topic, `+frontID+`, 'gap', body from unnest($5::text[], $6::text[]) g (topic, body) where exists (select from unfit))
		select 1 where `+holds, topics, ids, reasons, gapTopics, gapBodies)
}

// ParkUndeclared parks up to limit rows of topics that neither this bridge nor the
// migration declares. A topic that only the migration has waits for a bridge with newer settings.
func (l *Lease) ParkUndeclared(ctx context.Context, declared []string, limit int) (parked int, err error) {
	err = l.queryRow(ctx, `with recursive `+heads+`,
		unfit as (
			select o.topic, o.id from heads h, lateral (select topic, id from jetbridge.outbox where topic = h.topic order by id limit $3) o
			where h.topic <> all($2::text[]) and h.topic not in (select name from jetbridge.topics) limit $3),
		removed as (delete from jetbridge.outbox o using unfit u where o.topic = u.topic and o.id = u.id and `+holds+` returning o.*),
		parked as (insert into jetbridge.parked select *, 'the topic is not declared' from removed where subject is not null returning 1)
		select count(*) from parked`, []any{l.holder, declared, limit}, &parked)
	return parked, err
}
