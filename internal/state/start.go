package state

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/wait"
)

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
