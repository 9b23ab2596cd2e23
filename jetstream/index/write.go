package index

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// minSegments is how many segments' worth of messages a stream holds before it gets an index.
	// Below that, NATS's own search is quick.
	minSegments = 2
	// The lookback is how far before the head a new index may begin, as the writer has to read that
	// much. It is the smaller of these two.
	lookbackSegments, lookbackBytes = 256, 4 << 30

	refreshEvery = time.Minute
	// A failure is retried after a pause that doubles, as the cause may be a missing permission.
	minPause, maxPause = time.Second, 10 * time.Minute
	// warnAtPause is reached by the third failure in a row.
	warnAtPause = 4 * minPause
)

var errReplaced = errors.New("the event stream was replaced")

// Run writes the index until ctx ends, which must happen when the follower loses the stream.
func (x *Index) Run(ctx context.Context, epoch string) {
	for pause := minPause; ctx.Err() == nil; {
		wrote, err := x.update(ctx, epoch)
		switch {
		case natsio.IsConflict(err): // Another bridge is writing the same records.
			_ = wait.Sleep(ctx, minPause)
		case err != nil:
			if pause >= warnAtPause && ctx.Err() == nil {
				x.warnings.Do(func() {
					x.opts.Logger.Warn("cannot write the subject index, so resumes from far back cost more; see the NATS permissions in the manual, or set the stream's index to false",
						"index", x.opts.Name+streamSuffix, "error", err)
				})
			}
			_ = wait.Sleep(ctx, pause)
			pause = min(2*pause, maxPause)
		case wrote:
			pause = minPause
		default:
			pause = minPause
			select {
			case <-x.wake:
			case <-time.After(refreshEvery):
			case <-ctx.Done():
			}
		}
	}
}

// update reads the index's extent, and writes the next segment if the follower has passed that segment's end.
func (x *Index) update(ctx context.Context, epoch string) (wrote bool, _ error) {
	size := x.opts.SegmentIDs
	events, err := x.opts.Events.Info(ctx)
	if err != nil {
		return false, err
	}
	if natsio.Epoch(events) != epoch {
		return false, errReplaced
	}
	// An index that exists is kept up to date, also when the stream shrinks.
	if x.extent.Load() == nil && (events.State.Msgs < minSegments*size || events.Config.Storage != jetstream.FileStorage) {
		return false, nil
	}
	e, events, err := x.survey(ctx, epoch, events.Config)
	if errors.Is(err, errNewer) {
		x.extent.Store(nil)
	}
	if err != nil {
		return false, err
	}
	if err := x.trim(ctx, &e, x.segmentOf(events.State.FirstSeq)*shards); err != nil {
		return false, err
	}
	x.extent.Store(new(e))

	segmentNumber := e.next / shards
	s, passed := x.collector.endingAt((segmentNumber + 1) * size)
	if !passed {
		return false, nil
	}
	// The collected segment is whole if it joins the last message of the previous segment, or begins
	// with the stream's oldest message. Otherwise the segment is read from the stream.
	if whole := s.after.Stored != 0 || s.after.ID < events.State.FirstSeq; s.through.ID == 0 || !whole {
		if s, err = x.readSegment(ctx, segmentNumber); err != nil {
			return false, err
		}
	}
	records := s.records(epoch, segmentNumber)
	for _, r := range records[e.next%shards:] {
		if err := x.append(ctx, &e, r); err != nil {
			return false, err
		}
	}
	x.extent.Store(&e)
	return true, nil
}

func (x *Index) segmentOf(id uint64) uint64 { return (max(id, 1) - 1) / x.opts.SegmentIDs }

// survey returns the extent of the index, and the event stream's info, which it asks for after
// reading the index's last record. It empties an index that cannot be continued.
func (x *Index) survey(ctx context.Context, epoch string, config jetstream.StreamConfig) (e extent, events *jetstream.StreamInfo, _ error) {
	stored, err := x.open(ctx, epoch, config)
	if err != nil {
		return e, nil, err
	}
	m, _, err := x.stream.Next(ctx, max(stored.State.LastSeq, 1), "")
	if err != nil {
		return e, nil, err
	}
	if events, err = x.opts.Events.Info(ctx); err != nil {
		return e, nil, err
	}
	if natsio.Epoch(events) != epoch {
		return e, nil, errReplaced
	}
	e = extent{epoch: epoch, nextSeq: stored.State.LastSeq + 1}
	if stored.State.Msgs > 0 {
		last, err := decode(m.Body)
		if errors.Is(err, errNewer) {
			return e, nil, err
		}
		if err == nil && m.Seq == stored.State.LastSeq && last.Epoch == epoch {
			e.next, e.kept = last.Number+1, e.nextSeq-stored.State.FirstSeq
			if ok, err := x.canContinue(ctx, last, events); ok || err != nil {
				return e, events, err
			}
		}
		if err := x.stream.Purge(ctx, "", e.nextSeq); err != nil {
			return e, nil, err
		}
	}
	e.next, e.kept = x.oldestSegment(events, 1)*shards, 0
	return e, events, nil
}

// canContinue reports whether the index's last record is of this stream, and not too far behind its head.
func (x *Index) canContinue(ctx context.Context, last record, events *jetstream.StreamInfo) (bool, error) {
	// Twice the lookback, so that a new index is not given up as soon as the head moves.
	if (last.Number+1)/shards < x.oldestSegment(events, 2) {
		return false, nil
	}
	end := natsio.Checkpoint{Seq: last.Through.ID, Stored: time.Unix(0, last.Through.Stored)}
	rolledBack, err := x.opts.Events.RolledBack(ctx, events, (last.Number/shards+1)*x.opts.SegmentIDs, end)
	return !rolledBack, err
}

// oldestSegment returns the number of the oldest segment that is retained, and no further
// from the head than lookbacks times the lookback (see lookbackSegments).
func (x *Index) oldestSegment(events *jetstream.StreamInfo, lookbacks uint64) uint64 {
	state := events.State
	ids := lookbacks * min(lookbackSegments*x.opts.SegmentIDs, lookbackBytes/max(state.Bytes/max(state.Msgs, 1), 1))
	return x.segmentOf(max(state.FirstSeq, state.LastSeq-min(ids, state.LastSeq)))
}

// readSegment reads a segment that the follower did not see whole. It rests for as long as
// each read took, to leave NATS and the bridge time for their other work.
func (x *Index) readSegment(ctx context.Context, segmentNumber uint64) (s segment, _ error) {
	start, end := segmentNumber*x.opts.SegmentIDs, (segmentNumber+1)*x.opts.SegmentIDs
	// The read begins with the last message of the previous segment, whose stamp becomes s.after.
	for at := max(start, 1) - 1; at < end; {
		began := time.Now()
		page, err := x.opts.Read(ctx, at, end)
		if err != nil {
			return s, err
		}
		for i := range page.Messages {
			if s.add(&page.Messages[i]); s.through.ID == start {
				s = s.successor()
			}
		}
		at = page.Through
		if err := wait.Sleep(ctx, time.Since(began)); err != nil {
			return s, err
		}
	}
	return s, nil
}
