package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// tail implements [Tail], with which package state follows a feed. It pulls from the cache, so it cannot
// hold up delivery.
type tail struct {
	feed *Feed
	// from is the position that was asked for, until the cursor has been placed.
	from      event.Position
	cursor    cursor
	restarted bool // the next span must say Restarted
}

// Tail reads the events of every topic after a position, with no access check. The
// zero Position starts at the stream's beginning.
func (f *Feed) Tail(after event.Position) Tail { return &tail{feed: f, from: after} }

func (t *tail) position() event.Position {
	t.feed.mu.Lock()
	defer t.feed.mu.Unlock()
	return t.cursor.generation.at(t.cursor.id)
}

func (t *tail) Next(ctx context.Context) (Span, error) {
	if t.cursor.generation == nil {
		for t.place(ctx) != nil {
			if err := wait.Sleep(ctx, retryDelay); err != nil {
				return Span{}, err
			}
		}
		if at := t.position(); !at.SamePlace(t.from) && !t.restarted {
			return Span{Through: at}, nil // The reader learns the epoch of an empty stream too.
		}
	}
	for {
		var through uint64
		err := t.feed.await(ctx, func() bool {
			t.followRestart()
			through = t.cursor.generation.position
			return t.restarted || t.cursor.id < through && t.cursor.generation.started
		})
		if err != nil {
			return Span{}, err
		}
		if t.restarted {
			t.restarted = false
			return Span{Restarted: true, Missed: true, Through: t.position()}, nil
		}
		if span, complete, err := t.readSpan(ctx, through); err != nil || complete {
			return span, err
		}
	}
}

// readSpan reads about a page, and then to the end of the transaction that it is in. The
// tail stays where it is unless the span is complete, which a new generation prevents.
func (t *tail) readSpan(ctx context.Context, through uint64) (span Span, complete bool, err error) {
	c := t.cursor
	var last *entry
	var finishing, declined bool // finishing is true after the first page
	take := func(e *entry) bool {
		// The span ends before a gap. After the first page, it also ends with the transaction of last.
		if declined = last != nil && (e.isGap() || finishing && (!last.Continues || e.Start(e.ID) >= last.ID)); declined {
			return false
		}
		if span.add(e); !e.isGap() {
			last = e
		}
		return true
	}
	for more := true; more; finishing = true {
		before := c.id
		if err := t.feed.readWaiting(ctx, &c, through, take); err != nil || c.id == before && !declined {
			return Span{}, false, err
		}
		more = !declined && c.id < through && last != nil && last.Continues && c.id-last.Start(last.ID) < event.MaxTransaction
	}
	t.cursor = c
	span.Through = t.position()
	return span, true, nil
}

func (span *Span) add(e *entry) {
	switch e.kind {
	case eventEntry:
		span.Events = append(span.Events, &e.Event)
	case markEntry:
		span.Marks = append(span.Marks, *e.mark)
	case rejectedEntry:
		if e.Change != nil {
			span.Rejected = append(span.Rejected, RejectedAt{ID: e.ID, Topic: e.Topic, Subject: e.Subject, Change: e.Change})
		}
	default:
		span.Missed = true
	}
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
		t.restarted, id = t.from.Epoch != "", 0 // The zero Position is a first start, and no restart.
	} else if id > head || !t.from.Proof.IsZero() {
		var err error
		if id, t.restarted, err = t.checkRollback(ctx, g); err != nil {
			return err
		}
	}
	t.cursor = cursor{generation: g, id: max(id, g.origin-1), isTail: true}
	return nil
}

// checkRollback compares the starting position with the stream, and returns the id after which the tail goes on.
func (t *tail) checkRollback(ctx context.Context, g *generation) (id uint64, rolledBack bool, err error) {
	f, from := t.feed, t.from
	bounds, rolledBack, err := f.bounds.compare(ctx, time.Now(), max(from.ID, from.Proof.ID))
	if err == nil && !rolledBack {
		var proof proofCheck
		proof, err = f.checkProof(ctx, g, bounds.Bounds, from.Proof)
		rolledBack = proof == proofContradicted
	}
	if err != nil || !rolledBack {
		return from.ID, false, err
	}
	return bounds.First - 1, true, nil
}

// followRestart moves the cursor into the current generation. The caller holds the lock.
func (t *tail) followRestart() {
	was, now := t.cursor, t.feed.generation
	if was.generation == now {
		return
	}
	t.restarted, t.cursor = true, cursor{generation: now, id: now.origin - 1, isTail: true}
	if was.generation.epoch == now.epoch { // a rollback; see [Span.Restarted]
		t.cursor.id = max(now.first, now.origin) - 1
	}
}
