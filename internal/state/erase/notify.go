package erase

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// A feed notices by itself that messages were removed from between others. But a purge of
// the oldest messages looks like retention, and a feed keeps those for its slow readers.
// So the bridge that erases notifies the others.

const (
	// dropWait is the time that the other bridges get to drop their copies.
	dropWait = 250 * time.Millisecond
	// checkEvery is how often a reconnect is looked for, and a failed drop is tried again.
	checkEvery = 500 * time.Millisecond
)

type notification struct {
	// Purged names a stream.
	Purged string `json:"purged"`
}

// dropEverywhere has this bridge, and all that are in reach, drop what was purged.
func (e *Eraser) dropEverywhere(ctx context.Context, s *stream) error {
	body, _ := json.Marshal(notification{s.Name}) // A string always encodes.
	if err := e.js.Conn().Publish(e.opts.Notifications, body); err != nil {
		return err
	}
	if err := s.Feed.DropRemoved(ctx); err != nil {
		return err
	}
	return wait.Sleep(ctx, dropWait)
}

// Run drops from this bridge's memory what other bridges erase, until ctx ends.
func (e *Eraser) Run(ctx context.Context) error {
	if !slices.ContainsFunc(e.opts.Streams, func(s Stream) bool { return s.Managed }) {
		<-ctx.Done()
		return nil
	}
	notifications, err := e.js.Conn().Subscribe(e.opts.Notifications, e.notified)
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", e.opts.Notifications, err)
	}
	defer notifications.Unsubscribe() //nolint:errcheck // It fails only once the connection is closed.
	var wg sync.WaitGroup
	for _, s := range e.streams {
		if s.Managed {
			wg.Go(func() { e.keepDropping(ctx, s) })
		}
	}
	wg.Wait()
	return nil
}

func (e *Eraser) notified(m *nats.Msg) {
	var n notification
	if json.Unmarshal(m.Data, &n) != nil || e.streams[n.Purged] == nil {
		return
	}
	wait.Signal(e.streams[n.Purged].purged)
}

// keepDropping drops after each notification, and after each reconnect, which may have lost one.
func (e *Eraser) keepDropping(ctx context.Context, s *stream) {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	var reconnects uint64
	for due := false; ; {
		select {
		case <-s.purged:
			due = true
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if now := e.js.Conn().Stats().Reconnects; due || now != reconnects {
			reconnects = now
			due = s.Feed.DropRemoved(ctx) != nil
		}
	}
}
