package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

var errSlotLost = errors.New("this bridge no longer has the slot")

// record is a slot's row in the table jetbridge.slots. It says how much of the log the stream holds.
// The slot is never confirmed beyond the stored record's lsn.
type record struct {
	// server identifies the cluster, its timeline and the database.
	server string
	// lsn is how far the log has been read and published, in Postgres's terms. It lies between transactions,
	// and advances even over those that make no message.
	// position is the relay's own, finer place: a transaction, and how much of it is published. A resume uses it
	// to skip what the slot sends again.
	// Both hold for any stream that has the message that proof names.
	lsn      lsn
	position position
	proof    proof
	// searchedID is an id in the stream up to which no write is beyond position. A resume searches only the later messages.
	searchedID uint64
	// fence names the topic that has the subject of the relay's notes (see writer).
	fence string
	// shapes has an entry for each topic of the stream. That of a topic with no table is empty.
	shapes map[string]shape
	// incomplete lists the topics that wait for a load.
	incomplete []string
}

// readRecord returns nil if the slot has none.
func (p *pool) readRecord(ctx context.Context, slot string) (*record, error) {
	var r record
	var at string
	err := p.QueryRow(ctx, `select server, lsn::text, position, proof_id, proof, searched_id, fence, shapes, incomplete from jetbridge.slots where name = $1`, slot).
		Scan(&r.server, &r.lsn, &at, &r.proof.id, &r.proof.source, &r.searchedID, &r.fence, &r.shapes, &r.incomplete)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	r.position, _ = parsePosition(at)
	return &r, p.explain(err)
}

// holder names a slot and the replication connection that has it.
type holder struct {
	slot string
	pid  uint32
}

// holdsSlot is the condition that the holder, in $1 and $2, still has its slot.
const holdsSlot = `exists (select from pg_replication_slots where slot_name = $1::text and active_pid = $2::int)`

// writeRecord stores the record if h still has the slot. It returns a snapshot that was taken during the write.
func (p *pool) writeRecord(ctx context.Context, h holder, stream, origin string, r record) (now snapshot, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = p.QueryRow(ctx, `
		insert into jetbridge.slots as s (name, pid, stream, origin, server, lsn, position, proof_id, proof, searched_id, fence, shapes, incomplete)
		select $1::text, $2::int, $3, $4, $5, $6::text::pg_lsn, $7, $8, $9, $10, $11, $12, coalesce($13::text[], '{}') where `+holdsSlot+`
		on conflict (name) do update set (pid, origin, server, lsn, position, proof_id, proof, searched_id, fence, shapes, incomplete) =
			(excluded.pid, excluded.origin, excluded.server, excluded.lsn, excluded.position, excluded.proof_id, excluded.proof,
			excluded.searched_id, excluded.fence, excluded.shapes, excluded.incomplete)
		returning pg_current_snapshot()::text`,
		h.slot, h.pid, stream, origin, r.server, r.lsn.String(), r.position.String(), r.proof.id, r.proof.source, r.searchedID, r.fence, r.shapes, r.incomplete,
	).Scan(&now)
	if errors.Is(err, pgx.ErrNoRows) {
		err = errSlotLost
	}
	return now, p.explain(err)
}

func (p *pool) checkHolder(ctx context.Context, h holder) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var holds bool
	if err := p.QueryRow(ctx, `select `+holdsSlot, h.slot, h.pid).Scan(&holds); err != nil || holds {
		return err
	}
	return errSlotLost
}
