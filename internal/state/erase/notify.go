package erase

import (
	"context"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/nats/peers"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// A feed notices by itself that messages were removed from between others. But a purge of
// the oldest messages looks like retention, and a feed keeps those for its slow readers.
// So the bridge that erases notifies the others.

const (
	// dropWait is the time that the other bridges get to drop their copies.
	dropWait = 250 * time.Millisecond
	// retryAfter is the pause after a drop that failed.
	retryAfter = 500 * time.Millisecond
)

// notice is what the bridge that erases sends to the others.
type notice struct {
	// Purged names a stream.
	Purged string `json:"purged"`
}

// dropEverywhere has this bridge, and all that get the notice, drop what was purged.
func (e *Eraser) dropEverywhere(ctx context.Context, s *stream) error {
	if err := e.notices.Send(notice{s.Name}); err != nil {
		return err
	}
	if err := s.Feed.DropRemoved(ctx); err != nil {
		return err
	}
	return wait.Sleep(ctx, dropWait)
}

// Run drops from this bridge's memory what other bridges erase, until ctx ends.
func (e *Eraser) Run(ctx context.Context) error {
	var managed []*stream
	for _, s := range e.streams {
		if s.Managed {
			managed = append(managed, s)
		}
	}
	// A bridge with only adopted streams needs no permission for the notices.
	if len(managed) > 0 {
		if err := e.notices.Listen(ctx, e.receive); err != nil {
			return err
		}
	}
	var wg sync.WaitGroup
	for _, s := range managed {
		wg.Go(func() { e.keepDropping(ctx, s) })
	}
	<-ctx.Done()
	wg.Wait()
	return nil
}

func (e *Eraser) receive(n notice) {
	if s := e.streams[n.Purged]; s != nil {
		wait.Signal(s.purged)
	}
}

// keepDropping has the feed drop purged messages after each notice. It does so after each
// reconnect too, as a notice may have been lost.
func (e *Eraser) keepDropping(ctx context.Context, s *stream) {
	reconnects := peers.Reconnects(ctx, e.js.Conn())
	for {
		select {
		case <-s.purged:
		case <-reconnects:
		case <-ctx.Done():
			return
		}
		for s.Feed.DropRemoved(ctx) != nil {
			if wait.Sleep(ctx, retryAfter) != nil {
				return
			}
		}
	}
}
