package bridge

import (
	"context"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// maxHistoryBytes ends an answer early. It always has room for one event.
	maxHistoryBytes = 1 << 20
	// firstWindow is how many ids a walk towards older events looks at first.
	firstWindow = 4096
)

// HistoryQuery asks for a run of retained events.
type HistoryQuery struct {
	Filter subject.Filter
	// MaySee applies the event's audience.
	MaySee func(*event.Event) bool
	// The answer is the first Limit events above Since, or else the last Limit below
	// Before. With neither, it is the newest.
	Since, Before *uint64
	Limit         int
	// Epoch, unless empty, is the epoch that Since or Before belongs to.
	Epoch string
	// Proof, unless zero, came with Since.
	Proof event.Proof
}

// History is the answer to a [HistoryQuery].
type History struct {
	// Events are in id order.
	Events []*event.Event
	// More is true if further retained events lie in the direction that was asked for.
	More bool
	// Truncated is true if something in the range that was walked has been removed or lost.
	Truncated bool
	// Head is at least every id acknowledged before the call. No event is above it.
	Head event.Position
}

// History answers a query. It applies no access rule beyond MaySee.
func (f *Feed) History(ctx context.Context, q HistoryQuery) (History, error) {
	if f.Ready() != nil {
		return History{}, ErrUnavailable
	}
	for {
		start, err := f.seek(ctx, Resume{Since: q.Since, Epoch: q.Epoch, Proof: q.Proof, Asked: time.Now(), ignoreHoles: true})
		if err != nil {
			return History{}, err
		}
		b := start.bounds
		answer := History{Head: b.head()}
		otherEpoch := q.Epoch != "" && q.Epoch != b.Epoch
		c := start.cursor
		c.alone = true
		c.narrow(q.Filter)
		switch { // An id that names no place in this stream fits neither case, and gets no events.
		case q.Since != nil && start.Replay:
			err = f.walkForward(ctx, c, q, &answer)
		case q.Since == nil && (q.Before == nil || !otherEpoch):
			if err = f.awaitHoles(ctx, c.generation, b); err == nil {
				err = f.walkBack(ctx, c, q, b, &answer)
			}
		}
		answer.Truncated = answer.Truncated || otherEpoch || start.Truncated != ""
		f.mu.Lock()
		sameGeneration := f.inGeneration(c)
		f.mu.Unlock()
		if err != nil || sameGeneration {
			return answer, err
		}
		if q.Since != nil || q.Before != nil {
			return History{}, ErrUnavailable // The stream was replaced or rolled back meanwhile, so the id may now name another message.
		}
	}
}

func (q *HistoryQuery) wants(e *entry) bool {
	return e.kind == eventEntry && e.concerns(q.Filter) && q.MaySee(&e.Event)
}

// misses reports whether an entry is a gap, or a loss that concerns the query.
func (q *HistoryQuery) misses(e *entry) bool {
	return e.isGap() || e.isLoss() && e.concerns(q.Filter) && q.MaySee(&e.Event)
}

// walk reads up to an id, unless take declines an entry or the generation ends first.
func (f *Feed) walk(ctx context.Context, c *cursor, through uint64, take func(*entry) bool) error {
	for moved := true; moved && c.id < through; {
		before, declined := c.id, false
		err := f.readWaiting(ctx, c, through, func(e *entry) bool {
			declined = !take(e)
			return !declined
		})
		if err != nil {
			return err
		}
		moved = c.id > before && !declined
	}
	return nil
}

func (f *Feed) walkForward(ctx context.Context, c cursor, q HistoryQuery, a *History) error {
	var bytes int
	var missed bool // the walk has passed a gap or a loss
	err := f.walk(ctx, &c, a.Head.ID, func(e *entry) bool {
		if q.misses(e) {
			missed, c.holesReported = true, event.MaxID // Further holes would change nothing.
		} else if q.wants(e) {
			bytes += len(e.JSON)
			if a.More = len(a.Events) == q.Limit || len(a.Events) > 0 && bytes > maxHistoryBytes; a.More {
				return false
			}
			a.Events, a.Truncated = append(a.Events, &e.Event), missed
		}
		return true
	})
	// With more to come, a gap or a loss after the last event is for the next answer to report.
	a.Truncated = a.Truncated || missed && !a.More
	return err
}

// walkBack reads ever larger windows of ids, from the newest to the oldest, as the log
// can only be read forwards.
func (f *Feed) walkBack(ctx context.Context, c cursor, q HistoryQuery, b Bounds, a *History) error {
	top := b.Last
	if q.Before != nil {
		top = min(top, max(*q.Before, 1)-1)
	}
	var bytes int
	var highestMissed uint64
	for end, size := top, uint64(firstWindow); end >= b.First && !a.More; {
		start := end - min(size, end-(b.First-1))
		var window []*event.Event // the newest events of (start, end] that the answer has room for
		c.id = start
		err := f.walk(ctx, &c, end, func(e *entry) bool {
			if q.misses(e) {
				highestMissed = max(highestMissed, min(e.ID, end))
			} else if q.wants(e) {
				window, bytes = append(window, &e.Event), bytes+len(e.JSON)
				for n := len(window) + len(a.Events); len(window) > 0 && (n > q.Limit || n > 1 && bytes > maxHistoryBytes); n-- {
					bytes -= len(window[0].JSON)
					window[0], window, a.More = nil, window[1:], true
				}
			}
			return true
		})
		if err != nil {
			return err
		}
		if a.Events = slices.Concat(window, a.Events); highestMissed > 0 {
			c.holesReported = event.MaxID // Older holes would change nothing.
		}
		end, size = start, 4*size
		if found := uint64(len(a.Events)); found > 1 {
			// The events found so far suggest how far back the rest lie. Aim beyond Limit, as one more event shows More.
			size = min(size, firstWindow+(top-end)/found*(uint64(q.Limit)+2-found))
		}
	}
	if a.More {
		a.Truncated = highestMissed > a.Events[0].ID
	} else { // The walk reached the stream's front, so what was removed from there counts too.
		a.Truncated = highestMissed > 0 || b.First > b.Origin && top >= b.Origin
	}
	return nil
}
