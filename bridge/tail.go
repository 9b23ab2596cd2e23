package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

// tail is a cursor for readers inside the process. It pulls from the cache, so it
// cannot hold up delivery.
type tail struct {
	hub       *hub
	at        port.Position
	serial    int // of the history that at belongs to; 0 until that is known
	restarted bool
}

func (h *hub) Tail(after port.Position) port.Tail { return &tail{hub: h, at: after} }

func (t *tail) Next(ctx context.Context) (port.Span, error) {
	h := t.hub
	given := t.at
	for t.serial == 0 {
		if err := t.place(ctx); err != nil {
			return port.Span{}, err
		}
	}
	if t.at != given && !t.restarted {
		return port.Span{Through: t.at}, nil // the reader learns the epoch of an empty stream too
	}
	for {
		err := h.await(ctx, func() bool {
			t.followBreak()
			return t.restarted || t.at.ID < h.position
		})
		if err != nil {
			return port.Span{}, err
		}
		if t.restarted {
			t.restarted = false
			return port.Span{Restarted: true, Missed: true, Through: t.at}, nil
		}
		var span port.Span
		if err := h.awaitPage(ctx, t.serial, t.at.ID, func(p *page) { span = t.read(p) }); err != nil {
			return port.Span{}, err
		}
		if span.Through == t.at {
			return span, nil
		}
	}
}

// place tries once to find the starting position in the current history.
func (t *tail) place(ctx context.Context) error {
	h := t.hub
	var now history
	if err := h.await(ctx, func() bool { now = h.history; return h.detached == nil }); err != nil {
		return err
	}
	if t.at.Epoch != now.epoch {
		t.restarted = t.at.Epoch != ""
		t.at = port.Position{Epoch: now.epoch, ID: now.origin - 1}
	} else if t.at.ID > now.last {
		bounds, ahead, err := h.bounds.judge(ctx, time.Now(), t.at.ID)
		if err != nil {
			return ctx.Err()
		}
		if ahead {
			t.restarted, t.at.ID = true, min(t.at.ID, bounds.Last)
		}
	}
	t.at.ID = max(t.at.ID, now.origin-1)
	t.serial = now.serial
	return nil
}

// followBreak moves the tail into the current history. The caller holds the lock.
func (t *tail) followBreak() {
	now := t.hub.history
	if t.serial == now.serial {
		return
	}
	t.serial, t.restarted = now.serial, true
	if t.at.Epoch == now.epoch {
		t.at.ID = min(t.at.ID, now.from)
	} else {
		t.at = port.Position{Epoch: now.epoch, ID: now.origin - 1}
	}
}

// read takes the page's events up to the first gap that follows one.
func (t *tail) read(p *page) (span port.Span) {
	through := p.through
	for _, e := range p.from(t.at.ID) {
		if !e.isGap() {
			span.Events = append(span.Events, &e.Event)
		} else if n := len(span.Events); n > 0 {
			through = span.Events[n-1].ID
			break
		} else {
			span.Missed = true
			if past := t.hub.past(e); past > e.ID {
				through = past
				break
			}
		}
	}
	t.at.ID = through
	span.Through = t.at
	return span
}
