package bridge_test

import (
	"context"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/memlog"
)

// simTail reads as the state does, and keeps its position through restarts of the bridge.
type simTail struct {
	bridge.Tail
	busy    bool
	at      event.Position
	history *memlog.History
}

func (w *world) readTail() {
	t := &w.tail
	if t.busy {
		return
	}
	if t.busy = true; t.Tail == nil {
		t.Tail = w.bridge.Feed("").Tail(t.at)
	}
	tail := t.Tail
	w.call(func(ctx context.Context) func() {
		span, err := tail.Next(ctx)
		return func() {
			if t.busy = false; err == nil {
				w.judgeSpan(span)
			}
		}
	})
}

func (w *world) judgeSpan(span bridge.Span) {
	t, h, through := &w.tail, w.followed, span.Through.ID
	w.saw("span")
	w.note("    the tail gets a span through %d, restarted %t, missed %t", through, span.Restarted, span.Missed)
	was, from := t.history, t.at.ID
	t.at, t.history = span.Through, h
	if span.Restarted {
		return
	}
	// A message that is gone proves nothing, and the state does not start again for that.
	proven := func() bool {
		return h.At(span.Through.Proof.ID) != nil && !anyRecord(h, 0, h.Last(), func(m *memlog.Record) bool { return m.Removed })
	}
	if was != nil && (was.Epoch != h.Epoch || was.At(from) != h.At(from) && proven()) {
		w.violation("the tail went on from %d, which means something else now", from)
	}
	got := map[uint64]bool{}
	for _, e := range span.Events {
		got[e.ID] = true
	}
	for _, r := range span.Rejected {
		got[r.ID] = true
	}
	for _, m := range span.Marks {
		got[m.ID] = true
	}
	all, last := &simSub{filter: subject.Filter{Topic: "a"}}, (*memlog.Record)(nil)
	anyRecord(h, from, through, func(m *memlog.Record) bool {
		reader := &simReader{}
		if wanted := reader.isEvent(all, m) || reader.isLoss(all, m); wanted && !got[m.ID] && (!span.Missed || !m.Removed && !w.mayDoubt()) {
			w.violation("the tail missed %d", m.ID)
		} else if wanted {
			last = m
		}
		return false
	})
	if last == nil || !last.Continues || anyRecord(h, last.Start(last.ID), last.ID+6, func(m *memlog.Record) bool { return m.Removed }) {
		return
	}
	for id := last.ID; h.At(id).Continues; id++ {
		if id >= through {
			w.violation("the tail's span ends at %d, inside a transaction", through)
		}
	}
}
