package bridge

import (
	"context"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// A search goes back searchStep ids at a time, until it has reached one of the other limits.
const (
	searchStep       = 250
	searchMaxIDs     = 100_000
	searchMaxResults = 100
	searchMaxTime    = 2 * time.Second
)

var errSearchBusy = refusal.New(refusal.Full, "the bridge is already searching this stream for rejected messages; try again")

// RejectedSearch is the result of [Feed.SearchRejected].
type RejectedSearch struct {
	// Found is newest first.
	Found []RejectedMessage
	// From is the lowest id that was searched.
	From uint64
	// More says that the stream retains messages below From.
	More bool
}

// SearchRejected reads a part of the stream below an id and validates it again. If before
// is 0, the search starts where the list of [Feed.Rejected] ends.
func (f *Feed) SearchRejected(ctx context.Context, before uint64) (RejectedSearch, error) {
	bounds, done, err := f.beginSearch(ctx)
	if err != nil {
		return RejectedSearch{}, err
	}
	defer done()
	if before == 0 {
		f.mu.Lock()
		before = f.rejected.completeFrom(f.generation.from + 1)
		f.mu.Unlock()
	}
	before = min(before, bounds.Last+1)
	first, began := max(bounds.First, 1), time.Now()
	search := RejectedSearch{From: before}
	for search.From > first && before-search.From < searchMaxIDs && len(search.Found) < searchMaxResults && time.Since(began) < searchMaxTime {
		from := search.From - min(searchStep, search.From-first)
		var found []RejectedMessage
		err := f.validateRange(ctx, from, search.From-1, func(m event.Message, why error) { found = append(found, describeRejected(m, why)) })
		if err != nil {
			return RejectedSearch{}, err
		}
		slices.Reverse(found)
		search.Found, search.From = append(search.Found, found...), from
	}
	search.More = search.From > first
	return search, nil
}

// ReadRejected returns a rejected message with its whole body. It returns nil if the
// stream has no message with that id, or if the message is valid, a mark or of no topic on this stream.
func (f *Feed) ReadRejected(ctx context.Context, id uint64) (*RejectedMessage, error) {
	bounds, done, err := f.beginSearch(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if id == 0 || id < bounds.First || id > bounds.Last {
		return nil, nil
	}
	var rejected *RejectedMessage
	err = f.validateRange(ctx, id, id, func(m event.Message, why error) {
		rejected = new(describeRejected(m, why))
		rejected.Body = m.Body
	})
	return rejected, err
}

// beginSearch waits until no other search runs, so that searches take at most one core from delivery.
func (f *Feed) beginSearch(ctx context.Context) (_ Bounds, done func(), _ error) {
	if f.Ready() != nil {
		return Bounds{}, nil, ErrUnavailable
	}
	select {
	case f.rejected.searching <- struct{}{}:
	case <-time.After(logTimeout):
		return Bounds{}, nil, errSearchBusy
	case <-ctx.Done():
		return Bounds{}, nil, ErrUnavailable
	}
	done = func() { <-f.rejected.searching }
	bounds, err := f.bounds.after(ctx, time.Now())
	if err != nil {
		done()
	}
	return bounds.Bounds, done, err
}

func (f *Feed) validateRange(ctx context.Context, from, through uint64, reject func(event.Message, error)) error {
	for after := from - 1; after < through; {
		page, err := f.log.Read(ctx, after, through)
		if err != nil {
			return err
		}
		f.decode(after, page, reject)
		after = page.Through
	}
	return nil
}
