package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

// tail reads every entry for the state fold. It pulls from the cache, so it cannot
// hold up delivery.
type tail struct {
	feed *Feed
	// from is the position that was asked for, until the cursor has been placed.
	from      event.Position
	cursor    cursor
	restarted bool
}

// Tail reads the events of every topic after a position, with no access check. The
// zero Position starts at the stream's beginning.
func (f *Feed) Tail(after event.Position) Tail { return &tail{feed: f, from: after} }

func (t *tail) position() event.Position {
	return event.Position{Epoch: t.cursor.generation.epoch, ID: t.cursor.ID}
}

func (t *tail) Next(ctx context.Context) (span Span, err error) {
	for t.cursor.generation == nil {
		if err := t.place(ctx); err != nil {
			return span, err
		}
		if t.cursor.generation != nil && t.position() != t.from && !t.restarted {
			return Span{Through: t.position()}, nil // The reader learns the epoch of an empty stream too.
		}
	}
	for before := t.cursor.ID; t.cursor.ID == before; {
		var through uint64
		err := t.feed.await(ctx, func() bool {
			t.followRestart()
			through = t.cursor.generation.position
			return t.restarted || t.cursor.ID < through
		})
		if err != nil {
			return span, err
		}
		if t.restarted {
			t.restarted = false
			return Span{Restarted: true, Missed: true, Through: t.position()}, nil
		}
		if err := t.feed.readWaiting(ctx, &t.cursor, through, func(e *entry) bool { return addToSpan(&span, e) }); err != nil {
			return span, err
		}
	}
	span.Through = t.position()
	return span, nil
}

// addToSpan declines a gap that would lie inside the span.
func addToSpan(span *Span, e *entry) bool {
	switch {
	case e.Kind == eventEntry:
		span.Events = append(span.Events, &e.Event)
	case e.Kind == rejectedEntry:
		span.Rejected = append(span.Rejected, RejectedAt{ID: e.ID, Topic: e.Topic, Subject: e.Subject, Change: e.Change})
	case e.Kind == markEntry:
		span.Marks = append(span.Marks, *e.mark)
	case len(span.Events)+len(span.Rejected)+len(span.Marks) > 0:
		return false
	default:
		span.Missed = true
	}
	return true
}

// place tries once to find the starting position in the current generation.
func (t *tail) place(ctx context.Context) error {
	f, id := t.feed, t.from.ID
	var g *generation
	var head uint64
	if err := f.await(ctx, func() bool { g, head = f.generation, f.generation.last; return f.detached == nil }); err != nil {
		return err
	}
	if t.from.Epoch != g.epoch {
		t.restarted, id = t.from.Epoch != "", 0
	} else if id > head {
		bounds, ahead, err := f.bounds.compare(ctx, time.Now(), id)
		if err != nil {
			return ctx.Err()
		}
		if ahead {
			t.restarted, id = true, min(id, bounds.Last)
		}
	}
	t.cursor = cursor{generation: g, ID: max(id, g.origin-1), isTail: true}
	return nil
}

// followRestart moves the cursor into the current generation. The caller holds the lock.
func (t *tail) followRestart() {
	was, now := t.cursor, t.feed.generation
	if was.generation == now {
		return
	}
	t.restarted, t.cursor = true, cursor{generation: now, ID: now.origin - 1, isTail: true}
	if was.generation.epoch == now.epoch {
		t.cursor.ID = min(was.ID, now.from)
	}
}
