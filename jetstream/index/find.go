package index

import (
	"context"
	"slices"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// maxRecordsRead bounds one search, to about four million ids.
	maxRecordsRead = 128
	// maxEndsChecked is how many records' last messages may turn out to be removed before a search gives up.
	maxEndsChecked = 3
	// A subject with busyIDs or more in each segment is quicker to read in NATS's batches than id by id.
	busyIDs = 128
)

// Query asks for the ids of one NATS subject, above After and up to Through.
type Query struct {
	Epoch, Subject string
	After, Through uint64
	// Limit is the most ids to return.
	Limit int
	// Slow is as in natsio.Query.
	Slow bool
}

// Find returns, in order, every id of the subject above q.After and up to the returned through. The list may
// also have ids that were removed since, or that belong to another subject with the same hash.
// If the index cannot help, through is q.After.
func (x *Index) Find(ctx context.Context, q Query) (ids []uint64, through uint64) {
	ids, ends := x.readRecords(ctx, q)
	if len(ids) > q.Limit && len(ids) >= busyIDs*len(ends) {
		return nil, q.After
	}
	through = min(x.confirmedEnd(ctx, ends, q.Slow), q.Through)
	if through <= q.After {
		return nil, q.After
	}
	if len(ids) > q.Limit {
		through = min(through, ids[q.Limit]-1)
	}
	count, _ := slices.BinarySearch(ids, through+1)
	return ids[:count], through
}

// readRecords reads records for as long as each begins with the very message that the one before ended with.
// It returns the subject's ids above q.After, and each record's last message.
func (x *Index) readRecords(ctx context.Context, q Query) (ids []uint64, ends []stamp) {
	e := x.extent.Load()
	if e == nil || e.epoch != q.Epoch || q.After >= q.Through {
		return nil, nil
	}
	hash := hashOf(q.Subject)
	recordNumberOf := func(id uint64) uint64 { return (id-1)/x.opts.SegmentIDs*shards + shardOf(hash) }
	var seqs []uint64
	for n := recordNumberOf(q.After + 1); n <= recordNumberOf(q.Through) && e.holds(n) && len(seqs) < maxRecordsRead; n += shards {
		seqs = append(seqs, e.seqOf(n))
	}
	for m, err := range x.stream.EachFromLeader(ctx, seqs) {
		if err != nil {
			// Clearing the extent spares other readers the same failure. Run then reads the extent again.
			if ctx.Err() == nil && x.extent.CompareAndSwap(e, nil) {
				wait.Signal(x.wake)
			}
			break
		}
		r, err := decode(m.Body)
		isExpected := r.Epoch == q.Epoch && r.Number == recordNumberOf(q.After+1)+uint64(len(ends))*shards
		leavesNoGap := r.After.ID <= q.After
		if len(ends) > 0 {
			leavesNoGap = r.After == ends[len(ends)-1]
		}
		if err != nil || !isExpected || !leavesNoGap {
			break
		}
		found, err := r.idsOf(hash)
		if err != nil {
			break
		}
		skipped, _ := slices.BinarySearch(found, q.After+1)
		if ids, ends = append(ids, found[skipped:]...), append(ends, r.Through); len(ids) > q.Limit {
			break
		}
	}
	return ids, ends
}

// confirmedEnd returns the id of the last of ends that the event stream still has, or 0 if it has none
// of the last maxEndsChecked. The records up to that id then describe the stream as it is now, and
// not messages that a rollback has undone.
func (x *Index) confirmedEnd(ctx context.Context, ends []stamp, slow bool) uint64 {
	for _, end := range slices.Backward(ends[max(len(ends)-maxEndsChecked, 0):]) {
		if end.ID == 0 {
			continue // The record is empty.
		}
		for m, err := range x.opts.Events.Each(ctx, []uint64{end.ID}, slow) {
			if err != nil {
				return 0
			}
			if m.Seq == end.ID && m.Stored.UnixNano() == end.Stored {
				return end.ID
			}
		}
	}
	return 0
}
