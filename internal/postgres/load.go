package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/state"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// maxMarkerBytes is longer than any marker that a bridge writes.
	maxMarkerBytes = 64
	// firstChunkRows is small, as the rows may be large.
	firstChunkRows = 64
)

var errLoadOutdated = errors.New("the table has changed during the load")

// load publishes how a table differs from its topic's state, while the relay goes on publishing the log's changes.
//
// It puts a marker (see step.marker) in the log at its start, and another after it has read each chunk of the table
// that differs. The differences are published when the relay reaches that marker. An entity that the log has not touched
// since the first marker had one value all that time, so the chunk has that value. An entity that the log
// has touched is right already, and is left alone.
type load struct {
	*session
	topic *followedTopic
	// publishAll publishes every row, whatever the state has.
	publishAll bool
	cancel     context.CancelCauseFunc

	// These belong to the goroutine that follows the log. touched has the entities that the log's changes have published since the
	// first marker. changed has the keys of the rows that they changed, and lackedOldRow has those keys for which the log lacked the old row.
	touched               map[entity]bool
	changed, lackedOldRow map[string]bool
	// publishing is true while the load itself publishes.
	publishing bool

	// table is the topic's table as of the first marker.
	table *table
	// txid is the id of the first marker's transaction. Every change that the load publishes carries it.
	txid uint64
	// unmatched is what the state had at the start, less the entities that the table has been found to have.
	unmatched  mirror
	progress   Progress
	reportedAt time.Time
}

// touch tells a running load that an entity is being published.
func (t *followedTopic) touch(e entity) {
	if t.load != nil && !t.load.publishing {
		t.load.touched[e] = true
	}
}

func (l *load) run(ctx context.Context) error {
	var unseen []unseenTransaction
	err := l.atMarker(ctx, func(_ context.Context, txid uint64) error {
		l.table, l.txid, unseen = l.topic.table.Load(), txid, slices.Clone(l.unseen)
		l.topic.mirrorFailedAt = time.Time{} // The next change that needs the mirror tries again at once.
		clear(l.touched)
		clear(l.changed)
		clear(l.lackedOldRow)
		return nil
	})
	if err != nil {
		return err
	} else if l.table.problem != nil {
		return l.table.problem
	}
	if err := l.awaitVisible(ctx, unseen); err != nil {
		return err
	}
	// Privileges and the estimate of rows are no part of the table's shape, so the session's copy of them may be out of date.
	latest, err := l.tables.inspect(ctx, l.topic.Topic)
	if err != nil {
		return err
	} else if err := cmp.Or(latest.problem, latest.unreadable(l.db.role())); err != nil {
		return err
	}
	var losses state.Losses
	if l.topic.KeepsState {
		if l.unmatched, losses, err = l.readMirror(ctx, l.topic.Name); err != nil {
			return err
		}
	}
	for _, leaf := range latest.Leaves {
		l.progress.Total += leaf.Rows
	}
	for rows := (&scan{table: l.table, size: firstChunkRows}); !rows.done; {
		if err := l.loadChunk(ctx, rows); err != nil {
			return err
		}
	}
	if err := l.deleteRest(ctx); err != nil {
		return err
	}
	return l.finish(ctx, losses)
}

// atMarker puts a marker in the log, and calls a function on the goroutine that follows the log once
// everything before the marker is published. The function gets the id of the marker's transaction, and its error ends the session.
func (l *load) atMarker(ctx context.Context, f func(ctx context.Context, txid uint64) error) error {
	marker, done := rand.Text(), make(chan error, 1)
	l.onMarker.Store(marker, func(followCtx context.Context, txid uint64) (err error) {
		if ctx.Err() == nil {
			l.publishing = true
			err = f(followCtx, txid)
			l.publishing = false
		}
		done <- err
		return err
	})
	_, err := l.db.Exec(ctx, `select pg_logical_emit_message(true, $1::text, $2::text)`, l.slot, marker)
	if err == nil {
		select {
		case err = <-done:
			return errors.Join(err, context.Cause(ctx))
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if _, pending := l.onMarker.LoadAndDelete(marker); !pending {
		<-done // The function is running, and shares the load's fields.
	}
	return err
}

// awaitVisible waits until queries see the transactions that were published before the start.
func (l *load) awaitVisible(ctx context.Context, unseen []unseenTransaction) error {
	for {
		var now snapshot
		if err := l.db.QueryRow(ctx, `select pg_current_snapshot()::text`).Scan(&now); err != nil {
			return err
		}
		if unseen = slices.DeleteFunc(unseen, func(t unseenTransaction) bool { return now.sees(t.txid) }); len(unseen) == 0 {
			return nil
		}
		l.reportProgress(ctx, fmt.Sprintf("transaction %d to finish its commit", unseen[0].txid))
		if err := wait.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// difference is a row that the load must publish or park.
// publishTo has the subjects to publish it to: true if the state has the entity there (an update), and false if not (an insert).
type difference struct {
	*row
	publishTo map[string]bool
}

func (l *load) loadChunk(ctx context.Context, rows *scan) error {
	tuples, err := rows.next(ctx, l.db)
	if codeOf(err) == codeLockTimeout {
		l.reportProgress(ctx, "a transaction that has locked the table")
		return nil
	} else if err != nil {
		return err
	}
	chunk, err := l.table.renderer.render(ctx, l.db, tuples)
	if err != nil {
		return err
	}
	var differences []difference
	for _, in := range chunk {
		if d := l.compare(l.rowOf(l.topic.Topic, l.table, in)); len(d.publishTo) > 0 || d.unfit != nil {
			differences = append(differences, d)
		}
	}
	if len(differences) > 0 {
		err = l.atMarker(ctx, func(ctx context.Context, _ uint64) error { return l.publishRows(ctx, differences) })
	}
	l.progress.Rows += int64(len(chunk))
	l.reportProgress(ctx, "")
	return err
}

// compare finds the subjects to which a row must be published, and takes its entities out of unmatched.
func (l *load) compare(r *row) difference {
	d, checked := difference{row: r}, false
	for _, subj := range r.subjects {
		hash, exists := l.unmatched.remove(r.entityAt(subj))
		if exists && hash == r.hash && hash != lostHash && !l.publishAll {
			continue
		}
		if !checked {
			l.flagIfUnfit(l.topic.Topic, r, l.txid)
			checked = true
		}
		// An unfit row is published as a loss, unless the state already has it as lost.
		if r.unfit == nil || !exists || hash != lostHash {
			if d.publishTo == nil {
				d.publishTo = map[string]bool{}
			}
			d.publishTo[subj] = exists
		}
	}
	return d
}

func (l *load) publishRows(ctx context.Context, differences []difference) error {
	var messages []message
	var parking parking
	for _, d := range differences {
		if d.unfit != nil && !l.changed[d.key] {
			parking.parkRow(l.topic, d.row, l.txid)
		}
		for _, subj := range d.subjects {
			if exists, differs := d.publishTo[subj]; differs && !l.touched[d.entityAt(subj)] && !l.lackedOldRow[d.key] {
				messages = append(messages, l.put(l.topic, d.row, subj, exists, l.txid))
			}
		}
	}
	if err := l.storeParking(ctx, &parking); err != nil {
		return err
	}
	l.progress.Published += int64(len(messages))
	return l.write(ctx, messages...)
}

// deleteRest deletes the entities that the table does not have.
func (l *load) deleteRest(ctx context.Context) error {
	for chunk := range slices.Chunk(slices.Collect(l.unmatched.entities), event.MaxTransaction) {
		err := l.atMarker(ctx, func(ctx context.Context, _ uint64) error {
			var messages []message
			for _, e := range chunk {
				if !l.touched[e] {
					messages = append(messages, l.topic.delete(e, l.txid))
				}
			}
			l.progress.Published += int64(len(messages))
			return l.write(ctx, messages...)
		})
		if err != nil {
			return err
		}
		l.reportProgress(ctx, "")
	}
	return nil
}

// finish publishes the mark that ends the topic's loss, if it had one. It does not if the table has changed in a way that the log does not show.
func (l *load) finish(ctx context.Context, lossesAtStart state.Losses) error {
	t := l.topic
	// The state may have had another loss meanwhile, as when retention removes events before the state has read them.
	// The mark would wrongly end that loss too.
	if t.KeepsState {
		losses, err := l.State.Losses(ctx, subject.Filter{Topic: t.Name})
		if err != nil {
			return fmt.Errorf("read the state: %w", err)
		}
		if needsLoad(losses) && (losses.Gaps != lossesAtStart.Gaps || latestSubjectLoss(losses) > latestSubjectLoss(lossesAtStart)) {
			return errors.New("the state has had another loss during the load")
		}
	}
	return l.atMarker(ctx, func(ctx context.Context, _ uint64) (err error) {
		if err := l.refresh(ctx); err != nil || t.load != l { // A loss that refresh declares cancels this load.
			return err
		}
		if t.hasParked, err = l.db.dropParkedBefore(ctx, t.Name, l.txid); err != nil {
			return err
		}
		if t.incomplete.Swap(false) || needsLoad(lossesAtStart) {
			if err := l.write(ctx, t.message("", nats.Header{event.CompleteHeader: {"true"}}, nil)); err != nil {
				return err
			}
		}
		t.load = nil
		return l.checkpoint(ctx)
	})
}
