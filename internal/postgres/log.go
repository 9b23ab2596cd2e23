package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// senderTimeout is how long Postgres leaves the slot to a bridge that has stalled.
	senderTimeout = 5 * time.Second
	// maxStepBytes is the size at which a transaction is cut into another step, even if the step has fewer than event.MaxTransaction changes.
	maxStepBytes = 32 << 20
	// maxUnpublishedBytes limits the steps that are decoded and not yet published.
	maxUnpublishedBytes = 2 * maxStepBytes
	// changeOverhead is about what a decoded change takes beside its text.
	changeOverhead = 1024
)

type lsn = pglogrepl.LSN

// step is a transaction, a part of a large one, or only news of how far the log has been read.
type step struct {
	// commit is zero if the step has neither changes nor a marker.
	commit commit
	// xid is the lower 32 bits of the transaction's id.
	xid     uint32
	changes []change
	// end counts the transaction's changes up to the end of this step. cut is true if more of them follow.
	end int
	cut bool
	// through, unless zero, is the LSN up to which the log has been read once this step is handled.
	through lsn
	// marker is the text of a logical decoding message (pg_logical_emit_message) that a bridge has put in the log for this slot,
	// to learn when the relay has published all that came before. It is barrier or a load's random text, and never goes to the stream.
	marker string
	// queued is true if the transaction left a queued row in the outbox.
	queued bool
	// bytes is about how much memory the changes take.
	bytes int64
}

// change is an insert, an update or a delete in a relation, or else a truncation.
type change struct {
	relation *pglogrepl.RelationMessage
	isInsert bool
	// old is nil for an insert, and may be for an update. It holds only the replica identity unless oldIsWhole. new is nil for a delete.
	old, new   *pglogrepl.TupleData
	oldIsWhole bool
	// truncatedOIDs names the relations of a truncation, which has no relation and no rows.
	truncatedOIDs []uint32
	// index is its place in its transaction, from 0.
	index int
	// bytes is about how much memory it takes.
	bytes int64
}

// logReader is a replication connection. Once it is started, read and acknowledge each run on a goroutine of their own.
type logReader struct {
	conn  *pgconn.PgConn
	slot  string
	steps chan *step
	// room counts the bytes of the steps that are sent and not yet released.
	room *semaphore.Weighted

	// confirmed is the LSN that acknowledge sends to Postgres.
	confirmed atomic.Uint64
	// ackNow has acknowledge send it without waiting for its ticker.
	ackNow chan struct{}
	// restUntil, unless nil, is when read goes on.
	restUntil atomic.Pointer[time.Time]

	// relations has the log's latest description of each relation, by its OID.
	relations map[uint32]*pglogrepl.RelationMessage
	// open is the step that is being filled, and nil between transactions.
	open *step
}

func (d Database) connectToLog(ctx context.Context, slot string) (*logReader, error) {
	cfg := d.config.ConnConfig.Config.Copy()
	cfg.RuntimeParams["replication"] = "database"
	// Postgres then converts nothing. A byte that it could not convert would end the connection, again and again.
	cfg.RuntimeParams["client_encoding"] = "SQL_ASCII"
	cfg.RuntimeParams["wal_sender_timeout"] = fmt.Sprint(senderTimeout.Milliseconds())
	cfg.RuntimeParams["lock_timeout"], cfg.RuntimeParams["statement_timeout"] = "0", "0"
	conn, err := pgconn.ConnectConfig(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("open a replication connection: %w", explainConnect(err))
	}
	return &logReader{
		conn: conn, slot: slot, steps: make(chan *step, event.MaxTransaction), room: semaphore.NewWeighted(maxUnpublishedBytes),
		ackNow: make(chan struct{}, 1), relations: map[uint32]*pglogrepl.RelationMessage{},
	}, nil
}

// close also ends read and acknowledge. Postgres then releases the slot.
func (l *logReader) close() { _ = l.conn.Conn().Close() }

// start takes the slot, and begins where it was last confirmed.
func (l *logReader) start(ctx context.Context) error {
	return pglogrepl.StartReplication(ctx, l.conn, l.slot, 0, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "publication_names 'jetbridge'", "messages 'true'"},
	})
}

// confirm lets Postgres forget the log before an LSN.
func (l *logReader) confirm(through lsn) {
	l.confirmed.Store(uint64(through))
	wait.Signal(l.ackNow)
}

// acknowledge sends Postgres the confirmed LSN. It also does so regularly, so that Postgres does not end the connection while the relay is busy.
func (l *logReader) acknowledge(ctx context.Context) error {
	for ticker := time.Tick(senderTimeout / 5); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker:
		case <-l.ackNow:
		}
		if err := pglogrepl.SendStandbyStatusUpdate(ctx, l.conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: lsn(l.confirmed.Load())}); err != nil {
			return fmt.Errorf("write to the replication connection: %w", err)
		}
	}
}

// read decodes the log into steps. Whoever takes one calls release with its bytes.
func (l *logReader) read(ctx context.Context) error {
	for {
		if until := l.restUntil.Swap(nil); until != nil {
			time.Sleep(time.Until(*until))
		}
		msg, err := l.conn.Frontend().Receive()
		switch msg := msg.(type) {
		case *pgproto3.CopyData:
			err = l.receive(ctx, msg.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(msg)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server has ended the replication")
		}
		if err != nil {
			return fmt.Errorf("read the log: %w", err)
		}
	}
}

// rest leaves the log in the socket for a while, so that one read takes many transactions.
func (l *logReader) rest(d time.Duration) { l.restUntil.Store(new(time.Now().Add(d))) }

func (l *logReader) release(bytes int64) { l.room.Release(min(bytes, maxUnpublishedBytes)) }

func (l *logReader) send(ctx context.Context, s *step) error {
	if err := l.room.Acquire(ctx, min(s.bytes, maxUnpublishedBytes)); err != nil {
		return err
	}
	select {
	case l.steps <- s:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *logReader) receive(ctx context.Context, data []byte) error {
	switch {
	case len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if keepalive.ReplyRequested {
			wait.Signal(l.ackNow)
		}
		// Within a transaction the news is dropped, as the slot must not be confirmed beyond changes that are still to come.
		if err != nil || l.open != nil {
			return err
		}
		return l.send(ctx, &step{through: keepalive.ServerWALEnd})
	case len(data) > 0 && data[0] == pglogrepl.XLogDataByteID:
		xlog, err := pglogrepl.ParseXLogData(data[1:])
		if err != nil {
			return err
		}
		msg, err := pglogrepl.Parse(bytes.Clone(xlog.WALData)) // The tuples point into it, and the connection reuses its buffer.
		if err != nil {
			return err
		}
		return l.decode(ctx, msg, len(data))
	}
	return nil
}

func (l *logReader) decode(ctx context.Context, msg pglogrepl.Message, size int) error {
	var c change
	switch m := msg.(type) {
	case *pglogrepl.BeginMessage:
		l.open = &step{commit: commit{m.FinalLSN, m.CommitTime.UnixMicro()}, xid: m.Xid}
		return nil
	case *pglogrepl.CommitMessage:
		s := l.open
		if s.through, l.open = m.TransactionEndLSN, nil; len(s.changes) == 0 && s.marker == "" {
			s.commit = commit{}
		}
		return l.send(ctx, s)
	case *pglogrepl.RelationMessage:
		l.relations[m.RelationID] = m
		return nil
	case *pglogrepl.LogicalDecodingMessage:
		if m.Transactional && m.Prefix == l.slot {
			l.open.marker = string(m.Content[:min(len(m.Content), maxMarkerBytes)])
		}
		return nil
	case *pglogrepl.InsertMessage:
		c = change{relation: l.relations[m.RelationID], isInsert: true, new: m.Tuple}
	case *pglogrepl.UpdateMessage:
		c = change{relation: l.relations[m.RelationID], old: m.OldTuple, new: m.NewTuple, oldIsWhole: m.OldTupleType == pglogrepl.UpdateMessageTupleTypeOld}
	case *pglogrepl.DeleteMessage:
		c = change{relation: l.relations[m.RelationID], old: m.OldTuple, oldIsWhole: m.OldTupleType == pglogrepl.DeleteMessageTupleTypeOld}
	case *pglogrepl.TruncateMessage:
		c = change{truncatedOIDs: m.RelationIDs}
	default:
		return nil
	}
	// In the outbox, only an insert is a message. A queued one comes again when it is drained.
	if c.inOutbox() {
		if !c.isInsert {
			return nil
		} else if string(c.field("queued")) == "t" {
			l.open.queued = true
			return nil
		}
	}
	if full := l.open; len(full.changes) == event.MaxTransaction || full.bytes >= maxStepBytes {
		l.open = &step{commit: full.commit, xid: full.xid, end: full.end}
		full.cut = true
		if err := l.send(ctx, full); err != nil {
			return err
		}
	}
	c.index, c.bytes = l.open.end, int64(size+changeOverhead)
	l.open.changes, l.open.end, l.open.bytes = append(l.open.changes, c), c.index+1, l.open.bytes+c.bytes
	return nil
}

func (c *change) inOutbox() bool {
	return c.relation != nil && c.relation.Namespace == "jetbridge" && c.relation.RelationName == "outbox"
}

// field returns the text of a column of the new row, or nil.
func (c *change) field(name string) []byte {
	for i, column := range c.relation.Columns {
		if column.Name == name {
			return c.new.Columns[i].Data
		}
	}
	return nil
}
