package state

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// alignBacklog makes the backlog begin at the journal's cursor.
func (t *topic) alignBacklog(ctx context.Context) {
	if t.condition != unloaded && !t.backlog.align(t.journal.last.position()) {
		t.restartTail(ctx)
	}
}

// restartTail discards the backlog and reads the event stream again from the journal's cursor.
func (t *topic) restartTail(ctx context.Context) {
	t.stopTail()
	ctx, t.stopTail = context.WithCancel(ctx)
	from, out := t.journal.last.position(), make(chan stretch, 16)
	t.backlog, t.stretches = backlog{}, out
	t.readers.Go(func() { t.readStretches(ctx, from, out) })
}

// readStretches sends the topic's stretches of the event stream until ctx ends.
func (t *topic) readStretches(ctx context.Context, from event.Position, out chan<- stretch) {
	// An empty epoch means that the journal has no cursor yet. A state that starts incomplete then begins with a gap.
	gapFirst := from.Epoch == "" && t.opts.StartsIncomplete
	if from.Epoch == "" {
		if start := t.startPosition(ctx); start != from {
			out <- stretch{from: from, through: start, missed: gapFirst, arrived: time.Now()} // out is buffered and still empty.
			from, gapFirst = start, false
		}
	}
	for tail := t.keeper.source.Tail(from); ; {
		span, err := tail.Next(ctx)
		if err != nil {
			return
		}
		s := stretch{from: from, through: span.Through, missed: span.Missed || gapFirst, restarted: span.Restarted, firstID: span.Through.ID + 1, arrived: time.Now()}
		if len(span.Events) > 0 {
			s.firstID = span.Events[0].ID
		}
		s.entries = entriesOf(span, t.name, t.opts.Rules)
		select {
		case out <- s:
			from, gapFirst = span.Through, false
		case <-ctx.Done():
			return
		}
	}
}

// startPosition returns where a topic with an empty journal starts to read the stream.
// That is where the stream began to capture the topic, if it has a record of that, and
// otherwise the zero Position. It retries until ctx ends.
func (t *topic) startPosition(ctx context.Context) event.Position {
	for t.keeper.opts.Managed && ctx.Err() == nil {
		// Head succeeds only after this bridge has added its topics to the stream.
		if head, err := t.keeper.source.Head(ctx); err == nil {
			id, err := t.keeper.store.events.CapturedAfter(ctx, head.Epoch, t.keeper.opts.Subjects.ToNATS(t.name, ""))
			if err == nil && id == 0 {
				break
			} else if err == nil {
				return event.Position{Epoch: head.Epoch, ID: id}
			}
			t.warn(err)
		}
		_ = wait.Sleep(ctx, flushAfter)
	}
	return event.Position{}
}
