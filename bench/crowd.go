//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
)

// maxJoining bounds the clients between dial and subscription. It is below the
// usual listen backlog (4096), so that no SYN is dropped and retried a second later.
const maxJoining = 1000

// crowd is a set of connected clients.
type crowd struct {
	clients  []*client
	finished chan struct{} // one token per client that has all its events
	cancel   func()
	running  sync.WaitGroup
}

// join connects r.subs clients that expect events first to last, and returns
// once all are subscribed. If earlier is not nil, each resumes from where its
// counterpart there stopped.
func (r *run) join(first, last int, earlier *crowd) (*crowd, error) {
	ctx, cancel := context.WithCancel(r.ctx)
	cr := &crowd{finished: make(chan struct{}, r.subs), cancel: cancel}
	r.crowds = append(r.crowds, cr)
	joining := make(chan struct{}, maxJoining)
	joined := make(chan struct{}, r.subs)
	for i := range r.subs {
		select {
		case joining <- struct{}{}:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		var from *cursor
		if earlier != nil {
			from = &earlier.clients[i].cursor
		}
		mine := first + i%r.channels
		c := &client{
			session: r.target.session(r.channelOf(mine), from),
			next:    int64(mine), step: int64(r.channels), last: int64(last),
			timed:      r.timed,
			compressed: r.compressed,
			subscribed: sync.OnceFunc(func() { <-joining; joined <- struct{}{} }),
			finished:   func() { cr.finished <- struct{}{} },
		}
		cr.clients = append(cr.clients, c)
		cr.running.Go(func() {
			if err := c.run(ctx); ctx.Err() == nil {
				r.fail(fmt.Errorf("subscriber %d, expecting event %d: %w", i, c.next, err))
			}
		})
	}
	return cr, r.await(joined, "subscribed")
}

// leave drops every connection, with no closing handshake.
func (cr *crowd) leave() {
	cr.cancel()
	cr.running.Wait()
}

// await takes one token per subscriber.
func (r *run) await(tokens <-chan struct{}, what string) error {
	for i := range r.subs {
		select {
		case <-tokens:
		case <-r.ctx.Done():
			return fmt.Errorf("%d of %d %s: %w", i, r.subs, what, context.Cause(r.ctx))
		}
	}
	return context.Cause(r.ctx)
}
