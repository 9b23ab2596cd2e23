package outbox

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"
)

// A marker is a row that concerns a whole topic. It is not published. When it reaches
// the front of the outbox, the relay replaces it with a control message for each subject.
const (
	// Truncate says that the table was emptied.
	Truncate Kind = "truncate"
	// Gap says that the state lacks something.
	Gap Kind = "gap"
	// BackfillStart and BackfillEnd surround the rows of a backfill. BackfillDone follows the last snapshot-end.
	BackfillStart Kind = "backfill-start"
	BackfillEnd   Kind = "backfill-end"
	BackfillDone  Kind = "backfill-done"
)

// frontID is the SQL for an id that is below those of all ordinary rows, and above earlier ids of its own sort.
const frontID = `nextval('jetbridge.outbox_ids') - (1::bigint << 62)`

// Marker is the body of a marker.
type Marker struct {
	// Subjects are the table's, each as its columns' values.
	Subjects [][]string `json:"subjects,omitempty"`
	// Affected are the subjects of the rows whose parking caused a [Gap].
	Affected []string `json:"affected,omitempty"`
	// Backfill identifies a backfill. It is above the id of every row that was queued before that began.
	Backfill int64 `json:"backfill,omitempty"`
}

// IsMarker reports whether the row is a marker.
func (r Row) IsMarker() bool { return r.Subject == nil }

// Marker decodes the body of a marker.
func (r Row) Marker() (m Marker, err error) {
	err = json.Unmarshal(r.Body, &m)
	return m, err
}

// Status is what the relay remembers of a subject.
type Status string

const (
	// Open subjects have had a snapshot-start and not yet its end.
	Open Status = "open"
	// Told subjects have subscribers who were told that the state is incomplete.
	Told Status = "told"
)

// Subjects returns the subjects of a topic that have a status.
func (db *DB) Subjects(ctx context.Context, topic string) (map[string]Status, error) {
	subjects := map[string]Status{}
	var subject, status string
	err := db.query(ctx, `select subject, status from jetbridge.subjects where topic = $1`, []any{topic},
		[]any{&subject, &status}, func() { subjects[subject] = Status(status) })
	return subjects, err
}

// Forget removes the status [Told] from some subjects.
func (l *Lease) Forget(ctx context.Context, topic string, subjects []string) error {
	return l.exec(ctx, `delete from jetbridge.subjects where topic = $2 and subject = any($3::text[]) and status = 'told' and `+holds,
		l.holder, topic, subjects)
}

// Parked describes the rows that were parked during a backfill.
type Parked struct {
	Count int64
	// Reason is that of the first.
	Reason string
}

// ParkedSince returns what was parked of a topic's rows since a backfill began.
func (db *DB) ParkedSince(ctx context.Context, topic string, backfill int64) (p Parked, err error) {
	err = db.queryRow(ctx, `select count(*) over (), reason from jetbridge.parked where topic = $1 and id > $2 order by id limit 1`,
		[]any{topic, backfill}, &p.Count, &p.Reason)
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return p, err
}

// Outcome is how a backfill ended.
type Outcome string

// The outcomes.
const (
	Complete   Outcome = "complete"
	Incomplete Outcome = "incomplete"
)

// Replacement is what takes a marker's place.
type Replacement struct {
	// Control is sent to each of Subjects, in order.
	Control  string
	Subjects []string
	// Status, unless empty, becomes that of Subjects. The subjects of Forget lose theirs.
	Status Status
	Forget []string
	// Then, unless empty, is a marker with the same body that follows the control messages.
	Then Kind
	// Outcome, unless empty, ends the marker's backfill. The changes that were parked
	// before it began are deleted, as it has read their rows again.
	Outcome Outcome
}

// Replace swaps a marker for its replacement, at the front of the outbox.
func (l *Lease) Replace(ctx context.Context, marker Row, r Replacement) error {
	return l.write(ctx, `
		with marker as (delete from jetbridge.outbox where topic = $2 and id = $3 and `+holds+` returning *),
		queued as (
			insert into jetbridge.outbox (topic, id, kind, subject, message, queued_at)
			select topic, `+frontID+`, kind, subject, message, queued_at from (
				select m.topic, n, 'control', array[s], $4::text, m.queued_at from marker m, unnest($5::text[]) with ordinality c (s, n)
				union all select topic, null, $8::text, null, message, queued_at from marker where $8::text <> ''
				order by 2 nulls last) r (topic, n, kind, subject, message, queued_at)),
		remembered as (
			insert into jetbridge.subjects select distinct topic, s, $6::text from marker, unnest($5::text[]) s where $6::text <> ''
			on conflict (topic, subject) do update set status = excluded.status),
		forgotten as (delete from jetbridge.subjects where topic = $2 and subject = any($7::text[]) and exists (select from marker)),
		backfill as (select (message::jsonb->>'backfill')::bigint as id from marker where $9::text <> ''),
		ended as (update jetbridge.topics set backfill_outcome = $9::text where name = $2 and backfill = (select id from backfill)),
		superseded as (delete from jetbridge.parked where topic = $2 and kind <> 'message' and id < (select id from backfill))
		select 1 from marker`,
		marker.Topic, marker.ID, `{"headers":{"control":"`+r.Control+`"}}`, r.Subjects, string(r.Status), r.Forget, string(r.Then), string(r.Outcome))
}
